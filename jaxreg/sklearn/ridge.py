"""`Ridge` and `RidgeCV`, whose alpha weighs the penalty against the summed loss."""

from typing import Any, Literal, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV

from jaxreg.inputs.request import lambdas
from jaxreg.model import penalties
from jaxreg.results.path import Path
from jaxreg.selection import rules
from jaxreg.sklearn.task import Task, choose, remember, routed, splits

_FROM_MSE = {
    None: lambda mse, variance: 1 - mse / variance,
    "r2": lambda mse, variance: 1 - mse / variance,
    "neg_mean_squared_error": lambda mse, variance: -mse,
    "neg_root_mean_squared_error": lambda mse, variance: -np.sqrt(mse),
}


class _OnNumPy:
    """scikit-learn's own two take other array libraries as they are. These convert them."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags


class Ridge(_OnNumPy, linear_model.Ridge):
    """scikit-learn's `Ridge`, solved exactly, with the further parameters of `ElasticNet`."""

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        penalty_factor: Any = None,
        standardize: bool = False,
    ) -> None:
        remember(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        task, alpha = Task(self, X, y, sample_weight), lambdas("alpha", self.alpha).ravel()
        if len(alpha) not in (1, targets := task.y[0].size):
            raise ValueError(f"alpha has {len(alpha)} penalties, but y has {targets} targets")
        fit = task.fit(penalties.Ridge(), alpha / task.total_weight)
        task.store(fit)
        self.n_iter_ = task.passes(fit)
        self.solver_ = "newton" if fit.singular_values is None else "svd"
        return self


class RidgeCV(_OnNumPy, linear_model.RidgeCV):
    """scikit-learn's `RidgeCV`, with the further parameters of `ElasticNetCV`."""

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        penalty_factor: Any = None,
        standardize: bool = False,
        rule: Literal["min", "1se"] = "min",
    ) -> None:
        remember(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Cross-validate, and keep the fit on all rows at the chosen alpha."""
        task, alphas = Task(self, X, y, sample_weight), lambdas("alphas", self.alphas).ravel()
        if not alphas.size:
            raise ValueError("alphas is empty")
        params |= {} if sample_weight is None else {"sample_weight": task.weight}
        by = self._by_row if self.cv is None else self._by_fold
        scores, path = by(task, alphas, params)
        each = self.alpha_per_target and task.y[0].size > 1
        scores = scores if each else scores.mean(-1)
        i = choose(self.rule, alphas, -scores)
        self.alpha_, self.best_score_ = alphas[i], rules.entry(scores.mean(0), i)
        lam = self.alpha_ / task.total_weight
        task.store(task.fit(penalties.Ridge(), lam) if path is None else path._fit_at(i))
        return self

    def _by_row(self, task: Task, alphas: np.ndarray, params: Any) -> tuple[Any, Path]:
        """The leave-one-out scores (n, L, T), or those of a scorer on all rows (1, L, T)."""
        metadata, n = routed(self, "scorer", "score", **params), len(task.y)
        if self.scoring is not None and self.rule == "1se":
            raise ValueError("rule='1se' with a scoring needs folds to vary over: pass cv")
        flags = {"summed": True, "keep_predictions": self.scoring is not None}
        found, path = task.validate(penalties.Ridge(), alphas / task.total_weight, "loo", **flags)
        rows = found.fold_errors if self.scoring is None else found.predictions
        rows = rows.reshape(n, len(alphas), -1)
        if self.scoring is None and task.weight is not None:
            rows = rows * task.weight[:, None, None]
        if self.store_cv_results:
            kept = rows.swapaxes(1, 2).reshape(*task.y.shape, -1)
            self.cv_results_ = kept.astype(path.coef.dtype)
        if self.scoring is None:
            return -rows, path

        scorer, guesses = get_scorer(self.scoring), rows.swapaxes(0, 1).reshape(-1, *task.y.shape)
        parts: list[Any] = [np.s_[:, t] for t in range(rows.shape[2])]
        parts = parts if self.alpha_per_target and len(parts) > 1 else [np.s_[:, ...]]
        scores = [[scorer(_Echo(), x[at], task.y[at], **metadata) for at in parts] for x in guesses]
        return np.array([scores]), path

    def _by_fold(self, task: Task, alphas: np.ndarray, params: Any) -> tuple[np.ndarray, Any]:
        """The folds' scores (K, L, T), and the path if it was needed for them."""
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        folds = splits(self.cv, task.X, task.y, **routed(self, "splitter", "split", **params))
        if callable(self.scoring) or self.scoring not in _FROM_MSE:
            return self._searched(task, alphas, folds, params), None
        found, path = task.validate(
            penalties.Ridge(), alphas / task.total_weight, folds, summed=True
        )
        y = task.y.reshape(len(task.y), -1)
        weight = np.ones(len(y)) if task.weight is None else task.weight
        variance = np.stack([_variance(y[test], weight[test]) for _, test in folds])
        for fallback in _variance(y, weight), 1:  # R^2 on one row would be NaN
            variance = np.where(variance > 0, variance, fallback)
        mse = found.fold_errors.reshape(len(folds), len(alphas), -1)
        return _FROM_MSE[self.scoring](mse, variance[:, None]), path

    def _searched(self, task: Task, alphas: np.ndarray, folds: list[Any], params: Any) -> Any:
        """The scores of any other scorer, which may look at each fitted estimator."""
        shared = {
            x: task.options.get(x) for x in ("fit_intercept", "penalty_factor", "standardize")
        }
        ridge = Ridge().set_params(**shared)
        if get_config()["enable_metadata_routing"]:
            ridge.set_fit_request(sample_weight=True)
            params = routed(self, "scorer", "score", **params) | {"sample_weight": task.weight}
        search = GridSearchCV(ridge, {"alpha": alphas}, scoring=self.scoring, cv=folds, refit=False)
        results = search.fit(task.X, task.y, **params).cv_results_
        return np.stack([results[f"split{k}_test_score"] for k in range(len(folds))])[..., None]


class _Echo(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: Any) -> Any:
        return X


def _variance(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    y, share = y - y[weight.argmax()], weight / (weight.sum() or 1)
    return share @ (y - share @ y) ** 2

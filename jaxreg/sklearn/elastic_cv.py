"""`ElasticNetCV` and `LassoCV`."""

from typing import Any, Literal, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils import column_or_1d

from jaxreg.inputs.request import grid
from jaxreg.model import penalties
from jaxreg.sklearn.elastic import store
from jaxreg.sklearn.task import Task, choose, remember, routed, splits


class _ManyAlphas:
    """What the two share."""

    alphas: Any
    cv: Any
    eps: float
    rule: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Cross-validate, and keep the fit on all rows at the chosen alpha."""
        task = Task(self, X, y, sample_weight).iterative()
        if task.y.ndim == 2 and task.y.shape[1] > 1:
            raise ValueError(f"For multi-task outputs, use MultiTask{type(self).__name__}")
        task.y = column_or_1d(task.y, warn=True)
        metadata = routed(self, "splitter", "split", sample_weight=sample_weight, **params)
        folds, alphas = splits(self.cv, task.X, task.y, **metadata), grid(self.alphas, "alphas")
        automatic = isinstance(alphas, int)
        alphas = alphas if automatic else np.sort(alphas)[::-1]
        ratios = np.atleast_1d(getattr(self, "l1_ratio", 1.0))
        runs = [
            task.validate(penalties.ElasticNet(r), alphas, folds, self.eps) for r in ratios.tolist()
        ]

        errors = np.stack([scores.fold_errors for scores, _ in runs])
        best = int(np.argmin(errors.mean(1).min(1)))
        scores, path = runs[best]
        i = choose(self.rule, scores.lams, scores.fold_errors)
        store(task, path[i])
        self.alpha_, self.mse_path_ = scores.lams[i], np.squeeze(errors.swapaxes(1, 2))
        each = automatic and len(runs) > 1
        self.alphas_ = np.array([scores.lams for scores, _ in runs] if each else scores.lams)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best]
        return self


class ElasticNetCV(_ManyAlphas, linear_model.ElasticNetCV):
    """scikit-learn's `ElasticNetCV`, solved exactly. It has three more parameters.

    Args:
        penalty_factor: a factor on each column's penalty, as an array or a dict by name.
        standardize: standardize the columns within each training set. `coef_` keeps X's units.
        rule: `"1se"` takes the largest alpha within one standard error of the least error.
    """

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        standardize: bool = False,
        rule: Literal["min", "1se"] = "min",
    ) -> None:
        remember(self, locals())


class LassoCV(_ManyAlphas, linear_model.LassoCV):
    """scikit-learn's `LassoCV`, solved exactly, with the further parameters of `ElasticNetCV`."""

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        standardize: bool = False,
        rule: Literal["min", "1se"] = "min",
    ) -> None:
        remember(self, locals())

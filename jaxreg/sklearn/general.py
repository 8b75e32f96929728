"""Any penalty with any loss, in jaxreg's own terms."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from jaxreg.api.cv import cv
from jaxreg.api.fit import fit
from jaxreg.inputs import arrays, frames
from jaxreg.inputs.response import read_loss
from jaxreg.model.cox import Cox
from jaxreg.model.penalties import Lasso
from jaxreg.sklearn.task import checked, remember, required, splits

_OPTIONS = ("penalty_factor", "bounds", "fit_intercept", "standardize", "tol")


class _Penalized(BaseEstimator):
    """What the two share."""

    def _fit(self, X: Any, y: Any, groups: Any, **options: Any) -> None:
        penalty = Lasso() if self.penalty is None else self.penalty
        options |= {name: getattr(self, name) for name in _OPTIONS}
        arrays.choice("rule", self.rule, ["min", "1se"])
        frames.check_aligned(X, groups=groups)
        if self.lam is not None:
            self.cv_, self.fit_ = None, fit(X, y, penalty, self.lam, **options)
        else:
            own = isinstance(self.cv, int | np.integer | str)
            folds = self.cv if own else splits(self.cv, X, y, is_classifier(self), groups=groups)
            if own and groups is not None:
                raise ValueError("groups needs a splitter that uses them as cv, such as GroupKFold")
            self.cv_ = cv(
                X, y, penalty, self.lams, folds=folds, metric=self.metric, seed=self.seed, **options
            )
            self.fit_ = self.cv_.select(self.rule)
        self.lam_, self.coef_ = self.fit_.lam, np.array(self.fit_.coef.T)
        self.intercept_ = np.array(self.fit_.intercept)[()]

    def _predict(self, X: Any, kind: Any) -> Any:
        check_is_fitted(self)
        return self.fit_.predict(checked(self, X, reset=False), kind=kind)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class PenalizedRegressor(RegressorMixin, _Penalized):
    """`jaxreg.fit` as an estimator, or `jaxreg.cv` if there is no `lam`. Factors are encoded.

    Args:
        penalty: any penalty. By default the lasso.
        lam: its strength. By default it is chosen by cross-validation.
        loss: any loss but those for classes.
        cv: a count of shuffled folds, `"loo"`, `"alo"`, a splitter, or (train, test) pairs.
        rule: `"min"` or `"1se"`.
        lams, metric, seed, penalty_factor, bounds, fit_intercept, standardize, tol: as for `cv`.

    Attributes:
        coef_: (p,) or (T, p), for the encoded columns.
        intercept_: a number, or (T,).
        lam_: the lambda in use.
        fit_: the `Fit`.
        cv_: the `CV`, or None if `lam` was given.
    """

    def __init__(
        self,
        penalty: Any = None,
        lam: Any = None,
        *,
        loss: Any = "gaussian",
        lams: Any = 100,
        cv: Any = 5,
        rule: Literal["min", "1se"] = "min",
        metric: Any = None,
        seed: int = 0,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float | None = None,
    ) -> None:
        remember(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. `groups` is passed on to the splitter."""
        if (name := read_loss(self.loss).name) in ("binomial", "multinomial"):
            raise ValueError(f"loss is {name!r}, which is for PenalizedClassifier")
        X, y = checked(self, X, reset=True), required(self, y)
        self._fit(X, y, groups, loss=self.loss, sample_weight=sample_weight)
        self._column = name != Cox.name and np.asarray(y).shape[1:] == (1,)
        return self

    def predict(self, X: Any) -> Any:
        """The mean response, or Cox's relative risk."""
        prediction = self._predict(X, "response")
        return prediction[:, None] if self._column else prediction

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class PenalizedClassifier(ClassifierMixin, _Penalized):
    """Logistic or multinomial regression, with the parameters of `PenalizedRegressor`.

    Args:
        shared_support: give three or more classes one support.

    Attributes:
        classes_: the labels, sorted.
        coef_: (1, p) for two classes, and otherwise (K, p).
    """

    def __init__(
        self,
        penalty: Any = None,
        lam: Any = None,
        *,
        shared_support: bool = False,
        lams: Any = 100,
        cv: Any = 5,
        rule: Literal["min", "1se"] = "min",
        metric: Any = None,
        seed: int = 0,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        tol: float | None = None,
    ) -> None:
        remember(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. `groups` is passed on to the splitter."""
        frames.check_aligned(X, y=required(self, y))
        X, y = checked(self, X, reset=True), column_or_1d(y, warn=True)
        check_classification_targets(arrays.finite("y", y))
        self.classes_, several = np.unique(y), len(np.unique(y)) > 2
        loss, shared = "multinomial" if several else "binomial", several and self.shared_support
        self._fit(X, y, groups, loss=loss, sample_weight=sample_weight, shared_support=shared)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def decision_function(self, X: Any) -> Any:
        """The linear predictor: (n,) for two classes, and otherwise (n, K)."""
        return self._predict(X, "link")

    def predict_proba(self, X: Any) -> Any:
        """Each class's probability, (n, K)."""
        chance = self._predict(X, "response")
        return chance if chance.ndim == 2 else np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> Any:
        """The likeliest class."""
        return self._predict(X, "class").astype(self.classes_.dtype)

"""`ElasticNet` and `Lasso`."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from jaxreg.model import penalties
from jaxreg.results.fit import Fit
from jaxreg.sklearn.task import Task, remember


class _OneAlpha:
    """What the two share."""

    alpha: float
    l1_ratio: float
    warm_start: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model. The input is always checked."""
        task = Task(self, X, y, sample_weight).iterative()
        init: Any = getattr(self, "coef_", None) if self.warm_start else None
        shape = *(size for size in task.y.shape[1:] if size > 1), task.X.shape[1]
        init = init if np.shape(init) == shape else None
        store(task, task.fit(penalties.ElasticNet(self.l1_ratio), self.alpha, init))
        return self


def store(task: Task, fit: Fit) -> None:
    """Set the fitted attributes of an elastic net."""
    task.store(fit)
    passes = task.passes(fit).tolist()
    task.estimator.n_iter_ = passes if fit.n_targets else passes[0]
    task.estimator.dual_gap_ = task.dual_gap(fit)


class ElasticNet(_OneAlpha, linear_model.ElasticNet):
    """scikit-learn's `ElasticNet`, solved exactly. It has two more parameters.

    Args:
        penalty_factor: a factor on each column's penalty, as an array or a dict by name.
        standardize: penalize the coefficients of standardized columns. `coef_` keeps X's units.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        standardize: bool = False,
    ) -> None:
        remember(self, locals())


class Lasso(_OneAlpha, linear_model.Lasso):
    """scikit-learn's `Lasso`, solved exactly, with the further parameters of `ElasticNet`.

    Examples:
        >>> from jaxreg.datasets import diabetes
        >>> int((Lasso(5.0, standardize=True).fit(*diabetes()).coef_ != 0).sum())
        5
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        penalty_factor: Any = None,
        standardize: bool = False,
    ) -> None:
        remember(self, locals())

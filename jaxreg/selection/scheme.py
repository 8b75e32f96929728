"""What cross-validation is asked to do, and what its folds give back."""

from typing import Any

from jax import Array

from jaxreg.base.tree import Record, static
from jaxreg.selection.folds import Folds
from jaxreg.selection.metrics import Measure


class Scheme(Record):
    """How to cross-validate.

    Attributes:
        by_leverage: leave-one-out for ridge, in closed form.
        approximate: leave-one-out for any other model, by a Newton step.
        keep_path: solve on all rows at every lambda, not only at the two chosen ones.
        summed: keep the penalty fixed beside the summed loss, and not the mean. A training set with
            less weight then has a larger lambda. For eager calls only.
    """

    folds: Folds
    metric: Measure
    by_leverage: bool = static()
    approximate: bool = static()
    equal_weights: bool = static()
    keep_path: bool = static()
    keep_predictions: bool = static()
    summed: bool = static(default=False)


class Rounds(Record):
    """Each fold's outcome, after a target axis if there is one.

    Attributes:
        errors, gap: (K, L).
        predictions: (n, L, ...), each from the folds that test its row. None unless they are kept.
        coef: (K, p), in the units of X, at the last lambda. Kept only where there was a start.
    """

    errors: Array
    gap: Array
    predictions: Any
    coef: Any = None

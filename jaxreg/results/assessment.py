"""The result of `assess`."""

from typing import Any

import numpy as np

from jaxreg.base.tree import static
from jaxreg.results.linear import Values
from jaxreg.results.report import Report
from jaxreg.results.text import Summary, cell


class Assessment(Report):
    """A procedure's errors on rows that it never saw. Several targets add a trailing axis.

    Its data frame has a row for each fold.

    Attributes:
        predictions: (n,), as `predict` gives them, or (n, classes) for three or more. A row that
            several folds test gets their mean, and one that none tests gets NaN.
        error, se: the weighted mean of `fold_errors` (K,), and its standard error.
        r2: the share of a constant's deviance that the predictions remove. For the Gaussian loss
            it is `1 - MSE / var(y)`. It is near or below 0 where there is no skill.
        metric, higher_is_better: what `error` measures.
        classes: a classifier's labels, sorted.
    """

    predictions: Values
    error: Values
    se: Values
    fold_errors: Values
    r2: Values
    metric: str = static()
    higher_is_better: bool = static()
    classes: tuple[Any, ...] | None = static()
    targets: tuple[str, ...] = static()
    library: str | None = static()

    def summary(self) -> Summary:
        """The error, its standard error and `r2`."""
        row = ["held out", self.error, self.se, self.r2]
        note = "The folds share training rows, so the standard error is only a rough guide."
        return Summary.of(repr(self), ["rows", self.metric, "se", "r2"], [row], [note])

    def _table(self) -> dict[str, Any]:
        count, names = len(self.fold_errors), list(self.targets)
        table: dict[str, Any] = {"fold": np.repeat(range(count), len(names) or 1)}
        table |= {"target": names * count} if names else {}
        return table | {"error": self.fold_errors.ravel()}

    def _library(self) -> str | None:
        return self.library

    def __repr__(self) -> str:
        return (
            f"Assessment({len(self.fold_errors)} folds, {self.metric}={cell(self.error)}, "
            f"se={cell(self.se)}, r2={cell(self.r2)})"
        )

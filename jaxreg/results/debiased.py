"""The result of `debias`."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.base.tree import static
from jaxreg.inputs import arrays
from jaxreg.inputs.encoding import Encoding
from jaxreg.results.linear import Values
from jaxreg.results.report import Report
from jaxreg.results.text import Summary, cell, more, status
lazy from jaxreg.results.plots import curves

_COLUMNS = ("coef", "se", "lower", "upper", "p_value", "p_adjusted")


class Debiased(Report):
    """An interval and a test for each coefficient. Its data frame has a row for each.

    Attributes:
        coef, se: (p,), in the units of X. A constant or aliased column has an infinite `se`.
        lower, upper: (p,), the ends of intervals that each cover at `level`.
        p_value, p_adjusted: (p,), against 0, for one coefficient and after `adjust` for all.
        sigma, df: the noise's standard deviation, and the degrees of freedom behind it.
        lam: the first lasso's lambda, or 0 for least squares.
        gap, converged: for every fit that was made.
    """

    coef: Values
    se: Values
    lower: Values
    upper: Values
    p_value: Values
    p_adjusted: Values
    sigma: Values
    df: Values
    lam: Values
    gap: Values
    converged: Values
    level: float = static()
    adjust: str = static()
    encoding: Encoding = static()

    def summary(self, max_rows: int = 20) -> Summary:
        """The coefficients with the least p-values."""
        table = self._table()
        rows = [[column[j] for column in table.values()] for j in self._top(max_rows)]
        sparse = ", few large coefficients, and columns that each depend on few others"
        notes = [
            more(len(self.coef) - len(rows), "more columns"),
            "This assumes a linear model with independent errors of one variance"
            f"{sparse if self.lam > 0 else ''}.",
        ]
        return Summary.of(repr(self), ["", *_COLUMNS], rows, notes)

    def plot(self, *, max_labels: int = 20, ax: Axes | None = None) -> Axes:
        """Draw the intervals with the least p-values, in colour if they pass the adjustment."""
        top, table = self._top(arrays.whole_number("max_labels", max_labels, 1)), self._table()
        top = top[np.isfinite(table["se"][top])]
        coef, _, lower, upper, _, adjusted = (table[name][top] for name in _COLUMNS)
        names = [table["term"][j] for j in top]
        label = f"coefficient, with its {100 * self.level:g}% interval"
        return curves.ranked(ax, label, names, coef, (lower, upper), adjusted < 1 - self.level, 0)

    def _top(self, count: int) -> np.ndarray:
        return np.argsort(np.asarray(self.p_value), kind="stable")[:count]

    def _table(self) -> dict[str, Any]:
        return {"term": self.encoding.shown} | {x: np.asarray(getattr(self, x)) for x in _COLUMNS}

    def _library(self) -> str | None:
        return self.encoding.library

    def __repr__(self) -> str:
        found = np.count_nonzero(self.p_adjusted < 1 - self.level)
        return (
            f"Debiased({found} of {len(self.coef)} significant at {1 - self.level:.3g} after "
            f"{self.adjust!r}, sigma={cell(self.sigma)}, {status(self.gap, self.converged)})"
        )

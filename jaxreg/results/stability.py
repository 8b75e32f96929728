"""The result of `stability`."""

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


class Stability(Report):
    """How often each column was selected. Its data frame has a row for each.

    Attributes:
        probability: (p,), the share of the halves that selected the column.
        selected: the indices of the columns at or above `threshold`, rising.
        expected_false: the bound on how many of those are false, in expectation.
        size: how many columns a half selected on average, at `lam`.
        gap, converged: for each half.
    """

    probability: Values
    selected: Values
    threshold: Values
    expected_false: Values
    size: Values
    lam: Values
    gap: Values
    converged: Values
    penalty: Any
    encoding: Encoding = static()

    @property
    def selected_names(self) -> tuple[str, ...]:
        """The names of the selected columns."""
        return tuple(self.encoding.shown[j] for j in self.selected.tolist())

    def summary(self, max_rows: int = 12) -> Summary:
        """The columns that were selected most often."""
        table = self._table()
        rows = [
            [table["term"][j], table["probability"][j], "*" * int(table["selected"][j])]
            for j in self._top(max_rows)
        ]
        notes = [
            more(len(self.probability) - len(rows), "more columns"),
            "The bound assumes independent rows, and no noise column that is favoured.",
        ]
        return Summary.of(repr(self), ["", "probability", "selected"], rows, notes)

    def plot(self, *, max_labels: int = 20, ax: Axes | None = None) -> Axes:
        """Draw the highest probabilities against the threshold."""
        top, table = self._top(arrays.whole_number("max_labels", max_labels, 1)), self._table()
        names, share = [table["term"][j] for j in top], table["probability"][top]
        args = share, (0 * share, share), table["selected"][top], float(self.threshold)
        ax = curves.ranked(ax, "selection probability", names, *args)
        ax.set_xlim(0, 1.02)
        return ax

    def _top(self, count: int) -> np.ndarray:
        return np.argsort(-np.asarray(self.probability), kind="stable")[:count]

    def _table(self) -> dict[str, Any]:
        probability = np.asarray(self.probability)
        selected = np.isin(np.arange(len(probability)), self.selected)
        return {"term": self.encoding.shown, "probability": probability, "selected": selected}

    def _library(self) -> str | None:
        return self.encoding.library

    def __repr__(self) -> str:
        return (
            f"Stability({self.penalty!r}, {len(self.gap)} halves, {len(self.selected)} of "
            f"{len(self.probability)} selected at threshold={self.threshold:.3g}, "
            f"expected_false<={cell(self.expected_false)}, {status(self.gap, self.converged)})"
        )

"""The result of `tune`."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.report import Report
from jaxreg.results.text import Summary, cell, spaced
lazy from jaxreg.results.plots import axes, curves


class Tuning(Report):
    """Tuned parameters, and the fit that they give. Its data frame is the history.

    Attributes:
        fit: the fit on all rows.
        params: `lam`, and also `l1_ratio` and `penalty_factor` (p,) if they were tuned.
        history: the CV error at the best grid point, and after each step up to `params`. It was
            descended, so it flatters the fit.
    """

    fit: Fit
    params: dict[str, Values]
    history: Values

    def predict(self, X: Any, **options: Any) -> Values:
        """The fit's predictions. The options are those of `Fit.predict`."""
        return self.fit.predict(X, **options)

    def summary(self, max_rows: int = 12) -> Summary:
        """The CV error at evenly spaced steps."""
        rows = [[i, self.history[i]] for i in spaced(len(self.history), max_rows)]
        notes = ["This error was descended, so it flatters the fit."]
        return Summary.of(repr(self), ["step", "CV error"], rows, notes)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the CV error after each step."""
        table = self._table()
        axis = axes.Axis("step", table["step"])
        return curves.curve(ax, axis, table["error"], "cross-validated error", {})

    def _table(self) -> dict[str, Any]:
        return {"step": np.arange(len(self.history)), "error": np.asarray(self.history)}

    def _library(self) -> str | None:
        return self.fit._library()

    def __repr__(self) -> str:
        params = "".join(f"{name}={cell(value)}, " for name, value in self.params.items())
        return (
            f"Tuning({params}CV error {cell(self.history[0])} -> {cell(self.history[-1])} "
            f"in {len(self.history) - 1} steps)"
        )

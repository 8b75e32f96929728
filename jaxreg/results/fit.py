"""The result of `fit`."""

from typing import Any, Literal

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.inputs import arrays
from jaxreg.results.linear import Linear, Values
from jaxreg.results.report import beside
from jaxreg.results.text import Summary, cell, more, status
lazy from jaxreg.results.plots import axes, curves


class Fit(Linear):
    """A model at one lambda, `lam`. `Linear` lists the other fields.

    Its data frame has a row for the intercept, and one for each coefficient.
    """

    lam: Values

    def summary(self, max_rows: int = 30) -> Summary:
        """The nonzero coefficients, or the `max_rows` largest `s_j b_j`, and the fit's proof."""
        coef = np.asarray(self.coef).reshape(len(self.centre), -1)
        size, names = np.abs(coef).max(1) * np.asarray(self.scale), self._column_names()
        nonzero = np.flatnonzero(size)
        shown = sorted(nonzero[(-size[nonzero]).argsort(kind="stable")[:max_rows]])
        header = self._output_names()[:8] or ["coef"]
        rows = [["(intercept)", *np.ravel(self.intercept)[:8]]]
        rows += [[names[j], *coef[j, :8]] for j in shown]
        notes = [
            more(len(nonzero) - len(shown), "smaller nonzero coefficients"),
            more(coef.shape[1] - len(header), "more outputs"),
            "No p-values: shrinkage and selection make the usual ones invalid.",
        ]
        return Summary.of(repr(self), ["", *header], rows, notes)

    def plot(
        self,
        kind: Literal["coef", "shrinkage"] = "coef",
        *,
        max_labels: int = 20,
        target: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the largest `s_j b_j` as bars, or ridge's shrinkage factor for each direction.

        The other arguments are those of `Path.plot`.
        """
        if arrays.choice("kind", kind, ["coef", *self._ridge_plots()]) == "coef":
            most = arrays.whole_number("max_labels", max_labels, 1)
            return curves.bars(ax, *self._standardized(target), self._column_names(), most)
        factors = self._of_target(self.shrinkage, target)
        axis = axes.Axis("principal direction", np.arange(1, len(factors) + 1))
        return curves.curve(ax, axis, factors, "shrinkage factor", {})

    def _table(self) -> dict[str, Any]:
        coef = np.vstack([np.ravel(self.intercept), np.reshape(self.coef, (len(self.centre), -1))])
        terms = {"term": ["(intercept)", *self._column_names()]}
        return beside(terms, self._output_names() or ["coef"], coef.T)

    def __repr__(self) -> str:
        if not self._printable():
            return f"Fit(coef={self.coef!r})"
        model = f"{self._model()}, lam={cell(self.lam)}"
        model += "" if self.blend is None else f", blend={cell(self.blend)}"
        return (
            f"Fit({'least squares' if self.penalty is None else model}, "
            f"{cell(self.n_nonzero)} of {len(self.centre)} nonzero, df={cell(self.df)}, "
            f"{status(self.gap, self.converged)})"
        )

"""The result of `cv` with `bands`."""

from typing import Any, Literal

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.base.tree import static
from jaxreg.inputs import arrays
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.report import Report
from jaxreg.results.text import Summary, cell, status
lazy from jaxreg.results.plots import curves


class Banded(Report):
    """Ridge with a lambda for each band. Several targets add a trailing axis to each field.

    Its data frame has a row for each band and target.

    Attributes:
        lam_min: (B,), the chosen lambdas. A band that was shrunk away has a very large one.
        error, se: the weighted mean of `fold_errors` (K,) there, and its standard error. It was
            searched, so it flatters the fit.
        fit_min: the fit on all rows. Its `lam` is a harmonic mean of the bands'.
        bands: the labels, sorted.
    """

    lam_min: Values
    error: Values
    se: Values
    fold_errors: Values
    fit_min: Fit
    bands: tuple[Any, ...] = static()

    def select(self, rule: Literal["min"] = "min") -> Fit:
        """The fit on all rows."""
        arrays.choice("rule, with bands,", rule, ["min"])
        return self.fit_min

    def predict(self, X: Any, **options: Any) -> Values:
        """Its predictions. The options are those of `Fit.predict`."""
        return self.fit_min.predict(X, **options)

    def summary(self) -> Summary:
        """Each band's lambda, as a median and a range over the targets."""
        rows = [
            [str(x), np.median(lam), lam] for x, lam in zip(self.bands, self._lams(), strict=True)
        ]
        width = 3 if self.fit_min.n_targets else 2
        note = "This error was searched, so it flatters the fit."
        return Summary.of(
            repr(self), ["band", "lam", "range"][:width], [x[:width] for x in rows], [note]
        )

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each band's lambda: its median over the targets, and its quartiles."""
        low, middle, high = np.quantile(self._lams(), [0.25, 0.5, 0.75], 1)
        names, whole = list(map(str, self.bands)), float(np.median(self.fit_min.lam))
        ax = curves.ranked(ax, "lambda", names, middle, (low, high), middle > 0, whole)
        ax.set_xscale("log")
        return ax

    def _lams(self) -> np.ndarray:
        return np.asarray(self.lam_min).reshape(len(self.bands), -1)

    def _table(self) -> dict[str, Any]:
        lams, names = self._lams(), self.fit_min._output_names()
        table = {"band": [x for x in self.bands for _ in lams.T]}
        table |= {"target": names * len(lams)} if names else {}
        return table | {"lam": lams.ravel(), "error": np.tile(self.error, len(lams))}

    def _library(self) -> str | None:
        return self.fit_min._library()

    def __repr__(self) -> str:
        fit = self.fit_min
        return (
            f"Banded({fit._model()}, {len(self.bands)} bands, {len(self.fold_errors)} folds, "
            f"mse={cell(self.error)}, {status(fit.gap, fit.converged)})"
        )

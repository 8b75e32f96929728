"""The result of `fit`."""

import numpy as np

from jaxreg.results.linear import Linear, Values
from jaxreg.results.text import Text, cell, status, table


class Fit(Linear):
    """A model at one lambda, `lam`. `Linear` lists the other fields."""

    lam: Values

    def summary(self, max_rows: int = 30) -> str:
        """The nonzero coefficients, or the `max_rows` largest of them, and the fit's proof."""
        coef = np.asarray(self.coef).reshape(len(self.centre), -1)
        size, names = np.abs(coef).max(1), self._column_names()
        nonzero = np.flatnonzero(size)
        shown = np.sort(nonzero[np.argsort(-size[nonzero], kind="stable")[:max_rows]])
        header = ["coef"] if coef.shape[1] == 1 else [f"y{t}" for t in range(coef.shape[1])][:8]
        if self.loss == "multinomial":
            header = list(map(str, self.classes or ()))[:8]
        rows = [["(intercept)", *np.ravel(self.intercept)[:8]]]
        rows += [[names[j], *coef[j, :8]] for j in shown]
        lines = [repr(self), table(["", *header], rows)]
        if len(shown) < len(nonzero):
            lines.append(f"... and {len(nonzero) - len(shown)} smaller nonzero coefficients")
        if coef.shape[1] > len(header):
            lines.append(f"... and {coef.shape[1] - len(header)} more outputs")
        lines.append("No p-values: shrinkage and selection make the usual ones invalid.")
        return Text("\n".join(lines))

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

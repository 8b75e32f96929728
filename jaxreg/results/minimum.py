"""The result of `minimize`."""

from typing import Any

import jax
import numpy as np

from jaxreg.results.linear import Values
from jaxreg.results.report import Report, is_concrete
from jaxreg.results.text import Summary, cell, more, status


class Minimum(Report):
    """A minimiser and its proof. Its data frame has a row for each leaf of x.

    Attributes:
        x: a pytree like `x0`.
        value: the objective there, penalty included.
        gap: the relative fixed-point residual. For a nonconvex problem it shows stationarity only.
        converged: whether the gap is within `tol`.
        n_iter: the proximal gradient steps.
    """

    x: Any
    value: Values
    gap: Values
    converged: Values
    n_iter: Values

    def summary(self, max_rows: int = 30) -> Summary:
        """The size of each leaf of x, and how many of its entries are nonzero."""
        table = self._table()
        rows = list(zip(*table.values(), strict=True))
        notes = [more(len(rows) - max_rows, "more leaves")]
        return Summary.of(repr(self), list(table), rows[:max_rows], notes)

    def _table(self) -> dict[str, Any]:
        paths, leaves = zip(*jax.tree.leaves_with_path(self.x), strict=True)
        return {
            "leaf": [f"x{jax.tree_util.keystr(path)}" for path in paths],
            "size": list(map(np.size, leaves)),
            "n_nonzero": [int(np.count_nonzero(leaf)) for leaf in leaves],
        }

    def _printable(self) -> bool:
        return is_concrete(self.value) and self.value.ndim == 0

    def __repr__(self) -> str:
        if not self._printable():
            return f"Minimum(x={self.x!r})"
        proof = status(self.gap, self.converged)
        return f"Minimum(value={cell(self.value)}, {self.n_iter} iterations, {proof})"

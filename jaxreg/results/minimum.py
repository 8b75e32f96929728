"""The result of `minimize`."""

from typing import Any

from jaxreg.base.tree import Record
from jaxreg.results.linear import Values


class Minimum(Record):
    """A minimiser and its proof.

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

"""`minimize`: any smooth function of a pytree, plus any penalty."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from jaxreg.api.assemble import warn_beyond
from jaxreg.base.settings import usual_settings
from jaxreg.inputs import arrays
from jaxreg.inputs.boundary import wants_bar
from jaxreg.inputs.objective import read_objective
from jaxreg.inputs.request import lambdas
from jaxreg.inputs.strategy import read_limits
from jaxreg.model.penalties import Penalty
from jaxreg.results.minimum import Minimum
from jaxreg.solvers.objective import solve
from jaxreg.solvers.plan import GENERAL_SOLVERS


@usual_settings()
def minimize(
    fn: Callable[..., Any],
    penalty: Penalty,
    x0: Any,
    lam: Any,
    args: Sequence[Any] = (),
    *,
    penalty_factor: Any = None,
    solver: Literal["auto", "ista", "fista"] = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    progress: bool | None = None,
) -> Minimum:
    """Minimise `fn(x, *args) + lam * sum_j f_j P(x_j)` by proximal gradient with backtracking.

    The result is differentiable in `args`, `lam`, the factors, the penalty's parameters, and any
    array that fn closes over.

    Args:
        fn: a pure JAX function that returns one number and is twice differentiable.
        penalty: as for `fit`. It is applied to each leaf of x.
        x0: the starting point, a pytree of arrays.
        lam: the penalty's strength, 0 or more.
        args: further arguments of fn.
        penalty_factor: f, a number or a pytree that matches x0. 0 frees and inf zeroes an entry.
        solver: `"auto"` finishes FISTA with Newton steps, which usually reach rounding error.
        tol, max_iter, progress: as in `Options`.

    Examples:
        >>> import numpy as np, jaxreg
        >>> def distance(x, target):
        ...     return ((x - target) ** 2).sum() / 2
        >>> target = np.array([3.0, 0.5, -2.0])
        >>> jaxreg.minimize(distance, jaxreg.Lasso(), np.zeros(3), 1.0, args=(target,)).x
        array([ 2.,  0., -1.])
    """
    arrays.choice("solver", solver, GENERAL_SOLVERS)
    lam = lambdas("lam", lam)
    if lam.ndim:
        raise ValueError(f"lam must be one number, got shape {lam.shape}")
    objective, edge, unflatten = read_objective(fn, penalty, x0, args, penalty_factor, lam, tol)
    limits = read_limits(tol, max_iter, None, edge)
    edge = edge.replace(bar=wants_bar(progress))
    x, value, gap, n_iter = edge.run(solve, objective, lam, limits, solver=solver)
    warn_beyond(edge, limits, solver, [gap])
    return edge.deliver(Minimum(unflatten(x), value, gap, gap <= limits.tol, n_iter))

"""The trace of the hat matrix, by a factorization for each answer."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import each, in_rows, is_tracer, known, pick, when
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.design.forms import Gram
from jaxreg.model.curvature import Curvature
from jaxreg.solvers.problem import Problem


def hat_traces(
    problem: Problem, lams: Array, coef: Array, batch: int | None = None, size: int | None = None
) -> Array:
    """The degrees of freedom of each answer, as a differentiable formula."""

    @jax.checkpoint
    def one(row: tuple[Array, Array]) -> Array:
        b, lam = row
        hessian, active = problem.hessian(b), problem.active(b, lam)
        return support.hat_trace(hessian, active, _bend(problem, b, lam), size=size)

    return jax.lax.map(one, (coef, lams), batch_size=batch)


def _bend(problem: Problem, b: Array, lam: Array) -> Curvature:
    """A concave penalty's df is the rank of its support, as the lasso's is."""
    bend = problem.term.curvature(b, lam)
    return bend if problem.penalty.convex else Curvature(jnp.zeros_like(b))


def completed(problem: Problem, lams: Array, coef: Array, df: Array) -> Array:
    """df, without its NaNs. Eagerly, small systems go as one batch, and large ones share cores."""
    count, size = len(lams), min(problem.design.shape)
    if is_tracer(coef):
        return _df(problem, lams, coef)
    if count == 1 and problem.width > 128:  # every size would take long to compile
        return _df(problem, lams, coef, size=int(_size(problem, lams, coef)))
    if count * size**3 < 2**28:
        small = isinstance(problem.design, Gram) and size <= 128
        return _df(problem, lams, coef, batch=count if small else None)
    parts = in_rows(np.arange(count), min(count, 5))

    def part(i: Any) -> Array:
        *some, own = pick((lams, coef, df), parts[i])
        return when(np.isnan(known(own)).any(), lambda _: _df(problem, *some), own)

    return each(part, len(parts), traced=False).ravel()[:count]


@jit
def _size(problem: Problem, lams: Array, coef: Array) -> Array:
    return support.size_for(problem.hessian(coef[0]), problem.active(coef[0], lams[0]))


@partial(jit, static_argnames=("batch", "size"))
def _df(problem: Problem, lams: Array, coef: Array, **how: Any) -> Array:
    traces, bend = hat_traces(problem, lams, coef, **how), jax.vmap(_bend, (None, 0, 0))
    shrunk = problem.term.support(coef, lams[:, None]) & (bend(problem, coef, lams).diagonal > 0)
    return jnp.where(shrunk.any(1), traces, jnp.round(traces))

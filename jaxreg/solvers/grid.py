"""Default grids of lambdas: log-spaced, falling, and without a derivative."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, ratio
from jaxreg.solvers.problem import Problem
from jaxreg.solvers.solve import origin


@partial(jax.jit, static_argnames="count")
def sparse_grid(problem: Problem, n: Array, count: int) -> Array:
    """From the lambda that zeroes every penalized coefficient down to 1e-4 of it.

    With no more than p rows, the end is at 1e-2. The L1 term is measured in the units of y, and
    the L2 term is not. So the grid goes on until the L2 term is as small beside the data's
    curvature, too.
    """
    problem = jax.lax.stop_gradient(problem)
    columns, l2 = problem.columns, problem.term.penalty.mix()[1]
    penalized = (columns.factor > 0) & (problem.response.cross != 0)
    typical = jnp.exp(
        ratio(jnp.log(jnp.where(penalized, columns.factor, 1)).sum(), penalized.sum())
    )
    l2_matters = ratio(1, l2 * typical * jnp.where(penalized, columns.scale**2, 0).max(), jnp.inf)
    top = origin(problem).lam * (1 + 4 * eps(columns.factor))
    top = jnp.where((top > 0) & (top < jnp.inf), top, jnp.where(top > 0, 1e3 * l2_matters, 1))
    depth = jnp.where(n > problem.width, 1e-4, 1e-2)
    return _log_spaced(top, depth * jnp.minimum(top, l2_matters), count)


@partial(jax.jit, static_argnames="count")
def ridge_grid(problem: Problem, values: Array, count: int) -> Array:
    """From df under 0.01 to df within 0.1% of full, given the squared singular values."""
    values, l2 = jax.lax.stop_gradient((values, problem.term.penalty.mix()[1]))
    values = jnp.where(values.max() > 0, values, 1) / l2
    return _log_spaced(
        100 * values.sum(), 1e-3 * jnp.where(values > 0, values, jnp.inf).min(), count
    )


def _log_spaced(top: Array, bottom: Array, count: int) -> Array:
    return top * (bottom / top) ** jnp.linspace(0, 1, count, dtype=top.dtype)

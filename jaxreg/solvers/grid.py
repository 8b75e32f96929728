"""Default grids of lambdas: log-spaced, falling, and without a derivative."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, ratio
from jaxreg.model.penalties import Elastic
from jaxreg.solvers import ridge
from jaxreg.solvers.problem import Problem
from jaxreg.solvers.solve import origin


@partial(jax.jit, static_argnames="count")
def sparse_grid(problem: Problem, tall: Array, depth: Array | None, count: int) -> Array:
    """From the lambda that zeroes every penalized coefficient down to 1e-4 of it.

    Unless X is `tall`, the end is at 1e-2. The L1 term is measured in the units of y, and
    the L2 term is not. So the grid goes on until the L2 term is as small beside the data's
    curvature, too. A given `depth` replaces all that.
    """
    problem = jax.lax.stop_gradient(problem)
    columns, penalty = problem.columns, problem.term.penalty
    l2 = penalty.mix()[1] if isinstance(penalty, Elastic) else getattr(penalty, "ridge", 0)
    penalized = (columns.factor > 0) & (problem.response.cross != 0)
    typical = jnp.exp(
        ratio(jnp.log(jnp.where(penalized, columns.factor, 1)).sum(), penalized.sum())
    )
    l2_matters = ratio(1, l2 * typical * jnp.where(penalized, columns.scale**2, 0).max(), jnp.inf)
    top = origin(problem).lam * (1 + 4 * eps(columns.factor))
    top = jnp.where((top > 0) & (top < jnp.inf), top, jnp.where(top > 0, 1e3 * l2_matters, 1))
    usual = jnp.where(tall, 1e-4, 1e-2) * jnp.minimum(top, l2_matters)
    return _log_spaced(jnp.stack([top, usual if depth is None else depth * top]), count)


@partial(jax.jit, static_argnames="count")
def ridge_grid(problem: Problem, spectrum: ridge.Spectrum, count: int) -> Array:
    """From df under 0.01 to df within 0.1% of full.

    A bridge's ends are where it shrinks a typical coefficient as much as ridge does at its own.
    """
    problem, spectrum = jax.lax.stop_gradient((problem, spectrum))
    penalty, values = problem.term.penalty, jnp.where(spectrum.values.max() > 0, spectrum.values, 1)
    l2 = jnp.stack([100 * values.sum(), 1e-3 * jnp.where(values > 0, values, jnp.inf).min()])
    if isinstance(penalty, Elastic):
        return _log_spaced(l2 / penalty.mix()[1], count)
    c = ridge.coefficients(problem.design, problem.response, spectrum, l2) * problem.columns.scale
    size = jnp.where(spectrum.stretch > 0, jnp.abs(c), 0)
    typical = jnp.stack([size[0].max(), ratio(size[1].sum(), jnp.sum(size[1] > 0))])
    typical = jnp.where(typical > 0, typical, 1)
    return _log_spaced(l2 * typical / penalty.slope(typical, 1.0), count)


def _log_spaced(ends: Array, count: int) -> Array:
    top, bottom = ends
    return top * (bottom / top) ** jnp.linspace(0, 1, count, dtype=top.dtype)

"""Default grids of lambdas: log-spaced, falling, and without a derivative."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, ratio
from jaxreg.base.programs import jit
from jaxreg.design.training import Scaling
from jaxreg.model.penalties import Elastic
from jaxreg.solvers import ridge
from jaxreg.solvers.problem import Problem
from jaxreg.solvers.solve import origin


@partial(jit, static_argnames="count")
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
    typical = _typical(columns.factor, penalized)
    l2_matters = ratio(1, l2 * typical * jnp.where(penalized, columns.scale**2, 0).max(), jnp.inf)
    top = origin(problem).lam * (1 + 4 * eps(columns.factor))
    top = jnp.where((top > 0) & (top < jnp.inf), top, jnp.where(top > 0, 1e3 * l2_matters, 1))
    usual = jnp.where(tall, 1e-4, 1e-2) * jnp.minimum(top, l2_matters)
    return _log_spaced(jnp.stack([top, usual if depth is None else depth * top]), count)


@partial(jit, static_argnames="count")
def ridge_grid(problem: Problem, spectrum: ridge.Spectrum, count: int) -> Array:
    """From df under 0.01 to df within 0.1% of full.

    A bridge's ends are where it shrinks a typical coefficient as much as ridge does at its own.
    """
    problem, spectrum = jax.lax.stop_gradient((problem, spectrum))
    penalty, values = problem.term.penalty, jnp.where(spectrum.values.max() > 0, spectrum.values, 1)
    l2 = jnp.stack([100 * values.sum(), 1e-3 * jnp.where(values > 0, values, jnp.inf).min()])
    if isinstance(penalty, Elastic):
        return _log_spaced(l2 / penalty.mix()[1], count)
    b = ridge.coefficients(problem.design, problem.response, spectrum, l2)
    return _like_ridge(problem, l2, jnp.where(spectrum.stretch > 0, b, 0), count)


@partial(jit, static_argnames="count")
def rough_ridge_grid(problem: Problem, scaling: Scaling, count: int) -> Array:
    """The same without a spectrum: a typical column's curvature stands in for the least."""
    problem, scaling = jax.lax.stop_gradient((problem, scaling))
    own = ridge.stretch_of(scaling) ** 2
    crowding = jnp.maximum(ratio(jnp.sum(own > 0), scaling.rank_limit), 1).astype(own.dtype)
    l2 = jnp.stack(
        [100 * jnp.where(own.any(), own.sum(), 1), 1e-3 * crowding * _typical(own, own > 0)]
    )
    if isinstance(penalty := problem.term.penalty, Elastic):
        return _log_spaced(l2 / penalty.mix()[1], count)
    b = problem.response.cross * own / (crowding * own + l2[:, None])
    return _like_ridge(problem, l2, b, count)


def _like_ridge(problem: Problem, l2: Array, b: Array, count: int) -> Array:
    """A bridge's grid, from ridge's ends (2,) and its coefficients there."""
    size = jnp.abs(b) * problem.columns.scale
    typical = jnp.stack([size[0].max(), ratio(size[1].sum(), jnp.sum(size[1] > 0))])
    typical = jnp.where(typical > 0, typical, 1)
    return _log_spaced(l2 * typical / problem.term.penalty.slope(typical, 1.0), count)


def _typical(x: Array, among: Array) -> Array:
    return jnp.exp(ratio(jnp.log(jnp.where(among, x, 1)).sum(), among.sum()))


def _log_spaced(ends: Array, count: int) -> Array:
    top, bottom = ends
    return top * (bottom / top) ** jnp.linspace(0, 1, count, dtype=top.dtype)

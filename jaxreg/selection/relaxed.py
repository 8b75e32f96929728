"""The relaxed lasso: each answer blended with least squares on its own support."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import ratio, root
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.model.curvature import Curvature
from jaxreg.selection.model import Model
from jaxreg.solvers import implicit
from jaxreg.solvers.problem import Problem, Solution


def relax(model: Model, found: Solution, with_df: bool = True) -> Solution:
    """The G * L answers, with all the lambdas of each of the job's G blends together.

    A job without blends keeps its answers.
    """
    job, problem = model.job, model.problem
    if job.blends is None:
        return found
    active, b, gap, rank = job.opaque(partial(_refit, with_df=with_df), problem, job.lams, found)
    if job.plan.traced:
        conditions = implicit.Stationary(problem, 0 * job.lams, None, active)
        b = implicit.differentiable(conditions, b, gap <= job.limits.tol)
    return _blend(problem, job.blends, found.replace(gap=gap), b, rank)


@partial(jit, static_argnames="with_df")
def _refit(
    problem: Problem, lams: Array, found: Solution, with_df: bool
) -> tuple[Array, Array, Array, Array]:
    """The supports, the least-squares fits on them, the worse of the two gaps, and the ranks."""
    flat = Curvature(jnp.zeros_like(found.coef[0]))
    active = problem.term.support(found.coef, lams[:, None])

    def one(row: tuple[Array, Array]) -> tuple[Array, Array]:
        rank = support.hat_trace(problem.design, row[0], flat) if with_df else jnp.nan * lams[0]
        return support.solve(problem.design, row[0], flat, row[1], exact=True), jnp.round(rank)

    step, rank = jax.lax.map(one, (active, problem.residual(found.coef)[0]))
    b = found.coef + step
    worst = jnp.where(active, jnp.abs(problem.residual(b)[0]), 0).max(1)
    gap = ratio(worst, root(problem.response.total), worst)
    return active, b, jnp.maximum(found.gap, gap), rank


@jit
def _blend(problem: Problem, blends: Array, found: Solution, refit: Array, rank: Array) -> Solution:
    def mixed(penalized: Array, free: Array) -> Array:
        blended = jax.vmap(lambda share: share * penalized + (1 - share) * free)
        return jnp.concatenate(blended(blends))

    coef = mixed(found.coef, refit)
    gap, n_iter = (jnp.tile(x, len(blends)) for x in (found.gap, found.n_iter))
    return Solution(coef, problem.residual(coef)[1], gap, n_iter, mixed(found.df, rank))

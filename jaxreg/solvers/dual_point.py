"""A dual point for each answer: its residual, projected off the unpenalized columns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import when
from jaxreg.base.numerics import eps, take
from jaxreg.design import support
from jaxreg.design.forms import Rows
from jaxreg.design.outputs import Local
from jaxreg.model.curvature import Curvature
from jaxreg.model.term import CurvedTerm
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Problem, Visit


class DualPoint(NamedTuple):
    """What the certificate needs of the loss, for a block of B answers.

    Attributes:
        inside: the answers' own correlations, in the columns that were solved for.
        visit: the points in those columns whose residuals the dual points are, to first order.
        everywhere: the dual points' correlations in all p columns.
        pull: the dual points, as `gather` takes them. None if the design has no rows.
        deviance: twice the loss.
        young: twice the loss's Fenchel-Young gap, for multiples (B,) of the dual points.
        drift: 0, unless the unpenalized columns are running off to infinity.
    """

    inside: Array
    visit: Visit
    everywhere: Array
    pull: Any
    deviance: Array
    young: Callable[[Array], Array]
    drift: Array | float = 0.0


def dual_point(problem: Problem, b: Array, lam: Array, index: Array | None) -> DualPoint:
    """The dual points of b (B, p) at lam (B, 1). Given `index`, b holds those columns alone."""
    if isinstance(problem, Nonlinear):
        return _nonlinear(problem, b, lam, index)
    part = problem if index is None else problem.take(index, as_moments=False)
    inside, rss = part.residual(b)

    def project(_: tuple[Array, Array]) -> tuple[Array, Array]:
        """The step that projects r, and Z'r after it."""
        flat = Curvature(jnp.zeros_like(b[0]))
        solve = partial(support.solve, part.design, bend=flat, spacing=support.SELDOM)
        step = jax.lax.map(lambda row: solve(row[0], rhs=row[1]), (free, inside))
        return step, part.residual(b + step)[0]

    point, correlation, gain = b, inside, jnp.zeros_like(rss)
    if problem.penalty.convex and problem.columns.free is not None:
        free = (part.columns.factor == 0) & part.term.support(b, lam)
        needed = jnp.any(free & (jnp.abs(inside) > problem.noise(b)[:, None]))
        step, correlation = when(needed, project, (jnp.zeros_like(b), inside))
        point, gain = b + step, jnp.sum(step * inside, -1)
    everywhere, pull = correlation if index is None else problem.residual(point, index)[0], None
    if isinstance(rows := part.design, Rows):
        pull = rows.weight * (part.response.y - rows.predict(point))

    def young(shrink: Array) -> Array:
        return gain + (1 - shrink) ** 2 * (rss - gain)

    visit = Visit(point, correlation, jnp.ones_like(b[:, :1]))
    return DualPoint(inside, visit, everywhere, pull, rss, young)


def _nonlinear(problem: Nonlinear, b: Array, lam: Array, index: Array | None) -> DualPoint:
    """The projection is the change in the residual that a Newton step in those columns predicts.

    Near a minimum that step is tiny. If it would still move eta, the loss has no minimum. The
    other columns are judged by their correlations after it, so that X is read only once.
    """
    part = problem if index is None else problem.take(index, as_moments=False)
    family, misfit, free = problem.family, problem.misfit, problem.columns.free
    eta = problem.eta(b, index)
    r, deviance = misfit.residual(eta), misfit.deviance(eta)
    turn = change = jnp.zeros_like(r)
    taken = step = jnp.zeros_like(b)
    gain = drift = jnp.zeros_like(deviance)
    if free is not None and family.dual:
        few = problem.take(free, as_moments=False)
        zeros = jnp.zeros((len(b), problem.width), b.dtype)
        whole = b if index is None else zeros.at[:, index].set(b)
        own = take(whole, free, 1)
        mask = few.active(own, lam) & (lam * few.columns.factor == 0)

        def newton(row: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            eta, r, mask = row
            local, flat = Local(few.design, misfit, eta), Curvature(jnp.zeros_like(own[0]))
            step = support.solve(local, mask, flat, few.design.gather(r), spacing=support.SELDOM)
            change = few.design.predict(step)
            return step, change, local.bend(change)

        rows, batch = (eta, r, mask), len(b) if len(free) <= 16 else None
        step, change, turn = jax.lax.map(newton, rows, batch_size=batch)
        gain = jnp.abs(jnp.sum(change * r, (1, 2)))
        drift = jnp.where(misfit.weight > 0, jnp.abs(change), 0).max((1, 2))
        drift = jnp.where(family.likelihood & ~(drift < 0.1), jnp.fmin(drift, 1), 0)
        spread = [zeros.at[:, free].set(x) for x in (step, few.design.gather(turn))]
        step, taken = (x if index is None else take(x, index, 1) for x in spread)
    if family.likelihood and isinstance(part.term, CurvedTerm) and not part.penalty.convex:
        # Where the penalty has levelled off, a perfect fit gets better yet by growing.
        level = jnp.all((b == 0) | (part.term.slope(b, lam) == 0), 1)
        worst = jnp.maximum(deviance, misfit.deviance(2 * eta - problem.offset))
        perfect = worst < eps(b) ** 0.5 * problem.response.total
        drift = jnp.where(level & perfect, 1, drift)
    correlation = part.design.gather(r - turn)
    everywhere = correlation if index is None else problem.design.gather(r - turn)

    def young(shrink: Array) -> Array:
        """A bound that cannot see the projection gets twice what the Newton step would gain."""
        return misfit.young(eta, shrink, turn) + (2 * gain if family.dual == 1 else 0)

    visit = Visit(b + step, correlation, problem.steepness(eta)[:, None], eta + change)
    return DualPoint(correlation + taken, visit, everywhere, r - turn, deviance, young, drift)

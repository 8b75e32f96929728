"""The proof that comes with every answer. It trusts nothing that a solver computed."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import when
from jaxreg.base.numerics import ratio, root
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.model.penalties import Lasso, Ridge
from jaxreg.solvers.problem import Problem


class Certificate(Record):
    """The verdict on a block of answers.

    Attributes:
        gap: (B,), the duality gap over the null model's objective.
        correlation, rss: Z'r (B, p) and r'r (B,).
    """

    gap: Array
    correlation: Array
    rss: Array


def certify(problem: Problem, b: Array, lams: Array, index: Array | None = None) -> Certificate:
    """Judge the answers b (B, p) at lams (B,). They are zero outside `index`, if it is given."""
    correlation, rss = problem.residual(b if index is None else b[:, index], index)
    lam, noise = lams[:, None], problem.noise(b)[:, None]
    dual, gain = _project(problem, b, lam, correlation, noise)
    return Certificate(duality_gap(problem, b, lams, dual, rss - gain, gain), correlation, rss)


def duality_gap(
    problem: Problem, b: Array, lams: Array, correlation: Array, rss: Array, gain: Array | float = 0
) -> Array:
    """The relative gap between b and a multiple of the residual with these Z'r and r'r.

    `gain` is the squared distance from b's own residual to that one. The gap is summed as
    `|r - theta|^2 / 2` plus a Fenchel-Young term for each column. None is negative, so nothing
    cancels. A column without any penalty has no usable dual: its correlation, over the length of
    y, is added instead.
    """
    term, lam = problem.term, lams[:, None]
    (l1, l2), (lower, upper) = term.levels(lam), term.bounds
    curved = False
    if not isinstance(term.penalty, Lasso):  # an L2 weight that is lost in rounding joins the loss
        curved = l2 > 1e-12
        flat, l2 = jnp.where(curved, 0, l2), jnp.where(curved, l2, 0)
        correlation, rss = correlation - flat * b, rss + jnp.sum(flat * b**2, -1)
    penalized = (l1 > 0) | curved
    total = problem.response.total
    null = jnp.where(total > 0, total, rss + 2 * term.value(b, lam).sum(-1))
    excess = jnp.abs(correlation) - problem.noise(b)[:, None]
    movable = jnp.where(correlation > 0, b < upper, b > lower) & (l1 > 0) & (excess > l1)
    pulling = jnp.where(movable, l1 / excess, 1)

    def gap_at(shrink: Array) -> Array:
        u = shrink[:, None] * correlation
        usable = jnp.clip(
            u,
            jnp.where(curved | (b <= lower) | (penalized & (lower > -jnp.inf)), -jnp.inf, -l1),
            jnp.where(curved | (b >= upper) | (penalized & (upper < jnp.inf)), jnp.inf, l1),
        )
        beyond = usable - jnp.clip(usable, -l1, l1)
        corner = jnp.where(beyond > 0, upper, jnp.where(beyond < 0, lower, 0))
        best = term.clip(jnp.where(curved, beyond / l2, corner))
        young = l1 * (jnp.abs(b) - jnp.abs(best)) + (b - best) * (l2 * (b + best) / 2 - usable)
        left_over = jnp.abs(u - usable)
        young += jnp.where(penalized, left_over * jnp.abs(b), 0)
        stationarity = jnp.where(penalized, 0, left_over).max(-1)
        absolute = gain + (1 - shrink) ** 2 * rss + 2 * young.sum(-1)
        return ratio(absolute, null, absolute) + ratio(stationarity, root(null), stationarity)

    if isinstance(term.penalty, Ridge):
        return jnp.maximum(gap_at(jnp.ones_like(rss)), 0)
    gap = gap_at(pulling.min(-1))
    if not isinstance(term.penalty, Lasso):  # an L2 term makes any residual feasible as it is
        gap = jnp.minimum(gap, gap_at(jnp.where(curved, 1, pulling).min(-1)))
    return jnp.maximum(gap, 0)


def _project(
    problem: Problem, b: Array, lam: Array, correlation: Array, noise: Array
) -> tuple[Array, Array]:
    """Z'r once r is projected off the unpenalized columns, and the square of what r lost."""
    unchanged = correlation, jnp.zeros(len(b), b.dtype)
    if problem.columns.free is None:
        return unchanged
    free = (problem.columns.factor == 0) & problem.term.support(b, lam)

    def project(before: tuple[Array, Array]) -> tuple[Array, Array]:
        def move(row: tuple[Array, Array]) -> Array:
            return support.solve(problem.design, row[0], jnp.zeros_like(row[1]), row[1])

        step = jax.lax.map(move, (free, correlation))
        return correlation - problem.design.curvature(step), jnp.sum(step * correlation, -1)

    return when(jnp.any(free & (jnp.abs(correlation) > noise)), project, unchanged)

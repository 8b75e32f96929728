"""The proof that comes with every answer. It trusts nothing that a solver computed."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import when
from jaxreg.base.numerics import eps, ratio, root, take
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.model.curvature import Curvature
from jaxreg.model.term import CurvedTerm
from jaxreg.solvers import duality
from jaxreg.solvers.problem import Problem


class Certificate(Record):
    """The verdict on a block of B answers.

    Attributes:
        gap: the duality gap over the null model's objective. For a concave penalty, the most
            that a column would move on its own, over the length of y.
        violation: the worst breach of the optimality conditions in the columns that were solved
            for, relative to the terms of a correlation. A small gap does not bound coefficients.
        missed: whether some other column should have moved.
        correlation, rss: Z'r (B, p) and r'r.
    """

    gap: Array
    violation: Array
    missed: Array
    correlation: Array
    rss: Array


def certify(problem: Problem, b: Array, lams: Array, index: Array | None = None) -> Certificate:
    """Judge the answers b (B, p) at lams (B,). Given `index`, b holds those columns alone."""
    part = problem if index is None else problem.take(index, as_moments=False)
    lam, noise = lams[:, None], problem.noise(b)[:, None]
    correlation, rss = problem.residual(b, index)

    def inside(x: Array) -> Array:
        return x if index is None else take(x, index, 1)

    def project(_: tuple[Array, Array]) -> tuple[Array, Array]:
        """Z'r once r is projected off the unpenalized columns, and the square of what r lost."""
        flat = Curvature(jnp.zeros_like(b[0]))
        solve = partial(support.solve, part.design, bend=flat, spacing=support.SELDOM)
        step = jax.lax.map(lambda row: solve(row[0], rhs=row[1]), (free, inside(correlation)))
        return problem.residual(b + step, index)[0], jnp.sum(step * inside(correlation), -1)

    term, dual, gain = problem.term, correlation, jnp.zeros_like(rss)
    has_dual = not isinstance(term, CurvedTerm) or term.penalty.convex
    if has_dual and problem.columns.free is not None:
        free = (part.columns.factor == 0) & part.term.support(b, lam)
        needed = jnp.any(free & (jnp.abs(inside(correlation)) > noise))
        dual, gain = when(needed, project, (dual, gain))
    if isinstance(term, CurvedTerm):
        b = b if index is None else jnp.zeros_like(correlation).at[:, index].set(b)
        move, length = jnp.abs(term.descent(b, correlation, lam)), root(problem.response.total)
        worst, outside = inside(move).max(1), jnp.zeros_like(rss, bool)
        if index is not None:
            outside = (move > 4 * noise).at[:, index].set(False).any(1)
        gap = ratio(move.max(1), length, move.max(1))
        gap = duality.curved_gap(problem, b, lam, dual, rss - gain, gain, move) if has_dual else gap
        return Certificate(gap, ratio(worst, problem.size(b), worst), outside, correlation, rss)
    most = jnp.ones_like(rss) if index is None else _room(problem, index, dual, lams, noise)
    gap = duality.elastic_gap(part, b, lams, inside(dual), rss - gain, gain, most)
    worst = jnp.abs(part.term.descent(b, inside(correlation), lam)).max(1)
    violation = ratio(worst, problem.size(b), worst)
    return Certificate(gap, violation, most < 1 - eps(b) ** 0.6, correlation, rss)


def _room(problem: Problem, index: Array, correlation: Array, lams: Array, noise: Array) -> Array:
    """The largest multiple of the residual, up to 1, that moves no column outside `index`."""
    l1 = problem.term.levels(1.0)[0]
    left, right = problem.term.slopes(jnp.zeros_like(l1), l1)
    down, up = (1 / jnp.maximum(x.at[index].set(jnp.inf), eps(l1) ** 4) for x in (-left, right))
    entry = jnp.maximum((correlation - noise) * up, (-correlation - noise) * down).max(1)
    return jnp.where(entry <= lams, 1, lams / entry)

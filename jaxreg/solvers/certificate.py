"""The proof that comes with every answer. It takes nothing from a solver but the answer."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import when
from jaxreg.base.numerics import apart, eps, ratio, root, take
from jaxreg.base.tree import Record
from jaxreg.model.term import CurvedTerm
from jaxreg.solvers import duality
from jaxreg.solvers.dual_point import DualPoint, dual_point
from jaxreg.solvers.problem import Problem


class Certificate(Record):
    """The verdict on a block of B answers.

    Attributes:
        gap: the duality gap over the null model's objective. Where there is no dual, the most that
            a column would move on its own, over the length of y.
        violation: the worst breach of the optimality conditions in the columns that were solved
            for, relative to the terms of a correlation. A small gap does not bound coefficients.
        missed: whether some other column should have moved.
        correlation: Z'r (B, p) at the dual point. Only a working set needs it.
        rss: r'r, or the deviance.
    """

    gap: Array
    violation: Array
    missed: Array
    correlation: Any
    rss: Array


def certify(problem: Problem, b: Array, lams: Array, index: Array | None = None) -> Certificate:
    """Judge the answers b (B, p) at lams (B,). Given `index`, b holds those columns alone."""
    return judge(problem, b, lams, dual_point(problem, b, lams[:, None], index), index)


def judge(
    problem: Problem, b: Array, lams: Array, dual: DualPoint, index: Array | None = None
) -> Certificate:
    """The same, given their `dual_point`."""
    part = problem if index is None else problem.take(index, as_moments=False)
    lam, noise, size = lams[:, None], problem.noise(b)[:, None], problem.size(b)
    everywhere, length = dual.everywhere, root(problem.response.total)
    if isinstance(problem.term, CurvedTerm):
        correlation, missed = dual.inside, jnp.zeros(len(b), bool)
        if index is not None:
            b = jnp.zeros_like(everywhere).at[:, index].set(b)
            correlation = everywhere.at[:, index].set(dual.inside)
        move = jnp.abs(problem.descent(b, correlation, lam))
        worst = (move if index is None else take(move, index, 1)).max(1)
        if index is not None:
            missed = (move > 4 * noise).at[:, index].set(False).any(1)
        gap = ratio(move.max(1), length, move.max(1))
        gap = duality.curved_gap(problem, b, lam, dual, move) if problem.has_dual else gap
    else:
        most = jnp.ones_like(size)
        if index is not None:
            everywhere, most = _room(problem, index, dual, lams, noise)
        worst = apart(jnp.abs(part.descent(b, dual.inside, lam))).max(1)
        missed = most < 1 - eps(b) ** 0.6
        gap = jnp.maximum(ratio(worst, length, worst), 1 - most)
        if problem.has_dual:
            gap = duality.elastic_gap(part, b, lams, dual, most)
    gap = jnp.where((dual.drift > 0) & (gap == gap), dual.drift, gap)
    return Certificate(gap, ratio(worst, size, worst), missed, everywhere, dual.deviance)


def _room(
    problem: Problem, index: Array, dual: DualPoint, lams: Array, noise: Array
) -> tuple[Array, Array]:
    """All correlations, and the largest multiple, up to 1, that moves no column outside `index`.

    The error of rough correlations counts against an answer. If that could decide the first, they
    are computed again in full, so that a sweep always gets on.
    """
    l1 = problem.term.levels(1.0)[0]
    left, right = problem.term.slopes(jnp.zeros_like(l1), l1)
    down, up = (1 / jnp.maximum(x.at[index].set(jnp.inf), eps(l1) ** 4) for x in (-left, right))

    def with_entry(correlation: Array) -> tuple[Array, Array]:
        entry = jnp.maximum((correlation - noise) * up, (-correlation - noise) * down)
        return correlation, apart(entry).max(1)

    if problem.design.rough is None:
        correlation, entry = with_entry(dual.everywhere)
    else:
        design: Any = problem.design
        correlation, error = design.screen(dual.pull)
        entry, slack = with_entry(correlation)[1], error * jnp.maximum(up, down).max()
        sure = (jnp.abs(entry - lams) > slack)[0] & jnp.isfinite(correlation.sum())
        correlation, entry = when(
            ~sure,
            lambda _: with_entry(design.gather(dual.pull)),
            (correlation, entry + slack),
        )
    return correlation, jnp.where(entry <= lams, 1, lams / entry)

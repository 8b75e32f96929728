"""The method for curved penalties: proximal moves choose a support, and Newton steps settle it.

For a convex penalty the proximal moves are a few FISTA iterations. For a concave one, columns go
one at a time to their own global minimum, since shorter steps could not leave zero. Each lambda
starts from the one before, and so a path follows one local minimum for as long as it lasts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import at, eps, ratio, take
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.model.term import CurvedTerm
from jaxreg.solvers.fista import descend
from jaxreg.solvers.problem import Limits, Point, Problem


class _Iterate(Record):
    """A point and its correlations.

    Attributes:
        move: how far a proximal step would take each column.
        blocked: the last Newton step met a wall, so the support is still shrinking.
        cautious: the objective was not convex on the support, so the next step ignores concavity.
        curvature: FISTA's estimate for the loss.
        bar: the share of the keenest move that a held column needs in order to join FISTA. It
            rises while those that join get in each other's way.
    """

    b: Array
    correlation: Array
    move: Array
    blocked: Array
    cautious: Array
    curvature: Array
    bar: Array


Step = Callable[[Problem, Array, _Iterate], _Iterate]


def _path(
    refine: Step, problem: Problem, start: Point, lams: Array, limits: Limits
) -> tuple[Array, Array]:
    """The coefficients at falling lams (B,), and the rounds that each took."""
    term = _term(problem)
    explore = partial(_iterate, 5, True) if term.penalty.convex else _by_column
    budget = jnp.minimum(limits.max_iter, 300 + 4 * min(problem.design.shape))

    def advance(
        history: tuple[Point, Point, Any], lam: Array
    ) -> tuple[tuple[Point, Point, Any], tuple[Array, Array]]:
        older, last, learned = history
        b = last.coef
        if term.penalty.convex:  # extrapolate the path
            b += jnp.minimum(ratio(last.lam - lam, older.lam - last.lam), 1) * (b - older.coef)
            b = term.clip(jnp.where(b * last.coef > 0, b, 0))

        def round_(state: tuple[_Iterate, Array, Array]) -> tuple[_Iterate, Array, Array]:
            before, count, _ = state
            now = _measured(problem, lam, refine(problem, lam, explore(problem, lam, before)))
            worst, size = now.move.max(), problem.size(now.b)
            stalled = (worst > before.move.max() / 2) & (worst < 16 * problem.noise(now.b))
            slope = jnp.abs(now.correlation).max()  # the gap needs the move small beside it
            enough = jnp.minimum(eps(b) ** 0.8 * size, eps(b) ** 0.5 * slope)
            return now, count + 1, ~stalled & (worst > jnp.maximum(enough, problem.noise(now.b)))

        no = jnp.array(False)
        first = _measured(problem, lam, _Iterate(b, problem.residual(b)[0], b, no, no, *learned))
        state = first, jnp.int32(0), first.move.max() > problem.noise(b)
        found, count, _ = jax.lax.while_loop(lambda s: s[2] & (s[1] < budget), round_, state)
        point = Point(found.b, jnp.minimum(lam, last.lam))
        return (last, point, (found.curvature, found.bar)), (found.b, count)

    unlearned = jnp.ones((), lams.dtype), jnp.zeros((), lams.dtype)
    return jax.lax.scan(advance, (*start.history(), unlearned), lams)[1]


def _by_column(problem: Problem, lam: Array, now: _Iterate) -> _Iterate:
    """Coordinate descent, a handful of the keenest columns at a time, until little moves."""
    term, count = _term(problem), min(problem.width, 32 if problem.width > 128 else 16)
    columns = term.columns.replace(free=None)

    def handful(state: tuple[_Iterate, Array]) -> tuple[_Iterate, Array]:
        now, left = state
        keenness = (now.move / now.move.max()).astype(jnp.float32)
        index = jax.lax.top_k(keenness, count)[1]
        gram, b = problem.design.take(index).gram(), take(now.b, index)

        def update(correlation: Array, column: Any) -> tuple[Array, Array]:
            j, old, row, own = column
            new = term.replace(columns=own).prox(old + at(correlation, j), 1.0, lam)
            return correlation - (new - old) * row, new

        each = jnp.arange(count), b, gram, columns.take(index)
        new = jax.lax.scan(update, take(now.correlation, index), each)[1]
        correlation = now.correlation - problem.design.curvature(new - b, index)
        moved = now.replace(b=now.b.at[index].set(new), correlation=correlation)
        return _measured(problem, lam, moved), left - count

    # About as much work as a Newton step, which is slow to choose among saddles.
    state = now, 4 * (jnp.sum(now.b != 0) + 4)
    enough = jnp.maximum(now.move.max() / 100, problem.noise(now.b))
    return jax.lax.while_loop(lambda s: (s[0].move.max() > enough) & (s[1] > 0), handful, state)[0]


def _iterate(count: int, accelerate: bool, problem: Problem, lam: Array, now: _Iterate) -> _Iterate:
    """Some proximal gradient iterations."""
    term = _term(problem)
    keenness = jnp.where(now.b == 0, term.penalty.keenness(now.b, now.move), 0)
    allowed = (now.b != 0) | (keenness >= now.bar * keenness.max())
    b, _, step = descend(
        descent=lambda b: problem.residual(b)[0],
        prox=lambda v, step: term.prox(jnp.where(allowed, v, 0), step, lam),
        solved=lambda b, _: jnp.zeros(1, bool),
        x=now.b[None],
        max_iter=jnp.where(now.blocked, 0, count).astype(jnp.int32),
        accelerate=accelerate,
        step=1 / now.curvature,
        longest=1.0,
    )
    return now.replace(b=b[0], correlation=problem.residual(b[0])[0], curvature=1 / step[0, 0])


def _newton(problem: Problem, lam: Array, now: _Iterate) -> _Iterate:
    """A Newton step on the support, held at the walls that it meets, and shortened to descend."""
    term, b = _term(problem), now.b
    active, bend = term.support(b, lam), term.curvature(b, lam)
    bend = bend.replace(diagonal=jnp.maximum(bend.diagonal, jnp.where(now.cautious, 0, -jnp.inf)))
    pull = jnp.where(active, now.correlation - term.slope(b, lam), 0)
    direction = support.solve(problem.design, active, bend, pull)
    saddle = ~jnp.isfinite(direction).all()
    direction = jnp.where(saddle, 0, direction)
    (reach, wall), before = term.walls(b, direction, lam), term.value(b, lam)
    nearest = reach.min()

    def attempt(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        last = state[0]  # a few long steps are tried, then the nearest wall, then shorter ones
        length = jnp.where(last / 4 > 0.01, last / 4, 0)
        length = jnp.where(last > nearest, jnp.maximum(length, nearest), last / 4)
        length = jnp.minimum(length, 1)
        moved = jnp.where(reach <= length, wall, b + length * direction)
        correlation = problem.residual(moved)[0]
        gain = (moved - b) * (now.correlation + correlation) / 2 + before - term.value(moved, lam)
        rounding = 8 * eps(b) * before.sum() + problem.noise(b) * jnp.abs(moved - b).sum()
        return length, moved, correlation, gain.sum() >= -rounding

    state = jnp.full_like(nearest, 4), b, now.correlation, jnp.array(False)
    length, moved, correlation, good = jax.lax.while_loop(
        lambda state: ~state[3] & (state[0] > 1e-4 * jnp.minimum(nearest, 1)), attempt, state
    )
    blocked = good & (length >= nearest)
    return now.replace(
        bar=jnp.clip(now.bar + jnp.where(blocked, now.blocked / 4, ~now.blocked / -8), 0, 1),
        b=jnp.where(good, moved, b),
        correlation=jnp.where(good, correlation, now.correlation),
        blocked=blocked,
        cautious=saddle,
    )


def _measured(problem: Problem, lam: Array, now: _Iterate) -> _Iterate:
    return now.replace(move=jnp.abs(problem.term.descent(now.b, now.correlation, lam)))


def _term(problem: Problem) -> CurvedTerm:
    term = problem.term
    assert isinstance(term, CurvedTerm)
    return term


newton = partial(_path, _newton)
fista = partial(_path, partial(_iterate, 100, True))
ista = partial(_path, partial(_iterate, 1000, False))

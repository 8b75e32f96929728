"""A quick method for any smooth loss with L1, L2, groups and bounds, where products are cheap.

It takes one lambda at a time by L-BFGS steps, each projected on its face. It forms no matrix, so a
support may have any size. It may give up, so a surer method must follow it.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import either
from jaxreg.base.tree import Record
from jaxreg.solvers import newton
from jaxreg.solvers.problem import Limits, Point, Problem

_ROUND, _ROUNDS = 50, 100  # steps before the curvature is measured again, and the most rounds
_MEMORY = 3


class _Point(Record):
    """Coefficients, their correlations, and the objective's steepest descent there."""

    b: Array
    correlation: Array
    descent: Array


class _Iterate(Record):
    """The best point so far.

    Attributes:
        pairs: the latest steps and the falls in descent that they met, newest first.
        length: the share of the next step to take.
    """

    point: _Point
    pairs: list[tuple[Array, Array]]
    length: Array
    count: Array


def matrix_free(
    problem: Problem, start: Point, lams: Array, limits: Limits, per_column: float = 2
) -> tuple[Array, Array]:
    """The coefficients at falling lams (B,), and their steps: at most about so many per column."""
    most = min(_ROUND * _ROUNDS, int(per_column * problem.width) + _ROUND)
    return newton.along(partial(_solve, problem, limits, most), problem.term, start, lams)


impatient = partial(matrix_free, per_column=0.25)  # where a Newton step costs only a few of these


def _solve(
    problem: Problem, limits: Limits, most: int, b: Array, lam: Array
) -> tuple[Array, Array]:
    term, budget = problem.term, jnp.minimum(limits.max_iter, most)

    def visit(b: Array) -> _Point:
        correlation = problem.residual(b[None])[0][0]
        return _Point(b, correlation, term.steepest(b, correlation, lam))

    def step(diagonal: Array, now: _Iterate) -> _Iterate:
        old = now.point
        free = term.support(old.b, lam) | (old.descent != 0)
        bend = term.curvature(jnp.where(old.b == 0, old.descent, old.b), lam)
        move = now.length * _direction(old.descent, free, now.pairs, bend.plus(diagonal).solve)
        new = visit(term.stepped(old.b, move, old.descent, lam))
        move, pull = new.b - old.b, (old.correlation + new.correlation) / 2
        lower = jnp.sum(move * pull - term.rise(old.b, new.b, lam)) >= 0
        fall = old.correlation - new.correlation + bend.times(move)
        pair = either(jnp.isfinite(new.correlation.sum()), (move, fall), (0, 0))
        length = jnp.where(lower, 1, now.length / 2)
        return _Iterate(either(lower, new, old), [pair, *now.pairs[:-1]], length, now.count + 1)

    def round_(state: tuple[_Iterate, Array]) -> tuple[_Iterate, Array]:
        first, b = state[0].replace(pairs=unset, length=jnp.ones_like(lam)), state[0].point.b
        goal, end = problem.goal(b, lam, limits), first.count + _ROUND

        def unfinished(now: _Iterate) -> Array:
            far = jnp.abs(now.point.descent) > goal
            return far.any() & (now.count < jnp.minimum(end, budget))

        last = jax.lax.while_loop(unfinished, partial(step, problem.diagonal(b)), first)
        return last, (last.count == end) & jnp.any(last.point.b != b)

    unset = [(jnp.zeros_like(b), jnp.zeros_like(b))] * _MEMORY
    state = _Iterate(visit(b), unset, jnp.ones_like(lam), jnp.int32(0)), jnp.array(True)
    last, _ = jax.lax.while_loop(lambda state: state[1], round_, state)
    return last.point.b, last.count


def _direction(
    q: Array, free: Array, pairs: list[tuple[Array, Array]], inverse: Callable[[Array], Array]
) -> Array:
    """The two-loop recursion, on the free entries. It skips a pair that is mostly off them."""
    terms = []
    for whole_s, whole_y in pairs:
        s, y = jnp.where(free, whole_s, 0), jnp.where(free, whole_y, 0)
        met = jnp.sum(s * y)
        rho = jnp.where(met > jnp.abs(jnp.sum(whole_s * whole_y)) / 2, 1 / met, 0)
        alpha = rho * jnp.sum(s * q)
        q = q - alpha * y
        terms.append((s, y, met, rho, alpha))
    _, y, met, *_ = terms[0]
    direction = inverse(q) * jnp.where(met > 0, met / jnp.sum(y * inverse(y)), 1)
    for s, y, _, rho, alpha in reversed(terms):
        direction += (alpha - rho * jnp.sum(y * direction)) * s
    return direction

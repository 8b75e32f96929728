"""A quick method for any smooth loss with L1, L2 and bounds, where a product with X is cheap.

It takes one lambda at a time by L-BFGS steps, each projected on its face. It forms no matrix, so a
support may have any size. It may give up, so a surer method must follow it.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import either
from jaxreg.base.numerics import ratio
from jaxreg.base.tree import Record
from jaxreg.solvers import newton
from jaxreg.solvers.problem import Limits, Point, Problem

_ROUND, _ROUNDS = 50, 100  # steps before the curvature is measured again, and the most rounds
_MEMORY = 3


class _Iterate(Record):
    """A point, and minus the gradient of the loss and the L2 term there.

    Attributes:
        pairs: the latest steps and the falls in pull that they met, newest first.
        length: the share of the next step to take.
    """

    b: Array
    pull: Array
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
    term, (l1, l2) = problem.term, problem.term.levels(lam)
    budget = jnp.minimum(limits.max_iter, most)

    def pull_at(b: Array) -> Array:
        return problem.residual(b[None])[0][0] - l2 * b

    def step(inverse: Array, now: _Iterate) -> _Iterate:
        descent = term.steepest(now.b, now.pull, l1)
        free = term.support(now.b, lam) | (descent != 0)
        move = now.length * _direction(descent, free, now.pairs, inverse)
        b = jnp.where(free, jnp.clip(now.b + move, *term.piece(now.b, descent, l1)[1:]), now.b)
        pull, cost = pull_at(b), l1 * (jnp.abs(b) - jnp.abs(now.b))
        lower = jnp.sum((b - now.b) * (now.pull + pull) / 2 - cost) >= 0
        pair = either(jnp.isfinite(pull.sum()), (b - now.b, now.pull - pull), (0, 0))
        b, pull = either(lower, (b, pull), (now.b, now.pull))
        length = jnp.where(lower, 1, now.length / 2)
        return _Iterate(b, pull, [pair, *now.pairs[:-1]], length, now.count + 1)

    def round_(state: tuple[_Iterate, Array]) -> tuple[_Iterate, Array]:
        first = state[0].replace(pairs=unset, length=jnp.ones_like(lam))
        goal, end = problem.goal(first.b, lam, limits), first.count + _ROUND

        def unfinished(now: _Iterate) -> Array:
            far = jnp.abs(term.steepest(now.b, now.pull, l1)) > goal
            return far.any() & (now.count < jnp.minimum(end, budget))

        inverse = ratio(1, problem.diagonal(first.b) + l2)
        last = jax.lax.while_loop(unfinished, partial(step, inverse), first)
        return last, (last.count == end) & jnp.any(last.b != first.b)

    unset = [(jnp.zeros_like(b), jnp.zeros_like(b))] * _MEMORY
    state = _Iterate(b, pull_at(b), unset, jnp.ones_like(lam), jnp.int32(0)), jnp.array(True)
    last, _ = jax.lax.while_loop(lambda state: state[1], round_, state)
    return last.b, last.count


def _direction(q: Array, free: Array, pairs: list[tuple[Array, Array]], inverse: Array) -> Array:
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
    direction = q * inverse * jnp.where(met > 0, met / jnp.sum(y * y * inverse), 1)
    for s, y, _, rho, alpha in reversed(terms):
        direction += (alpha - rho * jnp.sum(y * direction)) * s
    return direction

"""An active-set Newton method: exact for any mix of L1, L2 and bounds, from any start.

On a face (a choice of free columns and their signs) the objective is quadratic, and one solve
finds its minimum. The step there is projected back onto the face, and shortened if that does not
descend. Columns that reach a wall leave the face, and violators join it after a whole step.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import ratio
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.solvers.problem import Limits, Point, Problem


class _Iterate(Record):
    """`joining` marks the held columns that the next solve may move."""

    b: Array
    correlation: Array
    joining: Array
    count: Array
    violation: Array
    settled: Array


def newton(problem: Problem, start: Point, lams: Array, limits: Limits) -> tuple[Array, Array]:
    """The coefficients at falling lams (B,), and the solves that each took."""
    term = problem.term

    def advance(
        history: tuple[Point, Point], lam: Array
    ) -> tuple[tuple[Point, Point], tuple[Array, Array]]:
        older, last = history
        # Extrapolating the path predicts most of the columns that enter and leave.
        ahead = jnp.minimum(ratio(last.lam - lam, older.lam - last.lam), 1)
        _, low, high = term.piece(last.coef, last.coef, term.levels(lam)[0])
        guess = jnp.clip(last.coef + ahead * (last.coef - older.coef), low, high)
        guess = jnp.where(term.support(last.coef, lam), guess, last.coef)
        b, count = solve(problem, guess, lam, limits.max_iter)
        return (last, Point(b, jnp.minimum(lam, last.lam))), (b, count)

    return jax.lax.scan(advance, (start, start), lams)[1]


def solve(problem: Problem, b: Array, lam: Array, max_iter: Array | int) -> tuple[Array, Array]:
    """The solution at one lambda, starting from b, and the solves that it took."""
    term = problem.term
    l1, l2 = term.levels(lam)
    budget = jnp.minimum(max_iter, 200 + 4 * min(problem.design.shape))

    def violators(b: Array, correlation: Array) -> tuple[Array, Array]:
        """The held columns that should move, and the worst violation of any column."""
        size = jnp.abs(term.descent(b, correlation, lam))
        return (size > problem.noise(b)) & ~term.support(b, lam), size.max()

    def step(now: _Iterate) -> _Iterate:
        b = now.b
        descent = term.descent(b, now.correlation, lam)
        face = term.support(b, lam) | now.joining
        slope, low, high = term.piece(b, descent, l1)
        direction = support.solve(problem.design, face, l2, descent)
        wall = jnp.where(direction > 0, high, low)
        reach = jnp.where(direction != 0, (wall - b) / direction, jnp.inf)
        safe = jnp.minimum(reach.min(), 1)  # up to here, the step descends for certain

        def attempt(length: Array) -> tuple[Array, Array, Array, Array]:
            moved = jnp.where(reach <= length, wall, b + length * direction)
            correlation = problem.residual(moved)[0]
            pull = (now.correlation + correlation) / 2 - slope - l2 * (b + moved) / 2
            return length, moved, correlation, jnp.sum((moved - b) * pull)

        def shorten(trial: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            length = trial[0] / 4
            return attempt(jnp.where(length > 0.01, jnp.maximum(length, safe), safe))

        untried = jnp.full_like(safe, 4), b, now.correlation, jnp.zeros_like(safe)
        length, moved, correlation, _ = jax.lax.while_loop(
            lambda trial: (trial[0] > safe) & ~(trial[3] < 0), shorten, untried
        )
        outside, violation = violators(moved, correlation)
        joining = jnp.where(length == 1, outside, now.joining & (reach > 0))
        stalled = (
            (safe == 1) & ~outside.any() & ~now.joining.any() & (violation > now.violation / 2)
        )
        settled = ~(violation > problem.noise(moved)) | stalled
        return _Iterate(moved, correlation, joining, now.count + 1, violation, settled)

    correlation = problem.residual(b)[0]
    joining, violation = violators(b, correlation)
    first = _Iterate(
        b, correlation, joining, jnp.int32(0), violation, violation <= problem.noise(b)
    )
    last = jax.lax.while_loop(lambda now: ~now.settled & (now.count < budget), step, first)
    return last.b, last.count

"""An active-set Newton method: exact for any mix of L1, L2 and bounds, from any start.

On a face (a choice of free columns and their signs) the objective is quadratic, and one solve
finds its minimum. The step there is projected back onto the face, and shortened if that does not
descend. Columns that reach a wall leave the face, and violators join it after a whole step: all
at once while that works, and down to one at a time where they get in each other's way.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import ratio
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.model.curvature import Curvature
from jaxreg.model.term import Term
from jaxreg.solvers.problem import Limits, Point, Problem


class _Iterate(Record):
    """A point and its correlations.

    Attributes:
        joining: the held columns that the next solve may move.
        bar: the share of the worst violation that a held column needs in order to join.
    """

    b: Array
    correlation: Array
    joining: Array
    bar: Array
    count: Array
    violation: Array
    settled: Array


class _Trial(Record):
    """A step of this length, where it leads, and by how much it lowers the objective."""

    length: Array
    b: Array
    correlation: Array
    decrease: Array


def newton(
    problem: Problem, start: Point, lams: Array, limits: Limits, spacing: float = support.SPACING
) -> tuple[Array, Array]:
    """The coefficients at falling lams (B,), and the solves that each took."""
    return along(
        partial(solve, problem, max_iter=limits.max_iter, spacing=spacing),
        problem.term,
        start,
        lams,
    )


def along(
    solver: Callable[[Array, Array], tuple[Array, Array]], term: Term, start: Point, lams: Array
) -> tuple[Array, Array]:
    """`solver(guess, lam)` at each lambda in turn. A guess keeps to the last answer's face."""

    def advance(
        history: tuple[Point, Point], lam: Array
    ) -> tuple[tuple[Point, Point], tuple[Array, Array]]:
        older, last = history
        ahead = jnp.minimum(ratio(last.lam - lam, older.lam - last.lam), 1)
        trend = ahead * (last.coef - older.coef)
        b, count = solver(term.stepped(last.coef, trend, jnp.zeros_like(trend), lam), lam)
        return (last, Point(b, jnp.minimum(lam, last.lam))), (b, count)

    return jax.lax.scan(advance, start.history(), lams)[1]


fallback = partial(newton, spacing=support.SELDOM)


def solve(
    problem: Problem, b: Array, lam: Array, max_iter: Array | int, spacing: float = support.SPACING
) -> tuple[Array, Array]:
    """The solution at one lambda, starting from b, and the solves that it took."""
    term = problem.term
    l1, l2 = term.levels(lam)
    budget = jnp.minimum(max_iter, 200 + 4 * min(problem.design.shape))

    def violators(b: Array, correlation: Array, bar: Array) -> tuple[Array, Array]:
        """The held columns that should join, and the worst violation of any column."""
        size = jnp.abs(term.descent(b, correlation, lam))
        held = jnp.where(term.support(b, lam), 0, size)
        return (held > problem.noise(b)) & (held >= bar * held.max()), size.max()

    def step(now: _Iterate) -> _Iterate:
        b = now.b
        descent = term.descent(b, now.correlation, lam)
        face = term.support(b, lam) | now.joining
        slope, low, high = term.piece(b, descent, l1)
        direction = support.solve(problem.design, face, Curvature(l2), descent, spacing=spacing)
        wall = jnp.where(direction > 0, high, low)
        reach = jnp.where(direction != 0, (wall - b) / direction, jnp.inf)
        joiners = now.joining.sum()
        crowd = (joiners > 1) & (now.bar < 1)
        safe = jnp.minimum(reach.min(), 1)  # up to here, the step descends for certain
        safe = jnp.where(crowd & (safe < 1), 0, safe)

        def attempt(trial: _Trial) -> _Trial:
            length = trial.length / 4
            length = jnp.maximum(jnp.where(length > jnp.where(crowd, 0.5, 0.01), length, 0), safe)
            moved = jnp.where(reach <= length, wall, b + length * direction)
            correlation = problem.residual(moved)[0]
            pull = (now.correlation + correlation) / 2 - slope - l2 * (b + moved) / 2
            return _Trial(length, moved, correlation, jnp.sum((moved - b) * pull))

        untried = _Trial(jnp.full_like(safe, 4), b, now.correlation, jnp.zeros_like(safe))
        trial = jax.lax.while_loop(
            lambda trial: (trial.length > safe) & ~(trial.decrease > 0), attempt, untried
        )
        whole, refused = trial.length == 1, crowd & (trial.length == 0)
        bar = jnp.where(refused, jnp.minimum(now.bar + 0.5, 1), now.bar)
        bar = jnp.where((safe == 1) & (joiners > 0), jnp.maximum(bar - 0.25, 0), bar)
        outside, violation = violators(trial.b, trial.correlation, bar)
        joining = jnp.where(whole | refused, outside, now.joining & (reach > 0))
        same_face = (safe == 1) & ~(outside | now.joining).any()
        stalled = same_face & (violation > now.violation / 2)
        settled = ~(violation > problem.noise(trial.b)) | stalled | jnp.isnan(safe)
        return _Iterate(trial.b, trial.correlation, joining, bar, now.count + 1, violation, settled)

    correlation, bar = problem.residual(b)[0], jnp.zeros((), b.dtype)
    joining, violation = violators(b, correlation, bar)
    settled = violation <= problem.noise(b)
    first = _Iterate(b, correlation, joining, bar, jnp.int32(0), violation, settled)
    last = jax.lax.while_loop(lambda now: ~now.settled & (now.count < budget), step, first)
    return last.b, last.count

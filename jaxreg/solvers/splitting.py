"""ADMM steps, in lanes that each have a lambda and share one factorization.

A lane holds a vector u, which a proximal map splits into coefficients b and a subgradient
`weight (u - b)`. At the optimum, that is the correlation. A step measures the correlation once,
and closes the difference on a quadratic model of the loss. Anderson's extrapolation makes up for
where the model is wrong. Only changes are computed, so they can be in float32.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import either, when
from jaxreg.base.tree import Record, static
from jaxreg.design.guide import Guide
from jaxreg.solvers.lanes import Lanes
from jaxreg.solvers.problem import Problem

_RELAXATION, _MEMORY = 1.4, 2
_RESOLUTION = 1e-6  # the share of its descent that float32 leaves a lane


class Effort(NamedTuple):
    """At most so many `solves` on a model, until their squared length has fallen by `forcing`."""

    solves: int
    forcing: float


class _Iterate(Record):
    """Lanes (B, P), each of which will try u next.

    Attributes:
        sound, b: the last u that was not refused, and its coefficients.
        size: that of the shortest step so far.
        history: where the latest steps led, and those steps, newest first.
        length: how much of the last step to try, if u is refused.
    """

    u: Array
    sound: Array
    b: Array
    size: Array
    history: list[tuple[Array, Array]]
    length: Array
    unsolved: Array


class Splitting(Record):
    """The lanes, in the columns of a factorized guide, of which each takes its `scale` (B, 1)."""

    problem: Problem
    lanes: Lanes
    guide: Guide
    scale: Array
    effort: Effort = static()

    @property
    def weight(self) -> Array:
        """Each lane's, (B, P)."""
        return self.scale * self.guide.weight

    def descend(self, goal: Array, budget: Array) -> tuple[Array, Array, Array]:
        """Step until every descent is within the goal: b, a subgradient there, and the passes."""
        known, guess = self.lanes.known, self.lanes.guess
        exact = known.b, known.correlation  # the first step starts there, and measures nothing
        weight, descent = self.weight, self._descent(*exact)
        goal = jnp.maximum(goal, _RESOLUTION * jnp.abs(descent).max(1, keepdims=True))
        changed, ones = self.problem.change_from(known), jnp.ones_like(self.scale)

        def measured(u: Array) -> tuple[Array, Array]:
            b = self._split(u)
            return b, known.correlation + self.guide.within(changed, b - known.b)

        def step(state: tuple[_Iterate, Array]) -> tuple[_Iterate, Array]:
            now, count = state
            b, correlation = when(count > 0, lambda _: measured(now.u), exact)
            far = ~jnp.all(jnp.abs(self._descent(b, correlation)) <= goal, 1, keepdims=True)
            reached = self._on_model(now.u, b, correlation, far & now.unsolved)

            sound = jnp.where(count > 0, now.u, now.sound)  # whichever splits into b
            size = _total(weight * (reached - sound) ** 2)  # plain steps shorten it
            tame = (size <= 2 * now.size) & self._near(b, correlation)
            history = [(reached, (reached - sound) * jnp.maximum(weight, self.lanes.stiffness))]
            u, history = _extrapolated(*history, *now.history), history + now.history[:-1]
            onward = _Iterate(u, sound, b, jnp.minimum(size, now.size), history, ones, far)
            u = now.sound + now.length * (now.history[0][0] - now.sound)
            back = now.replace(u=u, length=now.length / 2)
            return either(now.unsolved & (tame | ~far), onward, back), count + 1

        sound = known.b + (known.correlation - descent) / weight
        history = [(sound, jnp.nan * sound)] * _MEMORY
        u = guess.b + guess.correlation / weight
        first = _Iterate(u, sound, known.b, jnp.inf * ones, history, ones, self.lanes.waiting)
        last, count = jax.lax.while_loop(
            lambda state: state[0].unsolved.any() & (state[1] <= budget),
            step,
            (first, jnp.int32(0)),
        )
        return last.b, weight * (last.sound - last.b), jnp.maximum(count - 1, 1)

    def stiffness_among(self, columns: Array) -> Array:
        """A new estimate of the lanes' stiffness, by solving for random signs at these columns."""
        drawn = np.random.default_rng(0).choice([-1, 1], (4, len(columns)))
        signs = jnp.where(columns & self.guide.chosen, drawn, 0).astype(self.lanes.lam.dtype)
        echo = signs * self.guide.solve(signs)
        found = jnp.sum(signs**2 - self.guide.weight * echo) / jnp.sum(echo) * jnp.mean(self.scale)
        found = jnp.clip(found, self.lanes.stiffness / 4, self.lanes.stiffness * 4)
        return jnp.where(jnp.isnan(found), self.lanes.stiffness, found)

    def _near(self, b: Array, correlation: Array) -> Array:
        """Whether the objective has not risen far from the known points, where models hold."""
        problem, known, lam = self.problem, self.lanes.known, self.lanes.lam
        before, after = (_total(problem.term.value(x, lam)) for x in (known.b, b))
        rise = after - before - _total((b - known.b) * (known.correlation + correlation) / 2)
        return problem.affine | (rise <= before / 4 + problem.response.total / 1000)

    def _split(self, u: Array) -> Array:
        b = self.problem.term.prox(u, 1 / self.weight, self.lanes.lam)
        return jnp.where(self.guide.chosen, b, 0)

    def _descent(self, b: Array, correlation: Array) -> Array:
        descent = self.problem.term.descent(b, correlation, self.lanes.lam)
        return jnp.where(self.guide.chosen, descent, 0)

    def _on_model(self, u: Array, start: Array, correlation: Array, lanes: Array) -> Array:
        """Plain steps on the model that has this correlation at `start`, until they shorten."""
        (solves, forcing), weight = self.effort, self.guide.weight

        def solve(state: tuple[Array, Any, Array, Array]) -> tuple[Array, Any, Array, Array]:
            u, count, enough, _ = state
            b = self._split(u)
            pull = correlation / self.scale + weight * (2 * b - u - start)
            move = self.guide.solve(pull) - (b - start)
            size = _total(weight * move**2)
            enough = jnp.where(count == 0, forcing * size, enough)
            return u + _RELAXATION * move, count + 1, enough, jnp.any(lanes & (size > enough))

        state = u, 0, jnp.zeros_like(self.lanes.lam), lanes.any()
        return jax.lax.while_loop(lambda s: s[3] & (s[1] < solves), solve, state)[0]


def _extrapolated(newest: tuple[Array, Array], *others: tuple[Array, Array]) -> Array:
    """The affine combination of the points whose steps come nearest to cancelling."""
    (u, step), basis = newest, list[list[Array]]()
    for other_u, other_step in others:
        move, turn = u - other_u, step - other_step
        least = 1e-8 * _total(turn**2)
        for earlier_move, earlier_turn in basis:
            share = _total(turn * earlier_turn)
            move, turn = move - share * earlier_move, turn - share * earlier_turn
        square = _total(turn**2)
        basis.append([jnp.where(square > least, x / jnp.sqrt(square), 0) for x in (move, turn)])
    return u - sum(_total(step * turn) * move for move, turn in basis)


def _total(x: Array) -> Array:
    return x.sum(-1, keepdims=True)

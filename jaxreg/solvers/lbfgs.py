"""L-BFGS steps for a smooth loss with L1, L2 and bounds, in lanes that each have a lambda."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import dot
from jaxreg.base.tree import Record
from jaxreg.model.term import Term

_MEMORY = 3
_FORCING = 0.01  # the share of its descent that a step on a quadratic model may leave
Correlate = Callable[[Array], Array]


class Iterate(Record):
    """Lanes (B, P), each with a lambda of its own.

    Attributes:
        pull: minus the gradient of the loss and the L2 term.
        pairs: the latest steps and the falls in pull that they met, newest first.
        length: the share of the next step to take.
    """

    b: Array
    pull: Array
    descent: Array
    pairs: list[tuple[Array, Array]]
    length: Array
    count: Array

    def unfinished(self, goal: Array, budget: Array) -> Array:
        """Whether some descent is beyond its goal, and more steps are allowed."""
        return jnp.any(jnp.abs(self.descent) > goal) & (self.count < budget)


def begin(term: Term, b: Array, correlation: Array, lam: Array) -> Iterate:
    """The lanes before any step."""
    pull, pairs = correlation - term.levels(lam)[1] * b, [(jnp.zeros_like(b),) * 2] * _MEMORY
    descent = term.descent(b, correlation, lam)
    return Iterate(b, pull, descent, pairs, jnp.ones_like(lam), jnp.int32(0))


def iterate(
    term: Term,
    correlate: Correlate,
    guide: Face | Quadratic,
    first: Iterate,
    lam: Array,
    goal: Array,
    budget: Array,
) -> Iterate:
    """Step until every descent is within the goal. `correlate` is minus the loss's gradient."""
    l1, l2 = term.levels(lam)

    def step(now: Iterate) -> Iterate:
        b = guide.trial(term, lam, now)
        correlation = correlate(b)
        pull, cost = correlation - l2 * b, l1 * (jnp.abs(b) - jnp.abs(now.b))
        lower = _total((b - now.b) * (now.pull + pull) / 2 - cost) >= 0
        finite = jnp.isfinite(_total(pull))
        pair = jnp.where(finite, b - now.b, 0), jnp.where(finite, now.pull - pull, 0)
        b, pull = jnp.where(lower, b, now.b), jnp.where(lower, pull, now.pull)
        descent = jnp.where(guide.used, term.steepest(b, pull, l1), 0)
        length = jnp.where(lower, 1, now.length / 2)
        return Iterate(b, pull, descent, [pair, *now.pairs[:-1]], length, now.count + 1)

    return jax.lax.while_loop(lambda now: now.unfinished(goal, budget), step, first)


class Face(NamedTuple):
    """The entries that may move, and a guess at the inverse Hessian there.

    The steps rescale that guess, by a factor within `trust`.
    """

    used: Array
    solve: Callable[[Array], Array]
    trust: tuple[float, float]

    def trial(self, term: Term, lam: Array, now: Iterate) -> Array:
        """The next point to try. It is projected on the face."""
        free = (self.used & term.support(now.b, lam)) | (now.descent != 0)
        _, low, high = term.piece(now.b, now.descent, term.levels(lam)[0])
        b = jnp.clip(now.b + now.length * self._direction(free, now), low, high)
        return jnp.where(free, b, now.b)

    def _direction(self, free: Array, now: Iterate) -> Array:
        """The two-loop recursion, on the free entries. It skips a pair that is mostly off them."""
        q, terms = now.descent, []
        for whole_s, whole_y in now.pairs:
            s, y = jnp.where(free, whole_s, 0), jnp.where(free, whole_y, 0)
            met = _total(s * y)
            rho = jnp.where(met > jnp.abs(_total(whole_s * whole_y)) / 2, 1 / met, 0)
            alpha = rho * _total(s * q)
            q = q - alpha * y
            terms.append((s, y, met, rho, alpha))
        _, y, met, *_ = terms[0]
        direction, echo = jnp.split(self.solve(jnp.concatenate([q, y])), 2)
        direction *= jnp.where(met > 0, jnp.clip(met / _total(y * echo), *self.trust), 1)
        for s, y, _, rho, alpha in reversed(terms):
            direction += (alpha - rho * _total(y * direction)) * s
        return direction


class Quadratic(NamedTuple):
    """A guess at the loss's Hessian, for where a product with it costs far less than a gradient.

    Each step then goes to the minimum of a quadratic model, across any number of faces.
    `minimize(correlate, b, correlation, goal)` finds that minimum.
    """

    used: Array
    hessian: Array
    minimize: Callable[[Correlate, Array, Array, Array], Array]

    def trial(self, term: Term, lam: Array, now: Iterate) -> Array:
        """The next point to try."""
        l2 = term.levels(lam)[1]
        times, first = self._updated(now.pairs, l2), now.pull + l2 * now.b
        goal = _FORCING * jnp.abs(now.descent).max(1, keepdims=True)
        best = self.minimize(lambda b: first - times(b - now.b), now.b, first, goal)
        return jnp.where(now.length == 1, best, term.clip(now.b + now.length * (best - now.b)))

    def _updated(self, pairs: list[tuple[Array, Array]], l2: Array) -> Correlate:
        """The product with each lane's own Hessian: the guess, after the BFGS updates."""
        terms: list[tuple[Array, Array]] = []

        def times(x: Array) -> Array:
            found = dot(x.astype(self.hessian.dtype), self.hessian)
            return sum((weight * _total(u * x) * u for u, weight in terms), found.astype(x.dtype))

        for s, fall in reversed(pairs):
            y, expected = fall - l2 * s, times(s)
            met, due = _total(s * y), _total(s * expected)
            sound = (met > 1e-3 * due) & (due > 0)
            terms += [(y, jnp.where(sound, 1 / met, 0)), (expected, jnp.where(sound, -1 / due, 0))]
        return times


def _total(x: Array) -> Array:
    return x.sum(-1, keepdims=True)

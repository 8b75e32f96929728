"""L-BFGS steps for a smooth loss with L1, L2 and bounds, each projected on its own face."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.tree import Record
from jaxreg.model.term import Term

_MEMORY = 3


class Face(NamedTuple):
    """The entries that may move, and a guess at the inverse Hessian there.

    The steps rescale that guess, by a factor within `trust`.
    """

    used: Array
    solve: Callable[[Array], Array]
    trust: tuple[float, float]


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
    correlate: Callable[[Array], Array],
    face: Face,
    first: Iterate,
    lam: Array,
    goal: Array,
    budget: Array,
) -> Iterate:
    """Step until every descent is within the goal. `correlate` is minus the loss's gradient."""
    l1, l2 = term.levels(lam)

    def steepest(b: Array, pull: Array) -> Array:
        return jnp.where(face.used, pull - jnp.clip(pull, *term.slopes(b, l1)), 0)

    def step(now: Iterate) -> Iterate:
        free = (face.used & term.support(now.b, lam)) | (now.descent != 0)
        slope, low, high = term.piece(now.b, now.descent, l1)
        b = jnp.clip(now.b + now.length * _direction(face, free, now), low, high)
        b = jnp.where(free, b, now.b)
        pull = correlate(b) - l2 * b
        lower = _total((b - now.b) * ((now.pull + pull) / 2 - slope)) >= 0
        finite = jnp.isfinite(_total(pull))
        pair = jnp.where(finite, b - now.b, 0), jnp.where(finite, now.pull - pull, 0)
        b, pull = jnp.where(lower, b, now.b), jnp.where(lower, pull, now.pull)
        length = jnp.where(lower, 1, now.length / 2)
        return Iterate(b, pull, steepest(b, pull), [pair, *now.pairs[:-1]], length, now.count + 1)

    return jax.lax.while_loop(lambda now: now.unfinished(goal, budget), step, first)


def _direction(face: Face, free: Array, now: Iterate) -> Array:
    """The two-loop recursion, on the free entries. A pair that mostly lies off them is skipped."""
    q, terms = now.descent, []
    for whole_s, whole_y in now.pairs:
        s, y = jnp.where(free, whole_s, 0), jnp.where(free, whole_y, 0)
        met = _total(s * y)
        rho = jnp.where(met > jnp.abs(_total(whole_s * whole_y)) / 2, 1 / met, 0)
        alpha = rho * _total(s * q)
        q = q - alpha * y
        terms.append((s, y, met, rho, alpha))
    _, y, met, *_ = terms[0]
    direction, echo = jnp.split(face.solve(jnp.concatenate([q, y])), 2)
    direction *= jnp.where(met > 0, jnp.clip(met / _total(y * echo), *face.trust), 1)
    for s, y, _, rho, alpha in reversed(terms):
        direction += (alpha - rho * _total(y * direction)) * s
    return direction


def _total(x: Array) -> Array:
    return x.sum(-1, keepdims=True)

"""A block of neighbouring lambdas, and what to expect of each column there.

The guesses only decide how quick ADMM is: which columns it works on, and with what weights.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import at, ratio
from jaxreg.base.tree import Record
from jaxreg.model.term import Term
from jaxreg.solvers.problem import Visit

_DOUBT = 0.25  # how far a first guess may be off, as a share of the block's span


class Lanes(Record):
    """A row (B, P) for each of the lambdas `lam` (B, 1), after so many `rounds` of steps.

    Attributes:
        known: the last points whose correlations are exact.
        guess: the best so far, with a subgradient in place of its correlation.
        far: the entries that are known not to be optimal.
        stiffness: the curvature along a column in doubt, when those in use are free to follow.
    """

    lam: Array
    rounds: Array
    known: Visit
    guess: Visit
    far: Array
    stiffness: Array

    @staticmethod
    def after(term: Term, before: Visit, lams: Array, lam: Array, stiffness: Array) -> Lanes:
        """With guesses that carry on the trend of the last two answers `before`, at `lams`."""
        older, last = (jax.tree.map(lambda x, i=i: x[i], before) for i in (-2, -1))
        pull = stiffness * last.b + last.correlation
        span, fall = lams[-2] - lams[-1], jnp.maximum(lams[-1] - lam, 0)
        trend = (pull - stiffness * older.b - older.correlation) / span
        ahead = fall * jnp.where(span > fall / 100, trend, -last.correlation / lams[-1])
        pull += jnp.where(jnp.isfinite(ahead), ahead, 0)
        b = term.prox(pull / stiffness, 1 / stiffness, lam)

        power = jnp.log(older.steepness / last.steepness) / jnp.log(lams[-2] / lams[-1])
        flatter = jnp.fmin((lam / lams[-1]) ** jnp.clip(power, 0, 1), 1)
        guess = Visit(b, pull - stiffness * b, last.steepness * jnp.maximum(flatter, 0.01))
        known = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(lam), *x.shape)), last)
        return Lanes(lam, jnp.int32(0), known, guess, jnp.zeros(b.shape, bool), stiffness)

    @property
    def waiting(self) -> Array:
        """The lanes that are still to be solved, (B, 1)."""
        return self.far.any(1, keepdims=True) | (self.rounds == 0)

    def typical(self, x: Array) -> Array:
        """The row of x for the middle one of those."""
        count = jnp.cumsum(self.waiting)
        return at(x, jnp.sum(2 * count <= count[-1], dtype=jnp.int32))

    def used(self, term: Term) -> Array:
        """The columns in use at the known points. A guess may let in far too many others."""
        return jnp.any(term.support(self.known.b, self.lam) | (self.known.b != 0), 0)

    def candidates(self, term: Term, rank: int) -> tuple[Array, Array]:
        """Each column's priority, and how many are in use or near to it."""
        used, depth = self.used(term), self._depth(term)
        count, spare = used.sum(), rank - used.sum()
        most = 40 + jnp.clip(spare / 2, count / 4, count + spare / 16)  # a crowd would overshoot
        near = jnp.any((depth > -0.5) | self.far, 0) & ~used
        depth = jnp.fmin(jnp.where(self.far, jnp.maximum(depth, 0), depth), 1e30).max(0)
        return jnp.where(used, jnp.inf, depth), count + jnp.minimum(near.sum(), most)

    def weights(self, term: Term) -> tuple[Array, Array]:
        """What to add to each column's curvature, and which columns are in doubt."""
        depth = self._depth(term)
        sides = jnp.maximum(jnp.stack([jnp.where(self.used(term), depth, 0), -depth]), 0)
        inside, outside = sides.min(1, where=self.waiting, initial=1e3)
        bend = term.curvature(self.typical(self.guess.b), self.typical(self.lam))
        own = bend.diagonal  # a group's is too large along the group itself, where it is flat
        own = own if bend.groups is None else jnp.minimum(own / 2, 3 * self.stiffness)
        weight = jnp.where(inside > 0, own, 0) + self.stiffness * (1 + outside) / (1 + inside)
        return weight, inside + outside < 1

    def least_stiffness(self, term: Term, rank: int) -> Array:
        """Once the support nears the rank, only the penalty holds a column back."""
        b = self.known.b[-1]
        crowding = jnp.minimum(jnp.sum(b != 0, dtype=b.dtype) / rank, 1)
        return crowding**2 * ratio(term.value(b, self.lam[-1]).sum(), jnp.sum(b**2))

    def _depth(self, term: Term) -> Array:
        """How far each entry is inside the support, or outside it, over how far it may be off."""
        lam, b = self.lam, self.guess.b
        span = jnp.clip(ratio(lam[0, 0], lam[-1, 0], 2) - 1, 0.1, 2)
        doubt = span * jnp.where(self.rounds == 0, _DOUBT, _DOUBT / 8)
        depth = ratio(term.entry(0 * b, self.stiffness * b + self.guess.correlation), lam) - 1
        inside = jnp.where(term.kinked(lam), jnp.abs(depth) / doubt, jnp.inf)
        outside = jnp.where(term.kinked(lam) & (b == 0), depth / doubt, 0)
        return jnp.where(term.support(b, lam), inside, outside)

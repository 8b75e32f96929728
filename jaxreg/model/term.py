"""The whole non-smooth part of the objective: a penalty, its factors, and the bounds."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, take
from jaxreg.base.tree import Record
from jaxreg.model.curvature import Curvature
from jaxreg.model.curved import Curved


class Columns(Record):
    """How each of the p coefficients is penalized and bounded.

    Attributes:
        factor: the penalty factors.
        scale: the penalty sees `scale * b`.
        lower, upper: the bounds, or None if there are none.
        free: indices that include every column whose factor is 0, or None if there is none.
    """

    factor: Array
    scale: Array
    lower: Any
    upper: Any
    free: Array | None

    def take(self, index: Array) -> Columns:
        """Some of the columns."""
        some = jax.tree.map(lambda x: take(x, index), self.replace(free=None))
        return some if self.free is None else some.replace(free=jnp.arange(len(index)))

    def spread(self, outputs: int, intercept: bool) -> Columns:
        """The columns for each of several outputs in turn, each followed by its intercept."""
        p, free = len(self.factor), self.free
        whole = self.replace(free=None)
        if intercept:
            ends = (None, None) if self.lower is None else (-jnp.inf, jnp.inf)
            last: Any = (0, jax.lax.stop_gradient(self.scale.min()), *ends, None)
            whole = jax.tree.map(jnp.append, whole, Columns(*last))
            free = jnp.array([p]) if free is None else jnp.append(free, p)
        if free is not None:
            free = (free + (p + intercept) * jnp.arange(outputs)[:, None]).ravel()
        return jax.tree.map(lambda x: jnp.tile(x, outputs), whole).replace(free=free)

    def stretched(self, by: Array) -> Columns:
        """The same penalty and bounds, for coefficients that are `by` times as large."""
        lower, upper = jax.tree.map(lambda end: end * by, (self.lower, self.upper))
        return self.replace(scale=self.scale / by, lower=lower, upper=upper)

    def pinned(self, b: Array) -> Columns:
        """With bounds that hold the penalized columns at b."""
        lower, upper = (-jnp.inf, jnp.inf) if self.lower is None else (self.lower, self.upper)
        free = self.factor == 0
        return self.replace(lower=jnp.where(free, lower, b), upper=jnp.where(free, upper, b))


class Term(Record):
    """`lam * sum_j factor_j P(scale_j b_j)`, and infinity outside the bounds.

    `b` has shape (..., p), and `lam` broadcasts against it. The penalty is `Elastic`, but `clip`
    and `prox` also work for a user's own.
    """

    penalty: Any
    columns: Columns

    @property
    def bounds(self) -> tuple[Array | float, Array | float]:
        """The bounds, as constants that the compiler can drop where there are none."""
        lower, upper = self.columns.lower, self.columns.upper
        return (-jnp.inf, jnp.inf) if lower is None else (lower, upper)

    def clip(self, b: Array) -> Array:
        """The nearest point within the bounds."""
        return jnp.clip(b, self.columns.lower, self.columns.upper)

    def value(self, b: Array, lam: Array | float) -> Array:
        """Each column's share of the penalty."""
        return self.penalty.value(self.columns.scale * b, lam * self.columns.factor)

    def prox(self, v: Array, step: Array | float, lam: Array) -> Array:
        """The proximal map."""
        scale, level = self.columns.scale, lam * self.columns.factor
        return self.clip(self.penalty.prox(scale * v, step * scale**2, level) / scale)

    def levels(self, lam: Array | float) -> tuple[Array, Array]:
        """The l1 and l2 for which the term is `sum_j l1_j |b_j| + l2_j b_j^2 / 2`."""
        l1, l2 = self.penalty.mix()
        factor, scale = self.columns.factor, self.columns.scale
        return lam * (l1 * factor * scale), lam * (l2 * factor * scale**2)

    def slopes(self, b: Array, l1: Array) -> tuple[Array, Array]:
        """The left and right derivatives of `l1 |b|` within the bounds."""
        lower, upper = self.bounds
        left = jnp.where(b <= lower, -jnp.inf, jnp.where(b <= 0, -l1, l1))
        right = jnp.where(b >= upper, jnp.inf, jnp.where(b >= 0, l1, -l1))
        return left, right

    def piece(self, b: Array, heading: Array, l1: Array) -> tuple[Array, Array, Array]:
        """The smooth piece of `l1 |b|` that b is on, or is about to enter: slope, start, end."""
        lower, upper = self.bounds
        positive = jnp.where(b == 0, heading, b) > 0
        start = jnp.where(positive & (l1 > 0), jnp.maximum(lower, 0), lower)
        end = jnp.where(~positive & (l1 > 0), jnp.minimum(upper, 0), upper)
        return jnp.where(positive, l1, -l1), start, end

    def support(self, b: Array, lam: Array) -> Array:
        """The coefficients that are free to move: not held at zero or at a bound."""
        left, right = self.slopes(b, self.levels(lam)[0])
        return left == right

    def descent(self, b: Array, correlation: Array, lam: Array) -> Array:
        """How each column would move on its own. All are zero only at the optimum."""
        return self.steepest(b, correlation, lam)

    def steepest(self, b: Array, correlation: Array, lam: Array) -> Array:
        """The objective's steepest descent. On the support, that is minus its gradient."""
        l1, l2 = self.levels(lam)
        pull = correlation - l2 * b
        return pull - jnp.clip(pull, *self.slopes(b, l1))

    def stepped(self, b: Array, move: Array, heading: Array, lam: Array) -> Array:
        """`b + move`, stopped at kinks and bounds. A held column may only follow `heading`."""
        _, start, end = self.piece(b, heading, self.levels(lam)[0])
        return jnp.where(self.support(b, lam) | (heading != 0), jnp.clip(b + move, start, end), b)

    def rise(self, old: Array, new: Array, lam: Array) -> Array:
        """The change in `value`, in a form that rounding does not overstate."""
        l1, l2 = self.levels(lam)
        return l1 * (jnp.abs(new) - jnp.abs(old)) + l2 * (new - old) * (new + old) / 2

    def entry(self, b: Array, correlation: Array) -> Array:
        """For each column held at b, the lambda below which this correlation would move it."""
        left, right = self.slopes(b, self.levels(1.0)[0])
        slope = jnp.where(correlation > 0, right, -left)
        return jnp.where(slope > 0, jnp.abs(correlation) / slope, 0)

    def kinked(self, lam: Array) -> Array:
        """The columns that the penalty can hold at exactly zero."""
        return (lam * self.columns.factor > 0) & self.penalty.sparse

    def curvature(self, b: Array, lam: Array) -> Curvature:
        """The second derivative at one vector b, on its support."""
        return Curvature(self.levels(lam)[1])


class CurvedTerm(Term):
    """The same for a `Curved` penalty, which has no `levels`, `slopes` or `piece`."""

    penalty: Curved

    def prox(self, v: Array, step: Array | float, lam: Array) -> Array:
        """The proximal map. If the penalty is not convex, clipping afterwards would not do."""
        scale, level = self.columns.scale, lam * self.columns.factor
        if self.columns.lower is None:
            return self.penalty.prox(scale * v, step * scale**2, level) / scale
        lower, upper = self.bounds
        limits = jax.lax.stop_gradient((scale * lower, scale * upper))
        c = self.penalty.prox(scale * v, step * scale**2, level, limits)
        return jnp.where(c <= limits[0], lower, jnp.where(c >= limits[1], upper, c / scale))

    def support(self, b: Array, lam: Array) -> Array:
        """The coefficients that are free to move: not held at zero or at a bound."""
        lower, upper = self.bounds
        smooth = self.penalty.smooth(b) | (lam * self.columns.factor == 0)
        return smooth & (b > lower) & (b < upper)

    def descent(self, b: Array, correlation: Array, lam: Array, step: float = 0.9999) -> Array:
        """The move of a proximal gradient step, which takes each column to its own best value.

        The step is a shade under 1, so that a tie between two values cannot count as a move.
        """
        return (self.prox(b + step * correlation, step, lam) - b) / step

    def steepest(self, b: Array, correlation: Array, lam: Array) -> Array:
        """Minus the objective's gradient on the support, and `descent` elsewhere."""
        pull = correlation - self.slope(b, lam)
        return jnp.where(self.support(b, lam), pull, self.descent(b, correlation, lam))

    def stepped(self, b: Array, move: Array, heading: Array, lam: Array) -> Array:
        """`b + move`, stopped at kinks and bounds. A held column may only follow `heading`."""
        reach, wall = self.walls(b, move, lam)
        moved = jnp.where(reach <= 1, wall, b + move)
        return jnp.where(self.support(b, lam) | (move * heading > 0), moved, b)

    def rise(self, old: Array, new: Array, lam: Array) -> Array:
        """The change in `value`, less its rounding error."""
        return self.value(new, lam) - self.value(old, lam) * (1 + 4 * eps(old))

    def entry(self, b: Array, correlation: Array) -> Array:
        """For each column held at b, the lambda below which this correlation would move it."""
        (lower, upper), scale = self.bounds, self.columns.scale
        pull = jnp.where(jnp.where(correlation > 0, b < upper, b > lower), correlation, 0)
        if not self.penalty.sparse:
            return jnp.where(pull == 0, pull, jnp.inf)
        return self.penalty.entry(pull / scale, scale**2, self.columns.factor)

    def slope(self, b: Array, lam: Array) -> Array:
        """The gradient, on the support."""
        scale = self.columns.scale
        return scale * self.penalty.slope(scale * b, lam * self.columns.factor)

    def curvature(self, b: Array, lam: Array) -> Curvature:
        """The second derivative at one vector b, on its support."""
        scale = self.columns.scale
        found = self.penalty.curvature(scale * b, lam * self.columns.factor)
        return found.replace(diagonal=found.diagonal * scale**2)

    def walls(self, b: Array, direction: Array, lam: Array) -> tuple[Array, Array]:
        """The length of the step at which each column meets a kink or a bound, and its value."""
        (lower, upper), scale = self.bounds, self.columns.scale
        kink = self.penalty.reach(scale * b, scale * direction)
        kink = jnp.where((lam * self.columns.factor > 0) & (b != 0), kink, jnp.inf)
        end = jnp.where(direction > 0, upper, lower)
        bound = jnp.where(direction != 0, (end - b) / direction, jnp.inf)
        return jnp.minimum(kink, bound), jnp.where(kink <= bound, 0, end)

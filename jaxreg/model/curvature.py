"""A penalty's second derivative on the support."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import apart, ratio, root, take
from jaxreg.base.tree import Record


class Partition(Record):
    """Columns in groups. `ids` (p,) numbers each column's group, from 0 to less than p."""

    ids: Array

    def total(self, x: Array) -> Array:
        """For each entry of x (..., p), the sum over its group."""
        return take(jax.ops.segment_sum(x.T, self.ids, len(self.ids)), self.ids).T

    def take(self, index: Array) -> Partition:
        """Some of the columns."""
        return Partition(self.members(index))

    def members(self, index: Array | None = None) -> Array:
        """For each of these columns, or of all, the place of the last among them in its group."""
        ids = self.ids if index is None else take(self.ids, index)
        places = jnp.arange(len(ids), dtype=ids.dtype)
        return take(jnp.zeros_like(self.ids).at[ids].max(places), ids)


class Curvature(Record):
    """The matrix `D^(1/2) (I - sum_g (1 - kept) u_g u_g') D^(1/2)`, or just D without groups.

    Attributes:
        diagonal: D, (p,). Negative where a penalty is concave.
        radial: the unit vectors u_g side by side, (p,). A norm does not bend along them.
        kept: None for 0, or (p,), the share that an L2 term or a floor leaves in those directions.
    """

    diagonal: Array
    radial: Any = None
    groups: Partition | None = None
    kept: Any = None

    def take(self, index: Array) -> Curvature:
        """Some of the columns."""
        some = jax.tree.map(lambda x: take(x, index), self.replace(groups=None))
        return some.replace(groups=self.groups and self.groups.take(index))

    def within(self, mask: Array) -> Curvature:
        """The identity outside the mask."""
        radial = None if self.groups is None else jnp.where(mask, self.radial, 0)
        return Curvature(jnp.where(mask, self.diagonal, 1), radial, self.groups, self.kept)

    def times(self, x: Array) -> Array:
        """The product with each row of x (..., p)."""
        if self.groups is None:
            return self.diagonal * x
        flat = self.flat
        return self.diagonal * x - flat * self.groups.total(flat * x)

    def energy(self, x: Array) -> Array:
        """The sum of the quadratic forms of the rows of x (m, p), once floored."""
        if self.groups is None:
            return jnp.sum(apart(self.diagonal * x**2))
        y = root(self.diagonal) * x  # it may be huge along a flat direction, so that goes first
        along = self.groups.total(self.radial * y) * self.radial
        return jnp.sum((y - along) ** 2 + self.kept * along**2)

    def matrix(self) -> Array:
        """The whole matrix."""
        matrix = jnp.eye(len(self.diagonal), dtype=self.diagonal.dtype) * self.diagonal
        if self.groups is None:
            return matrix
        flat, ids = self.flat, self.groups.ids
        return matrix - jnp.where(ids[:, None] == ids, flat[:, None] * flat, 0)

    def floored(self, floor: float) -> Curvature:
        """With no flat direction. The floor guards against rounding, so derivatives ignore it."""
        lift = jnp.where(jnp.abs(self.diagonal) < floor, floor - self.diagonal, 0)
        diagonal = self.diagonal + jax.lax.stop_gradient(lift)
        if self.groups is None:
            return Curvature(diagonal)
        kept = jnp.minimum(floor * self.groups.total(self.radial**2 * (1 + 1 / diagonal)), 1)
        kept = jnp.maximum(jax.lax.stop_gradient(kept), 0 if self.kept is None else self.kept)
        return Curvature(diagonal, self.radial, self.groups, kept)

    def plus(self, diagonal: Array) -> Curvature:
        """Nearly the sum with a diagonal matrix, and exactly so if that is even within groups."""
        total = self.diagonal + diagonal
        if self.groups is None:
            return Curvature(total)
        left = diagonal if self.kept is None else diagonal + self.kept * self.diagonal
        return self.replace(diagonal=total, kept=self.groups.total(self.radial**2 * left / total))

    def solve(self, x: Array) -> Array:
        """The inverse of `times`, once floored."""
        if self.groups is None:
            return x / self.diagonal
        flat, gain = self.radial / root(self.diagonal), ratio(1 - self.kept, self.kept)
        return x / self.diagonal + gain * flat * self.groups.total(flat * x)

    @property
    def flat(self) -> Array:
        """The vectors whose outer products, within each group, are taken from D."""
        return root(self.diagonal * (1 if self.kept is None else 1 - self.kept)) * self.radial

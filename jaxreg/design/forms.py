"""One training set's X, weighted, centred and scaled to columns of unit length: call it Z.

Solvers see only this interface. `Gram` holds Z'Z and never touches the rows again. `Rows`
holds the shared X and applies the weights, centres and scales on the fly. `SparseRows` does the
same with a sparse X.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.derivatives import with_derivatives
from jaxreg.base.devices import sum_of_strips
from jaxreg.base.gram import gram_of
from jaxreg.base.numerics import apart, applied, at, dot, eps, inner, ratio, root, take
from jaxreg.base.tree import Record
from jaxreg.design.sparse import Sparse, by_products


class Response(Record):
    """The centred y. With several targets, each field gains a leading axis.

    Attributes:
        cross: Z'y, (p,).
        total: y'y, which is twice the null model's objective.
        y: (n,), unweighted. Only `Rows` needs it.
    """

    cross: Array
    total: Array
    y: Any = None


class Rows(Record):
    """`Z = root_weight * (X - centre) * unit`, never formed whole. The weights sum to 1.

    `residual` and `curvature` are linear in the weights, so a weight of 0 has its derivative.
    `transposed` is a copy of X', and `rough` one in float32 for `screen`, where they are worth it.
    """

    X: Any
    weight: Array
    centre: Array
    unit: Array
    transposed: Any = None
    rough: Any = None

    sparse = False

    @staticmethod
    def of(X: Array | Sparse, weight: Array, centre: Array, unit: Array, **copies: Any) -> Rows:
        """The form that suits X."""
        return (SparseRows if isinstance(X, Sparse) else Rows)(X, weight, centre, unit, **copies)

    @staticmethod
    def about(X: Array | Sparse, weight: Array, centre: Array) -> Rows:
        """The same, in the units of X and of the weights."""
        return Rows.of(X, weight, centre, jnp.ones_like(centre))

    @staticmethod
    def plain(Z: Array) -> Rows:
        """A matrix as it is."""
        return Rows(Z, jnp.ones_like(Z[:, 0]), jnp.zeros_like(Z[0]), jnp.ones_like(Z[0]))

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of Z."""
        return len(self.weight), len(self.unit)

    @property
    def root_weight(self) -> Array:
        """The square roots of the weights."""
        return root(self.weight)

    def dense(self) -> Array:
        """Z itself."""
        return self.root_weight[:, None] * self.unweighted()

    def unweighted(self) -> Array:
        """Z without the weights."""
        return (self.X - self.centre) * self.unit

    def predict(self, b: Array) -> Array:
        """Z b without the weights, for b of shape (..., p)."""
        if not self.sparse and b.size > self.X.size:  # scale the smaller of the two
            return inner(b, self.unweighted())
        b = b * self.unit
        return self._forward(b) - apart(dot(b, self.centre))[..., None]

    def gather(self, r: Array) -> Array:
        """Z'r without the weights, for r of shape (..., n)."""
        return self._centred(self._backward(r), r)

    def screen(self, r: Array) -> tuple[Array, Array]:
        """`gather` of r (B, n) by a product in float32, and a bound (B,) on each row's error."""
        single, size = jnp.finfo(jnp.float32), jnp.abs(r).max(-1, keepdims=True)
        rounded = ratio(r, size).astype(jnp.float32)
        found = self._centred(size * inner(rounded, self.rough), r)
        # Cauchy-Schwarz, in the weights' norm. The second term is for products that underflow.
        slip = jnp.abs(r - size * rounded) + (len(self.weight) + 4) * eps(rounded) / 2 * jnp.abs(r)
        error = root(ratio(slip**2, self.weight).sum(-1)) * (1 + abs(self.centre * self.unit).max())
        underflow = 2 * len(self.weight) * float(single.tiny) * size[:, 0] * self.unit.max()
        return found, error + underflow

    def times(self, b: Array) -> Array:
        """Z b."""
        return self.predict(b) * self.root_weight

    def correlate(self, r: Array) -> Array:
        """Z'r."""
        return self.gather(r * self.root_weight)

    def curvature(self, b: Array, index: Array | None = None) -> Array:
        """Z'Z b. Given `index`, b holds those columns alone."""
        return self.gather(self.weight * (self if index is None else self.take(index)).predict(b))

    def column(self, j: Array) -> Array:
        """Column j of Z'Z."""
        return self.curvature(jnp.ones(1, self.unit.dtype), j[None])

    def residual(
        self, response: Response, b: Array, index: Array | None = None
    ) -> tuple[Array, Array]:
        """Z'r and r'r, where r = y - Z b. Given `index`, b holds those columns alone."""
        r = response.y - (self if index is None else self.take(index)).predict(b)
        return self.gather(self.weight * r), jnp.sum(self.weight * r * r, -1)

    def take(self, index: Array) -> Rows:
        """Some of the columns."""
        centre, unit = take(self.centre, index), take(self.unit, index)
        return type(self)(self._columns(index), self.weight, centre, unit)

    def gram(self, dtype: Any = None) -> Array:
        """Z'Z, in the working precision or a lower one."""

        def total(X: Array, weight: Array) -> Array:
            return gram_of(jnp.asarray(self.replace(X=X, weight=weight).dense(), dtype))

        def formula(rows: Rows) -> Array:
            Z = rows.unweighted()
            return jnp.asarray(dot(Z.T * rows.weight, Z), dtype)

        return with_derivatives(sum_of_strips(total, self.X, self.weight, axis=0), formula, self)

    def squares(self, weights: Array) -> Array:
        """Each column's sum of squares (K, p), with these weights (K, n) in place of its own."""

        def total(X: Array, weights: Array) -> Array:
            return dot(weights.T, ((X - self.centre) * self.unit) ** 2)

        return sum_of_strips(total, self.X, weights.T, axis=0)

    def as_rows(self) -> Rows:
        """Itself."""
        return self

    def _centred(self, product: Array, r: Array) -> Array:
        return (product - apart(r.sum(-1, keepdims=True)) * self.centre) * self.unit

    def _forward(self, b: Array) -> Array:
        return inner(b, self.X)

    def _backward(self, r: Array) -> Array:
        return dot(r, self.X) if self.transposed is None else applied(self.transposed, r)

    def _columns(self, index: Array) -> Array | Sparse:
        return take(self.X, index, 1) if self.transposed is None else take(self.transposed, index).T


class SparseRows(Rows):
    """The same over a `Sparse` X."""

    sparse = True

    def unweighted(self) -> Array:
        """Z without the weights, for decompositions whose factors are as large."""
        return by_products(self.predict, len(self.unit), self.unit.dtype).T

    def gram(self, dtype: Any = None) -> Array:
        """Z'Z."""
        return jnp.asarray(by_products(self.curvature, len(self.unit), self.unit.dtype), dtype)

    def squares(self, weights: Array) -> Array:
        """Each column's sum of squares (K, p), with these weights (K, n) in place of its own."""
        return self.X.powers(weights, self.centre, 2) * self.unit**2

    def _forward(self, b: Array) -> Array:
        return self.X.times(b)

    def _backward(self, r: Array) -> Array:
        return self.X.columns.times(r)

    def _columns(self, index: Array) -> Sparse:
        return self.X.some_columns(index)


class Gram(Record):
    """Z'Z, with a unit diagonal except for zeros at masked columns."""

    matrix: Array

    sparse, rough = False, None

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the smallest Z that has these moments."""
        return len(self.matrix), len(self.matrix)

    def curvature(self, b: Array, index: Array | None = None) -> Array:
        """Z'Z b, for b of shape (..., p). Given `index`, b holds those columns alone."""
        return inner(b, self.matrix) if index is None else dot(b, take(self.matrix, index))

    def column(self, j: Array) -> Array:
        """Column j of Z'Z."""
        return at(self.matrix, j)

    def residual(
        self, response: Response, b: Array, index: Array | None = None
    ) -> tuple[Array, Array]:
        """Z'r and r'r, where r = y - Z b. Given `index`, b holds those columns alone."""
        correlation = response.cross - self.curvature(b, index)
        explained = response.cross + correlation
        explained = explained if index is None else take(explained, index, -1)
        return correlation, jnp.maximum(response.total - apart(b * explained).sum(-1), 0)

    def take(self, index: Array) -> Gram:
        """Some of the columns."""
        return Gram(take(take(self.matrix, index), index, 1))

    def gram(self, dtype: Any = None) -> Array:
        """Z'Z."""
        return jnp.asarray(self.matrix, dtype)


Design = Rows | Gram

"""The design of a loss other than least squares: from one vector b to K linear predictors.

b holds each output's coefficients in turn, each followed by its intercept if there is one.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import dot, eps, inner, take
from jaxreg.base.tree import Record, static
from jaxreg.design.forms import Moments, Rows
from jaxreg.model.losses import Misfit


class Picked(Record):
    """Some entries of b. Row j of `Z` (s, n) is the column that entry j adds to `output[j]`."""

    Z: Array
    output: Array
    count: int = static()

    @property
    def shape(self) -> tuple[int, int]:
        """The sizes of eta and of b."""
        return self.count * self.Z.shape[1], len(self.Z)

    def predict(self, b: Array) -> Array:
        """The linear predictors (..., K, n)."""
        spread = self._own(b[..., None, :])
        return dot(spread.reshape(-1, len(self.Z)), self.Z).reshape(*spread.shape[:-1], -1)

    def gather(self, r: Array) -> Array:
        """The transpose of `predict`."""
        found = self._correlate(r.reshape(-1, r.shape[-1]))
        return self._own(found.reshape(*r.shape[:-1], -1)).sum(-2)

    def take(self, index: Array) -> "Picked":
        """Some of the entries."""
        return Picked(take(self.Z, index), take(self.output, index), self.count)

    def picked(self) -> "Picked":
        """All the entries."""
        return self

    def shrunk(self, by: Array) -> "Picked":
        """With every column divided by a number."""
        return self.replace(Z=self.Z / by)

    def _correlate(self, r: Array) -> Array:
        return inner(r, self.Z)

    def _own(self, x: Array) -> Array:
        if self.count == 1:
            return x
        return jnp.where(self.output == jnp.arange(self.count)[:, None], x, 0)


class Outputs(Record):
    """All entries of b, over the shared X. Every column is multiplied by `gain`."""

    rows: Rows
    gain: Array
    count: int = static()
    intercept: bool = static()

    @property
    def shape(self) -> tuple[int, int]:
        """The sizes of eta and of b."""
        n, p = self.rows.shape
        return self.count * n, self.count * (p + self.intercept)

    def split(self, b: Array) -> tuple[Array, Array]:
        """The coefficients (..., K, p) on `rows`, and the intercepts (..., K)."""
        b, p = self.gain * b.reshape(*b.shape[:-1], self.count, -1), self.rows.shape[1]
        return b[..., :p], b[..., p:].sum(-1)

    def join(self, coef: Array, level: Array) -> Array:
        """Coefficients (..., K, p) and intercepts (..., K) in the order of b."""
        whole = jnp.concatenate([coef, level[..., None]], -1) if self.intercept else coef
        return whole.reshape(*coef.shape[:-2], -1)

    def predict(self, b: Array) -> Array:
        """The linear predictors (..., K, n)."""
        coef, level = self.split(b)
        found = self.rows.predict(coef.reshape(-1, coef.shape[-1]))
        return found.reshape(*level.shape, -1) + level[..., None]

    def gather(self, r: Array) -> Array:
        """The transpose of `predict`."""
        found = self.rows.gather(r.reshape(-1, r.shape[-1]))
        return self.gain * self.join(found.reshape(*r.shape[:-1], -1), r.sum(-1))

    def take(self, index: Array) -> Picked:
        """Some of the entries."""
        p = self.rows.shape[1]
        output, column = jnp.divmod(jnp.minimum(index, self.shape[1] - 1), p + self.intercept)
        some = self.rows.take(column)
        Z = jnp.where(column < p, (some.X - some.centre) * some.unit, 1)
        return Picked(self.gain * Z.T, output, self.count)

    def picked(self) -> Picked:
        """All the entries."""
        return self.take(jnp.arange(self.shape[1]))

    def shrunk(self, by: Array) -> "Outputs":
        """With every column divided by a number."""
        return self.replace(gain=self.gain / by)


def in_float32(design: Outputs | Picked, index: Array) -> "_Within | _BothWays":
    """The entries `index`, in the form that is quickest for many products with blocks (B, s)."""

    def cast(tree: Any) -> Any:
        return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype.kind == "f" else x, tree)

    if isinstance(design, Outputs) and len(index) * design.count > design.shape[1]:
        return _Within(cast(design), index)
    part = cast(design.take(index))
    return _BothWays(part.Z, part.output, part.count, jax.lax.optimization_barrier(part.Z.T))


class _BothWays(Picked):
    """XLA's thin products are slow with a transposed operand, so this keeps a copy of Z'."""

    transposed: Array

    def _correlate(self, r: Array) -> Array:
        return dot(r, self.transposed)


class _Within(Record):
    """The entries `index` of b, with the others at zero, by products with all of X."""

    whole: Outputs
    index: Array

    def predict(self, b: Array) -> Array:
        zeros = jnp.zeros((len(b), self.whole.shape[1]), b.dtype)
        return self.whole.predict(zeros.at[:, self.index].set(b, mode="drop"))

    def gather(self, r: Array) -> Array:
        return take(self.whole.gather(r), self.index, 1)


class Local(Record):
    """The loss's Hessian at `eta` (K, n), in the role of Z'Z for the least-squares solvers.

    `damping` times the row weights is added to the Hessian in eta. A `rough` one only serves as
    a preconditioner, so its `gram` is in float32.
    """

    design: Outputs | Picked
    misfit: Misfit
    eta: Array
    damping: Any = 0.0
    rough: bool = static(default=False)

    residual = Moments.residual

    @property
    def shape(self) -> tuple[int, int]:
        """The sizes of eta and of b."""
        return self.design.shape

    def bend(self, change: Array) -> Array:
        """The Hessian in eta, times changes (..., K, n)."""
        slope = jax.linearize(self.misfit.residual, self.eta)[1]
        found = jax.vmap(slope)(change.reshape(-1, *self.eta.shape)).reshape(change.shape)
        return self.damping * self.misfit.weight * change - found

    def curvature(self, b: Array, index: Array | None = None) -> Array:
        """The Hessian times b (..., P). Given `index`, b holds those entries alone."""
        part = self.design if index is None else self.design.take(index)
        return self.design.gather(self.bend(part.predict(b)))

    def take(self, index: Array) -> "Local":
        """Some of the entries."""
        return self.replace(design=self.design.take(index))

    def diagonal(self) -> Array:
        """A bound on the Hessian's diagonal."""
        part = self.design.picked()
        weights = self.misfit.diagonal(self.eta) + self.damping * self.misfit.weight
        return jnp.sum(part.Z**2 * take(weights, part.output), 1)

    def gram(self) -> Array:
        """The Hessian."""
        part = self.design.picked()
        Z = part.Z.astype(jnp.float32) if self.rough else part.Z
        return self.misfit.gram(self.eta, Z, part.output, self.damping)

    def floor(self, diagonal: Array) -> Array:
        """What must be added to a `gram` with this diagonal to outweigh its rounding errors."""
        size, longest = len(diagonal) + 8, jax.lax.stop_gradient(diagonal).max()
        return (
            4
            * eps(diagonal)
            * (size**0.5 * longest if self.rough else size * jnp.maximum(longest, 1))
        )

    def as_rows(self) -> Rows:
        """A square root of the Hessian, for a b that is longer than eta."""
        size, dtype = self.eta.size, self.eta.dtype
        identity = jnp.eye(size, dtype=dtype)
        hessian = self.bend(identity.reshape(size, *self.eta.shape)).reshape(size, size)
        floor = 16 * eps(hessian) * size * jnp.diag(hessian).max() + eps(hessian) ** 4
        factor = jnp.linalg.cholesky(hessian + jax.lax.stop_gradient(floor) * identity)
        X = self.design.gather(factor.T.reshape(size, *self.eta.shape))
        return Rows(X, jnp.ones(size, dtype), jnp.zeros_like(X[0]), jnp.ones_like(X[0]))

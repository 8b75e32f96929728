"""The design of a loss other than least squares: from one vector b to K linear predictors.

b holds each output's coefficients in turn, each followed by its intercept if there is one.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import applied, dot, eps, take
from jaxreg.base.tree import Record, static
from jaxreg.design.forms import Gram, Rows
from jaxreg.design.sparse import by_products, place
from jaxreg.model.losses import Misfit


class Picked(Record):
    """Some entries of b. Row j of `Z` (s, n) is the column that entry j adds to `output[j]`."""

    Z: Array
    output: Array
    count: int = static()

    sparse = False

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
        return self._own(applied(self.Z, r)).sum(-2)

    def take(self, index: Array) -> Picked:
        """Some of the entries."""
        return Picked(take(self.Z, index), take(self.output, index), self.count)

    def picked(self) -> Picked:
        """All the entries."""
        return self

    def shrunk(self, by: Array) -> Picked:
        """With every column divided by a number."""
        return self.replace(Z=self.Z / by)

    def squares(self, weights: Array) -> Array:
        """Each column's sum of squares, with its output's weights (K, n)."""
        return jnp.sum(self.Z**2 * take(weights, self.output), 1)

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

    @property
    def sparse(self) -> bool:
        """Whether X is."""
        return self.rows.sparse

    @property
    def rough(self) -> Any:
        """X in float32, or None."""
        return self.rows.rough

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
        return self._gathered(r, self.rows.gather(r.reshape(-1, r.shape[-1])))

    def screen(self, r: Array) -> tuple[Array, Array]:
        """As for `Rows`, with r (B, K, n)."""
        found, error = self.rows.screen(r.reshape(-1, r.shape[-1]))
        return self._gathered(r, found), self.gain * error.reshape(len(r), -1).max(1)

    def take(self, index: Array) -> Any:
        """Some of the entries: `Picked`, or `Within` the columns that they use if X is sparse."""
        p = self.rows.shape[1]
        output, column = jnp.divmod(jnp.minimum(index, self.shape[1] - 1), p + self.intercept)
        some = self.rows.take(column)
        if self.sparse:
            fewer, size = self.replace(rows=some), len(index)
            column = jnp.where(column < p, take(place(column, p), column), size)
            output = jnp.where(index < self.shape[1], output, self.count)
            return Within(fewer, output * (size + self.intercept) + column)
        Z = jnp.where(column < p, some.unweighted(), 1)
        return Picked(self.gain * Z.T, output, self.count)

    def picked(self) -> Picked:
        """All the entries."""
        return self.take(jnp.arange(self.shape[1]))

    def shrunk(self, by: Array) -> Outputs:
        """With every column divided by a number."""
        return self.replace(gain=self.gain / by)

    def squares(self, weights: Array) -> Array:
        """Each column's sum of squares, with its output's weights (K, n)."""
        return self.gain**2 * self.join(self.rows.squares(weights), weights.sum(-1))

    def _gathered(self, r: Array, by_column: Array) -> Array:
        return self.gain * self.join(by_column.reshape(*r.shape[:-1], -1), r.sum(-1))


class Within(Record):
    """The entries `index` of b, with the others at zero, by products with all of `whole`."""

    whole: Outputs
    index: Array

    @property
    def shape(self) -> tuple[int, int]:
        """The sizes of eta and of b."""
        return self.whole.shape[0], len(self.index)

    @property
    def sparse(self) -> bool:
        """Whether X is."""
        return self.whole.sparse

    @property
    def count(self) -> int:
        """The number of outputs."""
        return self.whole.count

    def predict(self, b: Array) -> Array:
        """The linear predictors (..., K, n)."""
        own = place(self.index, self.whole.shape[1])
        return self.whole.predict(jnp.where(own < 0, 0, take(b, own, -1)))

    def gather(self, r: Array) -> Array:
        """The transpose of `predict`."""
        return take(self.whole.gather(r), self.index, -1)

    def take(self, index: Array) -> Within:
        """Some of the entries."""
        outside = self.whole.shape[1]
        return self.whole.take(jnp.where(index < len(self.index), take(self.index, index), outside))

    def shrunk(self, by: Array) -> Within:
        """With every column divided by a number."""
        return self.replace(whole=self.whole.shrunk(by))

    def squares(self, weights: Array) -> Array:
        """Each column's sum of squares, with its output's weights (K, n)."""
        return take(self.whole.squares(weights), self.index)


class Local(Record):
    """The loss's Hessian at `eta` (K, n), in the role of Z'Z for the least-squares solvers.

    `damping` times the row weights is added to the Hessian in eta.
    """

    design: Any
    misfit: Misfit
    eta: Array
    damping: Any = 0.0

    residual = Gram.residual

    @property
    def shape(self) -> tuple[int, int]:
        """The sizes of eta and of b."""
        return self.design.shape

    @property
    def sparse(self) -> bool:
        """Whether X is."""
        return self.design.sparse

    def bend(self, change: Array) -> Array:
        """The Hessian in eta, times changes (..., K, n)."""
        slope = jax.linearize(self.misfit.residual, self.eta)[1]
        found = jax.vmap(slope)(change.reshape(-1, *self.eta.shape)).reshape(change.shape)
        return self.damping * self.misfit.weight * change - found

    def curvature(self, b: Array, index: Array | None = None) -> Array:
        """The Hessian times b (..., P). Given `index`, b holds those entries alone."""
        part = self.design if index is None else self.design.take(index)
        return self.design.gather(self.bend(part.predict(b)))

    def take(self, index: Array) -> Local:
        """Some of the entries."""
        return self.replace(design=self.design.take(index))

    def diagonal(self) -> Array:
        """A bound on the Hessian's diagonal."""
        weights = self.misfit.diagonal(self.eta) + self.damping * self.misfit.weight
        return self.design.squares(weights)

    def gram(self, dtype: Any = None) -> Array:
        """The Hessian, in the working precision or a lower one."""
        if self.sparse:
            return by_products(self.curvature, self.shape[1], self.eta.dtype)
        part = self.design.picked()
        return self.misfit.gram(self.eta, jnp.asarray(part.Z, dtype), part.output, self.damping)

    def as_rows(self) -> Rows:
        """A square root of the Hessian, for a b that is longer than eta."""
        size, dtype = self.eta.size, self.eta.dtype
        identity = jnp.eye(size, dtype=dtype)
        hessian = self.bend(identity.reshape(size, *self.eta.shape)).reshape(size, size)
        floor = 16 * eps(hessian) * size * jnp.diag(hessian).max() + eps(hessian) ** 4
        floor += 8 * eps(hessian) * jnp.abs(self.misfit.diagonal(self.eta)).ravel()  # it may cancel
        factor = jnp.linalg.cholesky(hessian + jax.lax.stop_gradient(floor) * identity)
        return Rows.plain(self.design.gather(factor.T.reshape(size, *self.eta.shape)))

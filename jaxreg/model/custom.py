"""A user's own loss or penalty, in the form that solvers use."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.function import Function
from jaxreg.base.tree import Record, static
from jaxreg.model.losses import Family, Misfit, RowSum


class CustomLoss(Family):
    """A loss known only as a function of one row's y and eta."""

    of_row: Function
    name, likelihood, dual = "custom", False, 0

    def on(self, y: Array, weight: Array) -> Misfit:
        """The loss on these rows."""
        return _Guarded(self, y, weight)

    def value(self, y: Array, eta: Array) -> Array:
        """The loss. Its least value is not known."""
        return jnp.vectorize(self.of_row)(y, eta)

    def residual(self, y: Array, eta: Array) -> Array:
        """Minus its slope."""
        return -jax.grad(lambda eta: self.value(y, eta).sum())(eta)


class _Guarded(RowSum):
    """Rows of weight 0 may overflow without harm."""

    def deviance(self, eta: Array) -> Array:
        return super().deviance(self._harmless(eta))

    def residual(self, eta: Array) -> Array:
        return super().residual(self._harmless(eta))

    def _harmless(self, eta: Array) -> Array:
        return jnp.where((self.weight > 0) | jnp.isfinite(self.family.value(self.y, eta)), eta, 0)


class CustomPenalty(Record):
    """A penalty known only by its proximal map, which may couple the columns.

    It applies to each of the `outputs` in turn, and leaves their `intercept` alone.
    """

    whole_prox: Function
    outputs: int = static(default=1)
    intercept: bool = static(default=False)

    def given(self, y_sd: Array) -> CustomPenalty:
        """The penalty for a response with this standard deviation."""
        return self

    def spread(self, outputs: int, intercept: bool) -> CustomPenalty:
        """The penalty on the coefficients of several outputs, side by side."""
        return self.replace(outputs=outputs, intercept=intercept)

    def prox(self, v: Array, step: Array, level: Array) -> Array:
        """The proximal map of one vector. Every column must have the same step."""
        v, level = v.reshape(self.outputs, -1), level.reshape(self.outputs, -1)
        p = v.shape[1] - self.intercept
        c = jax.vmap(self.whole_prox, (0, None, 0))(v[:, :p], jnp.mean(step), level[:, :p])
        return jnp.concatenate([c, v[:, p:]], 1).ravel()

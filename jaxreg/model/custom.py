"""A user's own loss or penalty, in the form that solvers use."""

import jax.numpy as jnp
from jax import Array

from jaxreg.base.function import Function
from jaxreg.base.tree import Record


class Loss(Record):
    """Each row's loss, as a function of its y and its linear predictor eta."""

    of_row: Function

    def __call__(self, y: Array, eta: Array) -> Array:
        """The losses, in the shape that y and eta broadcast to."""
        return jnp.vectorize(self.of_row)(y, eta)


class CustomPenalty(Record):
    """A penalty known only by its proximal map, which may couple the columns."""

    whole_prox: Function

    def given(self, y_sd: Array) -> "CustomPenalty":
        """The penalty for a response with this standard deviation."""
        return self

    def prox(self, v: Array, step: Array, level: Array) -> Array:
        """The proximal map of one vector (p,). Every column must have the same step."""
        return self.whole_prox(v, jnp.mean(step), level)

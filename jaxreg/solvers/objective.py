"""A user's smooth function plus a penalty, posed as a composite problem."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.function import Function
from jaxreg.base.numerics import eps
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.solvers import composite
from jaxreg.solvers.problem import Limits


class Objective(Record):
    """`smooth(x) + penalty(x, lam * factor)`, to be minimised from `start`."""

    smooth: Function
    penalty: Function
    penalty_prox: Function
    factor: Array
    start: Array

    longest_step = jnp.inf

    def value(self, x: Array, lam: Array) -> Array:
        """The objective."""
        return self.smooth(x) + self.penalty(x, self._level(lam))

    def descent(self, x: Array) -> Array:
        """Minus the gradient of the smooth part. NaN outside its domain, which shortens a step."""
        value, gradient = jax.value_and_grad(self.smooth)(x)
        return jnp.where(jnp.isfinite(value), -gradient, jnp.nan)

    def prox(self, v: Array, step: Array, lam: Array) -> Array:
        """The proximal map. An infinite factor holds an entry at zero."""
        kept = self.factor != jnp.inf
        return jnp.where(kept, self.penalty_prox(jnp.where(kept, v, 0), step, self._level(lam)), 0)

    def size(self, x: Array) -> Array:
        """The gradient at x, and the change in it since 0 that the curvature at x suggests.

        A trace of the start stands in for x where the answer is 0.
        """
        here, change = jax.jvp(self.descent, (x,), (x + eps(x) ** 0.5 * self.start,))
        return jnp.abs(here).max() + jnp.abs(change).max()

    def _level(self, lam: Array) -> Array:
        return lam * jnp.where(self.factor == jnp.inf, 1, self.factor)


@partial(jit, static_argnames="solver")
def solve(
    objective: Objective, lam: Array, limits: Limits, solver: str
) -> tuple[Array, Array, Array, Array]:
    """The minimiser, the minimum, the gap and the iterations."""
    found = composite.solve(solver, objective, objective.start, lam[None], limits)
    valid = (lam >= 0) & jnp.all(objective.factor >= 0)
    gap = jnp.where(valid, found.gap[0], jnp.nan)
    return found.x[0], objective.value(found.x[0], lam), gap, found.n_iter[0]

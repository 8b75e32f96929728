"""The loss near some points b (B, P): exact at them, and in float32 for changes from them."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import dot, take
from jaxreg.base.tree import Record
from jaxreg.design.forms import Moments
from jaxreg.design.outputs import Local, in_float32
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Problem


class Nearby(Record):
    """For least squares on second moments."""

    b: Array
    correlation: Array

    def hessian(self, problem: Any, share: Array) -> tuple[Any, Array | float]:
        """A rough one at the points' mean with these shares (B,), and its typical diagonal."""
        return Moments(problem.design.gram().astype(jnp.float32)), 1.0

    def change(self, problem: Any, index: Array) -> Callable[[Array], Array]:
        """From steps in the entries `index` to the change in their correlations."""
        gram = problem.design.take(index).gram().astype(jnp.float32)
        return lambda step: -dot(step.astype(jnp.float32), gram)

    def correlate(self, problem: Problem, index: Array) -> Callable[[Array], Array]:
        """The correlations as a function of the entries `index`."""
        start = jnp.where(index < problem.width, take(self.b, index, 1), 0)
        first, change = take(self.correlation, index, 1), self.change(problem, index)
        return lambda b: first + change(b - start)


class _ByPredictor(Nearby):
    """For any other loss."""

    eta: Array

    def hessian(self, problem: Any, share: Array) -> tuple[Any, Array | float]:
        eta = jnp.sum(share[:, None, None] * self.eta, 0)
        return Local(problem.design, problem.misfit, eta, rough=True), problem.steepness(eta)

    def change(self, problem: Any, index: Array) -> Callable[[Array], Array]:
        design, misfit = in_float32(problem.design, index), problem.misfit
        r = misfit.residual(self.eta)

        def changed(step: Array) -> Array:
            eta = self.eta + design.predict(step.astype(jnp.float32))
            return design.gather((misfit.residual(eta) - r).astype(jnp.float32))

        return changed


def nearby(problem: Problem, b: Array) -> Nearby:
    """The problem's loss near b."""
    if not isinstance(problem, Nonlinear):
        return Nearby(b, problem.residual(b)[0])
    eta = problem.eta(b)
    return _ByPredictor(b, problem.design.gather(problem.misfit.residual(eta)), eta)

"""Regression with a user's own penalty, posed as a composite problem."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import root
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.solvers import composite
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Limits, Problem, Solution


class Regression(Record):
    """A problem in x, which is the coefficients times `metric`."""

    problem: Problem

    @property
    def metric(self) -> Array:
        """A penalty that may couple columns needs one step size in its own coordinates."""
        scale = self.problem.columns.scale
        return scale / jax.lax.stop_gradient(scale.min())

    @property
    def longest_step(self) -> float:
        """The Gaussian loss has a curvature of 1 along a single column."""
        return 1.0 if self.problem.affine else jnp.inf

    def descent(self, x: Array) -> Array:
        """Minus the gradient of the loss."""
        return self.problem.residual(x / self.metric)[0] / self.metric

    def prox(self, v: Array, step: Array, lam: Array) -> Array:
        """The proximal map of the penalty and the bounds."""
        metric = self.metric
        return self.problem.term.prox(v / metric, step / metric**2, lam) * metric

    def size(self, x: Array) -> Array:
        """The length of y, which bounds every correlation."""
        return root(self.problem.response.total) / self.metric


@partial(jit, static_argnames="solver")
def solve(
    solver: str, problem: Problem, lams: Array, limits: Limits, init: Array | None
) -> Solution:
    """The differentiable answers at falling lams, from the coefficients `init` if given."""
    regression = Regression(problem)
    metric = regression.metric
    if init is None:
        init = problem.rest if isinstance(problem, Nonlinear) else 0 * metric
    found = composite.solve(solver, regression, init * metric, lams, limits)
    coef, unknown = found.x / metric, jnp.full_like(lams, jnp.nan)
    return Solution(coef, problem.residual(coef)[1], found.gap, found.n_iter, unknown)

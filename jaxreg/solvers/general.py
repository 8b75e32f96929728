"""Regression with a user's own loss or penalty, posed as a composite problem."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import dot, eps, root
from jaxreg.base.tree import Record, static
from jaxreg.design.forms import Rows
from jaxreg.model.custom import CustomPenalty, Loss
from jaxreg.model.groups import Norms
from jaxreg.solvers import composite
from jaxreg.solvers.problem import Limits, Problem, Solution


class Regression(Record):
    """A problem in x: the coefficients times `metric`, and then the intercept.

    Attributes:
        loss: None for the Gaussian loss, which needs no y or offset and has a known intercept.
        pinned: hold the penalized coefficients at zero.
    """

    problem: Problem
    loss: Loss | None
    y: Any
    offset: Any
    intercept: bool = static()
    pinned: bool = static(default=False)

    @property
    def metric(self) -> Array:
        """A penalty that may couple columns needs one step size in its own coordinates."""
        scale = self.problem.columns.scale
        if not isinstance(self.problem.penalty, CustomPenalty | Norms):
            return jnp.ones_like(scale)
        return scale / jax.lax.stop_gradient(scale.min())

    @property
    def longest_step(self) -> float:
        """The Gaussian loss has a curvature of 1 along a single column."""
        return 1.0 if self.loss is None else jnp.inf

    @property
    def rows(self) -> Rows:
        """The design. A loss other than the Gaussian cannot use second moments."""
        assert isinstance(self.problem.design, Rows)
        return self.problem.design

    def descent(self, x: Array) -> Array:
        """Minus the gradient of the loss."""
        if self.loss is None:
            return jnp.append(self.problem.residual(x[:-1] / self.metric)[0] / self.metric, -x[-1])
        pull = self.rows.weight * self.residual(x)
        return jnp.append(self.rows.gather(pull) / self.metric, pull.sum() * self.intercept)

    def prox(self, v: Array, step: Array, lam: Array) -> Array:
        """The proximal map of the penalty and the bounds."""
        term, metric = self.problem.term, self.metric
        b = term.prox(v[:-1] / metric, step / metric**2, lam)
        if self.pinned:
            b = term.clip(jnp.where(term.columns.factor > 0, 0, b))
        return jnp.append(b * metric, v[-1] * self.intercept)

    def size(self, x: Array) -> Array:
        """The length of y, or else of the residual, which bounds every correlation."""
        if self.loss is None:
            length = root(self.problem.response.total)
        else:
            now, first = (root(dot(self.rows.weight, self.residual(z) ** 2)) for z in (x, 0 * x))
            length = now + eps(x) ** 0.4 * first
        return length / jnp.append(self.metric, 1)

    def residual(self, x: Array) -> Array:
        """Minus each row's slope of the loss. Rows of weight 0 may overflow without harm."""
        slope = jax.grad(lambda eta: self._losses(eta).sum())(self._eta(x))
        return -jnp.where((self.rows.weight > 0) | jnp.isfinite(slope), slope, 0)

    def deviance(self, x: Array) -> Array:
        """Twice the weighted mean loss."""
        if self.loss is None:
            return self.problem.residual(x[:-1] / self.metric)[1]
        return 2 * dot(self.rows.weight, self._losses(self._eta(x)))

    def _eta(self, x: Array) -> Array:
        return self.rows.predict(x[:-1] / self.metric) + x[-1] + self.offset

    def _losses(self, eta: Array) -> Array:
        assert self.loss is not None
        harmless = (self.rows.weight > 0) | jnp.isfinite(self.loss(self.y, eta))
        return self.loss(self.y, jnp.where(harmless, eta, 0))


@partial(jax.jit, static_argnames="solver")
def solve(
    solver: str, regression: Regression, lams: Array, limits: Limits, init: Array | None
) -> Solution:
    """The differentiable answers at falling lams, from the coefficients `init` if given."""
    metric = regression.metric
    start = jnp.append(0 * metric if init is None else init * metric, 0)
    found = composite.solve(solver, regression, start, lams, limits)
    coef, deviance = found.x[:, :-1] / metric, jax.vmap(regression.deviance)(found.x)
    level = None if regression.loss is None else found.x[:, -1]
    return Solution(coef, deviance, found.gap, found.n_iter, jnp.full_like(lams, jnp.nan), level)


@jax.jit
def linearized(regression: Regression, limits: Limits) -> Problem:
    """The least-squares problem with the same gradient at the fit of the free columns alone."""
    regression = jax.lax.stop_gradient(regression.replace(pinned=True))
    zeros = jnp.zeros(regression.problem.width + 1, limits.tol.dtype)
    r = regression.residual(composite.solve("auto", regression, zeros, zeros[:1], limits).x[0])
    problem, cross = regression.problem, regression.rows.gather(regression.rows.weight * r)
    return problem.replace(response=problem.response.replace(cross=cross, y=r))

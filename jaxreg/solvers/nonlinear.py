"""The problem for any loss but plain least squares. It offers solvers what `Problem` does."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, ratio
from jaxreg.base.tree import static
from jaxreg.design.outputs import Local
from jaxreg.model.losses import Family, Misfit
from jaxreg.model.term import CurvedTerm
from jaxreg.solvers.problem import Limits, Problem

_SHORT_STEP = 2.0**-8


class Nonlinear(Problem):
    """Minimise `misfit(design.predict(b) + offset) + term(b, lam)`.

    The columns are scaled so that the loss has a curvature near 1 along each at the null model, and
    `response` holds that model's correlations and deviance. Every threshold that suits least
    squares then suits this too.

    Attributes:
        offset: (K, n).
        rest: the null model, whose coefficients are zero but for the intercepts.
        null_curvature: its curvature along a column of unit length.
        guessed: `rest` and `response` are only near the null model.
    """

    design: Any
    family: Family
    misfit: Misfit
    offset: Array
    rest: Array
    null_curvature: Array
    guessed: bool = static()

    digits = 0.78  # a quick method that stalls can come close, and must not pass for exact

    @property
    def has_dual(self) -> bool:
        """Whether both the loss and the penalty have one."""
        return bool(self.family.dual) and self.penalty.convex

    def eta(self, b: Array, index: Array | None = None) -> Array:
        """The linear predictors (..., K, n). Given `index`, b holds those entries alone."""
        return (self.design if index is None else self.design.take(index)).predict(b) + self.offset

    def residual(self, b: Array, index: Array | None = None) -> tuple[Array, Array]:
        """Minus the gradient of the loss, and the deviance."""
        eta = self.eta(b, index)
        return self.design.gather(self.misfit.residual(eta)), self.misfit.deviance(eta)

    def hessian(self, b: Array) -> Local:
        """The loss's second derivative at one vector b."""
        return Local(self.design, self.misfit, self.eta(b))

    def steepness(self, eta: Array) -> Array:
        """The curvature along a typical column, at one eta."""
        return jnp.abs(self.misfit.diagonal(eta)).sum() / len(eta) / self.null_curvature

    def descent(self, b: Array, correlation: Array, lam: Array) -> Array:
        """For a concave penalty the step is short, since a long one may not lower this loss."""
        term = self.term
        if isinstance(term, CurvedTerm) and not term.penalty.convex:
            return term.descent(b, correlation, lam, _SHORT_STEP)
        return term.descent(b, correlation, lam)

    def active(self, b: Array, lam: Array) -> Array:
        """The support, less one of each set of entries that can all move together at no cost."""
        support, count = self.term.support(b, lam), self.design.count
        if not self.family.relative:
            return support
        free = (support & (lam * self.columns.factor == 0)).reshape(*support.shape[:-1], count, -1)
        spare = free.all(-2, keepdims=True) & (jnp.arange(count) == count - 1)[:, None]
        return support & ~spare.reshape(support.shape)

    def goal(self, b: Array, lam: Array, limits: Limits) -> Array:
        """How small each entry's descent must be, for the accuracy asked and for the gap."""
        term, size, null = self.term, self.size(b)[..., None], self.response.total
        costs = 2 * term.value(b, lam).sum(-1, keepdims=True) + null * (self.family.dual == 1)
        slope = lam * self.columns.factor * self.columns.scale
        # On collinear data b is large, and so is `size`. The penalty's slope is a firmer yardstick.
        most = jnp.where(limits.accuracy > 0, 1e-4, min(eps(b) ** 0.45, 1e-4))
        for_gap = slope * jnp.minimum(0.3 * limits.tol * ratio(null, costs, 1), most)
        for_gap = jnp.where(term.kinked(lam), for_gap, jnp.inf)
        asked = jnp.maximum(limits.accuracy, eps(b) ** 0.82) * size
        return jnp.maximum(jnp.minimum(asked, for_gap), self.noise(b)[..., None])

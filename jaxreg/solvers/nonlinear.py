"""The problem for any loss but plain least squares. It offers solvers what `Problem` does."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import known
from jaxreg.base.numerics import apart, eps, root
from jaxreg.base.tree import static
from jaxreg.design.guide import Part
from jaxreg.design.outputs import Local
from jaxreg.model.losses import Family, Misfit
from jaxreg.model.term import CurvedTerm
from jaxreg.solvers.problem import Problem, Visit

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
        echo: a bound, up to 1, on how much of eta's rounding reaches a correlation.
    """

    design: Any
    family: Family
    misfit: Misfit
    offset: Array
    rest: Array
    null_curvature: Array
    guessed: bool = static()
    echo: Any = None

    affine = False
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

    def change_from(self, known: Visit) -> Callable[[Part, Array], Array]:
        """How some columns' correlations change with a step in them, in float32."""
        before = self.misfit.residual(known.eta)

        def change(part: Part, step: Array) -> Array:
            eta = known.eta + part.design.predict(step.astype(jnp.float32))
            return part.design.gather((self.misfit.residual(eta) - before).astype(jnp.float32))

        return change

    @property
    def rough_gap(self) -> bool:
        """Whether the gap is only of first order in the correlations."""
        return self.family.dual == 1

    def size(self, b: Array) -> Array:
        """A bound on the terms that are summed in a correlation at b."""
        return super().size(b if self.echo is None else self.echo * b)

    def entries(self, columns: Any) -> Any:
        """The most entries of b that a model with so many columns of X can use."""
        return (known(columns) + self.design.intercept).clip(max=self.width) * self.design.count

    def near(self, b: Array) -> Self:
        """With thresholds for the surroundings of one vector b, where the loss may be very flat."""
        return self.as_steep_as(self.steepness_at(b))

    def as_steep_as(self, steepness: Array) -> Self:
        """The same, for points at which the loss has this curvature."""
        return self.replace(echo=jnp.clip(root(steepness), eps(steepness) ** 0.25, 1))

    def diagonal(self, b: Array) -> Array:
        """The Hessian's diagonal at one vector b, kept away from 0."""
        local = self.hessian(b)
        return local.diagonal() + self.steepness(local.eta) / 100

    def hessian(self, b: Array) -> Local:
        """The loss's second derivative at one vector b."""
        return Local(self.design, self.misfit, self.eta(b))

    def steepness_at(self, b: Array) -> Array:
        """The curvature along a typical column, at one vector b."""
        return self.steepness(self.eta(b))

    def steepness(self, eta: Array) -> Array:
        """The same at each eta (..., K, n)."""
        return apart(jnp.abs(self.misfit.diagonal(eta))).sum(-1).mean(-1) / self.null_curvature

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

"""What a solver is given, and what it gives back."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import apart, eps, ratio, root, take
from jaxreg.base.tree import Record
from jaxreg.design.forms import Design, Gram, Response
from jaxreg.design.guide import Part
from jaxreg.model.curved import Curved
from jaxreg.model.term import Columns, CurvedTerm, Term


class Visit(Record):
    """Points b (B, P), their correlations, and their linear predictors if the loss needs them.

    `steepness` (B, 1) is the loss's curvature along a typical column.
    """

    b: Array
    correlation: Array
    steepness: Array
    eta: Any = None


class Problem(Record):
    """Minimise `|y - Z b|^2 / 2 + term(b, lam)`, for one training set and one target.

    The penalty is `BuiltIn` everywhere but in `general`.
    """

    design: Design
    response: Response
    penalty: Any
    columns: Columns

    affine = True  # the correlations are so in b
    digits = 0.65  # the share of the working digits to which an exact answer must be optimal

    @property
    def term(self) -> Term:
        """The penalty, its factors and the bounds."""
        kind = CurvedTerm if isinstance(self.penalty, Curved) else Term
        return kind(self.penalty.given(root(self.response.total)), self.columns)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.design.shape[1]

    def residual(self, b: Array, index: Array | None = None) -> tuple[Array, Array]:
        """The correlations Z'r and the sum of squares r'r, where r = y - Z b."""
        return self.design.residual(self.response, b, index)

    def change_from(self, known: Visit) -> Callable[[Part, Array], Array]:
        """How some columns' correlations change with a step in them, in float32."""
        return lambda part, step: -part.hessian.curvature(step)

    @property
    def has_dual(self) -> bool:
        """Whether there is a duality gap to report."""
        return self.penalty.convex

    @property
    def rough_gap(self) -> bool:
        """Whether the gap is only of first order in the correlations."""
        return False

    def diagonal(self, b: Array) -> Array:
        """The Hessian's diagonal at one vector b."""
        return jnp.ones_like(b)

    def steepness_at(self, b: Array) -> Array:
        """The curvature along a typical column, at one vector b."""
        return jnp.ones((), b.dtype)

    def as_steep_as(self, steepness: Array) -> Self:
        """With thresholds for points at which the loss has this curvature."""
        return self

    def hessian(self, b: Array) -> Any:
        """The loss's second derivative at one vector b, as a design."""
        return self.design

    def descent(self, b: Array, correlation: Array, lam: Array) -> Array:
        """How each column would move on its own. All are zero only at an optimum."""
        return self.term.descent(b, correlation, lam)

    def active(self, b: Array, lam: Array) -> Array:
        """The coefficients that follow a small change in the problem."""
        return self.term.support(b, lam)

    def size(self, b: Array) -> Array:
        """A bound on the terms that are summed in a correlation at b."""
        return root(self.response.total) + apart(jnp.abs(b)).sum(-1)

    def noise(self, b: Array) -> Array:
        """The rounding error of a correlation at b."""
        return 4 * eps(b) * self.size(b)

    def tidied(self, b: Array, lam: Array) -> Array:
        """Answers (B, p) within their bounds, and with zeros for what only rounding let in."""
        dust = (jnp.abs(b) <= self.noise(b)[:, None]) & self.term.kinked(lam)
        return self.term.clip(jnp.where(dust, 0, b))

    def goal(self, b: Array, lam: Array, limits: Limits) -> Array:
        """How small each entry's descent must be, for the accuracy asked and for the gap."""
        term, size, null = self.term, self.size(b)[..., None], self.response.total
        costs = 2 * term.value(b, lam).sum(-1, keepdims=True) + null * self.rough_gap
        slope = lam * self.columns.factor * self.columns.scale
        for_gap = 0.3 * limits.tol * slope * ratio(null, costs, 1)
        # With an L2 weight, a column adds at most its squared descent over that weight to the gap.
        l2 = 0.0 if isinstance(term, CurvedTerm) else term.levels(lam)[1]
        smooth = jnp.where(l2 > 0, root(0.3 * limits.tol * null * l2 / b.shape[-1]), jnp.inf)
        for_gap = jnp.where(l2 > 1e-12, jnp.maximum(for_gap, smooth), for_gap)
        # On collinear data b is large, and so is `size`. The penalty's slope is a firmer yardstick.
        most = slope * jnp.where(limits.accuracy > 0, 1e-4, min(eps(b) ** 0.55, 1e-4))
        for_gap = jnp.where(term.kinked(lam), jnp.minimum(for_gap, most), smooth)
        asked = jnp.maximum(limits.accuracy, eps(b) ** 0.82) * size
        return jnp.maximum(jnp.minimum(asked, for_gap), self.noise(b)[..., None])

    def entries(self, columns: Any) -> Any:
        """The most entries of b that a model with so many columns of X can use."""
        return columns

    def take(self, index: Array, as_moments: bool) -> Self:
        """The problem in some of the columns, with the others at zero."""
        design = self.design.take(index)
        response = self.response.replace(cross=take(self.response.cross, index))
        if as_moments:
            design = Gram(design.gram())
        penalty, columns = self.penalty.take(index), self.columns.take(index)
        return self.replace(design=design, response=response, penalty=penalty, columns=columns)


class Point(Record):
    """The solution `coef` (p,) at `lam`, from which a solver goes on to smaller lambdas.

    `earlier` is a solution at a larger lambda, which shows where the path is heading.
    """

    coef: Array
    lam: Array
    earlier: Point | None = None

    def history(self) -> tuple[Point, Point]:
        """The earlier point, or this one if there is none, and this one."""
        alone = self.replace(earlier=None)
        return self.earlier or alone, alone


class Limits(Record):
    """When to stop: the gap to reach, steps per lambda, and the most nonzero coefficients.

    `accuracy` lets the optimality conditions fall short of rounding error by this relative amount.
    """

    tol: Array
    max_iter: Array
    max_features: Array | None
    accuracy: Any = 0.0

    def crowded(self, coef: Array) -> Array:
        """For each row of coef (L, p), whether it has too many nonzeros."""
        if self.max_features is None:
            return jnp.zeros(len(coef), bool)
        return jnp.sum(coef != 0, 1, dtype=jnp.int32) > self.max_features


class Solution(Record):
    """Certified answers along falling lambdas: `coef` is (L, p), and the rest (L,).

    With K outputs fitted together, `coef` is (L, K, p) and `level` (L, K), once unpacked.

    Attributes:
        rss: r'r, which is the weighted mean squared residual, or else the deviance.
        df: without a Gaussian intercept. NaN where it was not computed.
        level: the linear predictor where Z is 0. None for the Gaussian loss: it is y's centre.
    """

    coef: Array
    rss: Array
    gap: Array
    n_iter: Array
    df: Array
    level: Array | None = None


# The answers at a block of lambdas, their steps, and their certificate if the method needed it too.
Method = Callable[[Problem, Point, Array, Limits], tuple[Array, Array, *tuple[Any, ...]]]

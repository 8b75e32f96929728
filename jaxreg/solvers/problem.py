"""What a solver is given, and what it gives back."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, root, take
from jaxreg.base.tree import Record
from jaxreg.design.forms import Design, Moments, Response
from jaxreg.model.curved import Curved
from jaxreg.model.term import Columns, CurvedTerm, Term


class Problem(Record):
    """Minimise `|y - Z b|^2 / 2 + term(b, lam)`, for one training set and one target.

    The penalty is `BuiltIn` everywhere but in `general`.
    """

    design: Design
    response: Response
    penalty: Any
    columns: Columns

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

    def size(self, b: Array) -> Array:
        """A bound on the terms that are summed in a correlation at b."""
        return root(self.response.total) + jnp.abs(b).sum(-1)

    def noise(self, b: Array) -> Array:
        """The rounding error of a correlation at b."""
        return 4 * eps(b) * self.size(b)

    def take(self, index: Array, as_moments: bool) -> "Problem":
        """The problem in some of the columns, with the others at zero."""
        design = self.design.take(index)
        response = self.response.replace(cross=take(self.response.cross, index))
        if as_moments:
            design = Moments(design.gram())
        return Problem(design, response, self.penalty.take(index), self.columns.take(index))


class Point(Record):
    """The solution `coef` (p,) at `lam`, from which a solver goes on to smaller lambdas."""

    coef: Array
    lam: Array


class Limits(Record):
    """When to stop: the gap to reach, steps per lambda, and the most nonzero coefficients."""

    tol: Array
    max_iter: Array
    max_features: Array | None

    def crowded(self, coef: Array) -> Array:
        """For each row of coef (L, p), whether it has too many nonzeros."""
        if self.max_features is None:
            return jnp.zeros(len(coef), bool)
        return jnp.sum(coef != 0, 1, dtype=jnp.int32) > self.max_features


class Solution(Record):
    """Certified answers along falling lambdas: `coef` is (L, p), and the rest (L,).

    Attributes:
        rss: r'r, which is the weighted mean squared residual.
        df: without the intercept. NaN where it was not computed.
        level: the linear predictor where Z is 0. None for the Gaussian loss: it is y's centre.
    """

    coef: Array
    rss: Array
    gap: Array
    n_iter: Array
    df: Array
    level: Array | None = None

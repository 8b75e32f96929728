"""The one derivative rule. It asks what a solution satisfies, and not how it was found.

A solution x is a fixed point of a gradient step followed by a proximal step. With M and J for
their Jacobians, both symmetric, a change c in that map moves x by `(I - J M)^-1 c`. That is
`c + S M c`, where `S = (J^-1 - M)^-1` on the support and 0 off it: one symmetric solve.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import in_lanes, when
from jaxreg.base.derivatives import tangent, with_rule
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.model.term import CurvedTerm
from jaxreg.solvers import ridge
from jaxreg.solvers.problem import Problem


class Optimality(Protocol):
    """A pytree of all that a block of solutions x (L, p) depends on."""

    def forward(self, x: Array) -> Array:
        """The gradient step."""
        ...

    def backward(self, v: Array, x: Array) -> Array:
        """The proximal step, for v near `forward(x)`."""
        ...

    def solve(self, x: Array, c: Array) -> Array:
        """S c."""
        ...


def differentiable(conditions: Optimality, x: Array, converged: Array) -> Array:
    """x, with the derivatives that the conditions imply. A row that did not converge has NaN."""
    return with_rule(x, _rule, (conditions, converged))


def jacobians(
    conditions: Optimality, x: Array
) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """M and J, as functions."""
    v, M = jax.linearize(conditions.forward, x)
    return M, jax.linearize(lambda v: conditions.backward(v, x), v)[1]


def _rule(x: Array, args: tuple[Optimality, Array], dots: Any) -> Array:
    conditions, converged = args
    M, J = jacobians(conditions, x)

    def change(moved: Any) -> Array:
        # A row that did not converge depends on everything, so that its NaN reaches everything.
        leaves = [jnp.sum(leaf, dtype=x.dtype) for leaf in jax.tree.leaves(moved)]
        return jnp.where(converged[:, None], moved.backward(moved.forward(x), x), sum(leaves))

    def S(c: Array) -> Array:
        return in_lanes(lambda args: args[0].solve(*args[1:]), (conditions, x, c))

    def if_converged(c: Array, solved: Array) -> Array:
        # A row that nothing depends on must not spoil the gradient of the others.
        return jnp.where((converged | ~c.any(1))[:, None], solved, jnp.nan)

    return jax.lax.custom_linear_solve(
        lambda d: d - J(M(d)),
        tangent(change, conditions, dots[0]),
        solve=lambda _, c: jnp.where(converged[:, None], c + S(M(c)), jnp.nan),
        transpose_solve=lambda _, c: if_converged(c, c + M(S(c))),
    )


class Stationary(Record):
    """The conditions for regression with a built-in penalty, where S is a direct solve.

    The support, `active` (L, p), is given, so that rounding cannot change it. A curved penalty is
    smooth there, so it joins the gradient step.
    """

    problem: Problem
    lams: Array
    spectrum: ridge.Spectrum | None
    active: Array

    def forward(self, x: Array) -> Array:
        """The gradient step."""
        term, v = self.problem.term, x + self.problem.residual(x)[0]
        return v - term.slope(x, self.lams[:, None]) if isinstance(term, CurvedTerm) else v

    def backward(self, v: Array, x: Array) -> Array:
        """The proximal step, on the face where x lies."""
        term, lam = self.problem.term, self.lams[:, None]
        l1, l2 = (0.0, 0.0) if isinstance(term, CurvedTerm) else term.levels(lam)
        lower, upper = term.bounds
        unbounded = v - jnp.clip(v, -l1, l1)
        held = jnp.where((x <= lower) & (unbounded < x * (1 + l2)), lower, jax.lax.stop_gradient(x))
        held = jnp.where((x >= upper) & (unbounded > x * (1 + l2)), upper, held)
        return jnp.where(self.active, (v - l1 * jnp.sign(x)) / (1 + l2), held)

    def solve(self, x: Array, c: Array) -> Array:
        """`(the loss's and the penalty's curvature)^-1 c` on the support."""
        problem, term = self.problem, self.problem.term
        if self.spectrum is not None:
            return ridge.solve(problem.design, self.spectrum, self.lams * term.penalty.mix()[1], c)

        def one(row: tuple[Array, Array, Array, Array]) -> Array:
            b, lam, active, rhs = row
            bend, rhs = term.curvature(b, lam), jnp.where(active, rhs, 0)
            solve = partial(support.solve, problem.hessian(b), active, bend, exact=True)
            return when(rhs.any(), solve, rhs)

        return jax.lax.map(one, (x, self.lams, self.active, c))

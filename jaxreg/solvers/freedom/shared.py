"""The degrees of freedom of K least-squares targets that share a support.

Their Hessian is K copies of one matrix, `G + D`, less a rank-one term for each group, along which
its norm is flat. So Woodbury's identity needs only systems in the columns of X, which are K times
smaller than that in all the coefficients.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import dot, eps, take
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.model.curvature import Curvature
from jaxreg.solvers.nonlinear import Nonlinear


@jit
def traces(problem: Nonlinear, lams: Array, coef: Array) -> Array:
    """NaN where the targets' supports differ, or where this way would lose too many digits."""
    return jax.lax.map(lambda row: _trace(problem, *row), (coef, lams))


def _trace(problem: Nonlinear, b: Array, lam: Array) -> Array:
    outputs, (n, p) = problem.design, problem.design.rows.shape
    active, bend = problem.active(b, lam), problem.term.curvature(b, lam)
    groups, on = bend.groups, active.reshape(outputs.count, -1)[:, :p]
    assert groups is not None
    columns = jax.lax.top_k(on[0].astype(jnp.float32), min(p, 2 * n))[1]
    diagonal = take(bend.diagonal, columns) / outputs.gain**2
    flat = bend.flat.reshape(outputs.count, -1) / outputs.gain

    def trace(part: support.Factorized) -> Array:
        index, identity = take(columns, part.index), jnp.eye(len(part.index), dtype=b.dtype)
        own, along = groups.take(index), take(flat, index, 1) * part.used
        leads, overlap = own.ids == jnp.arange(len(index)), dot(along.T, along)

        def between_groups(matrix: Array) -> Array:
            """A group's row and column are at its leading entry."""
            return jnp.where(leads & leads[:, None], own.total(own.total(matrix * overlap).T), 0)

        inverse = part.solve(identity)
        shrunk = inverse * part.added.diagonal
        factor = jnp.linalg.cholesky(identity - between_groups(inverse))
        freed = between_groups(inverse - dot(shrunk, inverse))
        found = outputs.count * jnp.trace(identity * part.used - shrunk)
        found += jnp.trace(jax.scipy.linalg.cho_solve((factor, True), freed))
        pivot = jnp.minimum(jnp.diag(factor), jnp.diag(part.factor)).min()
        return jnp.where(pivot**2 > eps(b) ** 0.5, found, jnp.nan)

    rows, used = outputs.rows.take(columns), take(on[0], columns)
    found = support.factorized(rows, used, Curvature(diagonal), trace, spacing=2.5)
    alike = jnp.all(on == on[0]) & (used.sum() == on[0].sum())
    return jnp.where(alike, found + outputs.count * outputs.intercept, jnp.nan)

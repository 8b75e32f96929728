"""A quick method for least squares with any convex penalty: ADMM, with a lane for each lambda.

A lane holds a vector u, which a proximal map splits into coefficients b and a subgradient
`rho (u - b)`. At the optimum, that is the correlation, and each step closes their difference
through `(Z'Z + rho)^-1`. One eigendecomposition serves every rho, so a step is two matrix products
for all lanes. They only carry changes, and can be in float32. The method may give up, so a surer
one must follow it.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import apart, dot, inner, ratio, root, symmetric
from jaxreg.base.tree import Record
from jaxreg.design.forms import Design, Rows
from jaxreg.solvers.problem import Limits, Point, Problem

LANES = 25
_ROUND, _MOST = 10, 600  # steps between exact correlations, and before giving up
_RELAXATION = 1.6


class _Root(Record):
    """Orthogonal rows (r, p) with the squared lengths `values`, for which `rows' rows = Z'Z`."""

    rows: Array
    values: Array

    def shrink(self, x: Array, rho: Array) -> Array:
        """`(Z'Z + rho)^-1 Z'Z x`, for x (B, p) and rho (B, 1)."""
        along = inner(apart(x.astype(jnp.float32)), self.rows)
        return dot(along / (self.values + rho.astype(jnp.float32)), self.rows)


class _Lanes(Record):
    """Each field has a row for each lambda. `correlation` is that at b."""

    u: Array
    b: Array
    rho: Array
    correlation: Array
    unsolved: Array
    count: Array


def admm(problem: Problem, start: Point, lams: Array, limits: Limits) -> tuple[Array, Array]:
    """The coefficients at falling lams, a multiple of `LANES`, and the steps for each."""
    gram, budget = _root(problem.design), jnp.minimum(limits.max_iter, _MOST)

    def advance(before: _Lanes, lam: Array) -> tuple[_Lanes, tuple[Array, Array]]:
        """All lanes set out from the last one before them, unless that failed."""
        first = jax.tree.map(lambda x: jnp.broadcast_to(x[-1], x.shape), before)
        found = jax.lax.while_loop(
            lambda now: now.unsolved.any() & (now.count.max() < budget) & ~before.unsolved.any(),
            lambda now: _round(problem, gram, lam, limits, now),
            first.replace(unsolved=jnp.ones(LANES, bool), count=0 * first.count),
        )
        return found, (found.b, found.count)

    b, correlation = start.coef, problem.residual(start.coef)[0]
    one = _Lanes(
        b + correlation, b, jnp.ones(1, b.dtype), correlation, jnp.array(False), jnp.int32(0)
    )
    lanes = jax.tree.map(lambda x: jnp.broadcast_to(x, (LANES, *jnp.shape(x))), one)
    coef, n_iter = jax.lax.scan(advance, lanes, lams.reshape(-1, LANES, 1))[1]
    return coef.reshape(len(lams), -1), n_iter.ravel()


def _root(design: Design) -> _Root:
    if isinstance(design, Rows) and design.shape[0] < design.shape[1]:
        Z = design.dense().astype(jnp.float32)
        values, vectors = jnp.linalg.eigh(symmetric(Z, Z), symmetrize_input=False)
        return _Root(dot(vectors.T, Z), jnp.maximum(values, 0))
    values, vectors = jnp.linalg.eigh(design.gram().astype(jnp.float32), symmetrize_input=False)
    return _Root((vectors * root(values)).T, jnp.maximum(values, 0))


def _round(problem: Problem, gram: _Root, lam: Array, limits: Limits, now: _Lanes) -> _Lanes:
    """Some steps, and then a rho at which b and the subgradient would have moved more alike."""
    term, rho = problem.term, now.rho

    def step(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        u, b = state[:2]
        short = now.correlation / rho - (u - b)
        moved = apart(u + _RELAXATION * (short - gram.shrink(short + (b - now.b), rho)))
        return moved, term.prox(moved, 1 / rho, lam), u, b

    u, b, last_u, last_b = jax.lax.fori_loop(0, _ROUND, step, (now.u, now.b) * 2)
    correlation = problem.residual(b)[0]
    far = jnp.abs(term.descent(b, correlation, lam)) > problem.goal(b, lam, limits)
    primal, dual = (jnp.sum(x**2, 1) for x in (b - last_b, u - b - (last_u - last_b)))
    factor = jnp.clip(ratio(dual, primal, jnp.inf) ** 0.2, 1 / 3, 3)
    new = jnp.where(far.any(1), factor, 1)[:, None] * rho
    new = jnp.clip(new, 1e-5 * jnp.maximum(gram.values[-1], 1), 1e3)  # float32 resolves no less
    count = now.count + jnp.where(now.unsolved, _ROUND, 0).astype(jnp.int32)
    return _Lanes(b + (u - b) * (rho / new), b, new, correlation, far.any(1), count)

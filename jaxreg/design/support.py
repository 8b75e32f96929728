"""Linear algebra on a support: the columns of Z that a boolean mask picks.

The support's size is only known at run time, so its columns are gathered into the smallest of a
few fixed sizes. A support with more columns than Z has rows is solved in the n x n kernel form.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxreg.base.control import by_size
from jaxreg.base.numerics import at, dot, eps, inner, put, take
from jaxreg.base.tree import Record
from jaxreg.design.forms import Design, Moments, Rows
from jaxreg.model.curvature import Curvature

SPACING, SELDOM = 1.5, 30.0


class _Factorized(Record):
    """The columns `index`, of which those that are `used` make up the support.

    Attributes:
        bend, added: the curvature there, as given and with its floor.
        factor: the Cholesky factor of `gram + added`, or of `I + Z added^-1 Z'` for these `rows`.
    """

    index: Array
    used: Array
    bend: Curvature
    added: Curvature
    factor: Array
    gram: Any
    rows: Rows | None


def solve(
    design: Design,
    mask: Array,
    bend: Curvature,
    rhs: Array,
    exact: bool = False,
    spacing: float = SPACING,
) -> Array:
    """Solve `(Z'Z + bend) x = rhs` on the support, with x = 0 elsewhere. NaN if it is indefinite.

    The bend is raised to a floor at the level of rounding, so dependent columns share their
    part instead of breaking the factorization. Solving again for the residual removes the bias.
    `exact` does so here, and gives 0 to a column that depends on earlier ones. `spacing` is the
    ratio between the fixed sizes: a solve that is seldom needed compiles sooner with fewer.
    """

    def on_support(part: _Factorized) -> Array:
        kept, own, factor = part.used, part.bend, part.factor
        if part.rows is None and exact:
            kept &= ~(jnp.diag(factor) ** 2 <= 100 * (_floor(factor) - jnp.abs(own.diagonal)))
            factor += jnp.diag(~kept / eps(factor))

        def once(r: Array) -> Array:
            r = jnp.where(kept, r, 0)
            if part.rows is None:
                return jnp.where(kept, _cho_solve(factor, r), 0)
            dual = _cho_solve(factor, part.rows.times(part.added.solve(r)))
            return jnp.where(kept, part.added.solve(r - part.rows.correlate(dual)), 0)

        def refine(_: Array, x: Array) -> Array:
            return x + once(r - (part.rows or Moments(part.gram)).curvature(x) - own.times(x))

        r = take(rhs, part.index)
        x = jax.lax.fori_loop(0, 2, refine, once(r)) if exact else once(r)
        return jnp.zeros_like(rhs).at[part.index].set(x, mode="drop")

    return _factorize(
        design, mask, bend, on_support, _lone_cholesky if exact else _cholesky, spacing
    )


def hat_trace(design: Design, mask: Array, bend: Curvature) -> Array:
    """The trace of `Z (Z'Z + bend)^-1 Z'` on the support: its rank if the bend is 0."""

    def on_support(part: _Factorized) -> Array:
        identity = jnp.eye(len(part.factor), dtype=part.factor.dtype)
        half = solve_triangular(part.factor, identity, lower=True)
        return jnp.sum(1 - jnp.sum(half * (half if part.rows else part.added.times(half)), 0))

    return _factorize(design, mask, bend, on_support, _cholesky, SPACING)


def least_squares(gram: Array, cross: Array) -> tuple[Array, Array]:
    """The sum of squares that all columns together explain, and their rank."""
    floor = _floor(gram)
    factor = _cholesky(gram + floor * jnp.eye(len(gram), dtype=gram.dtype))
    explained = jnp.sum(solve_triangular(factor, cross.T, lower=True) ** 2, 0)
    return explained, jnp.sum(jnp.diag(factor) ** 2 > 100 * floor)


def _factorize(
    design: Design,
    mask: Array,
    bend: Curvature,
    use: Callable[[_Factorized], Array],
    cholesky: Callable[[Array], Array],
    spacing: float,
) -> Array:
    n, p = design.shape
    most = p if p <= 2 * n else n
    sizes = [most]
    while sizes[0] > 128:
        sizes.insert(0, max(int(sizes[0] / spacing), 64))
    if most < p:
        sizes += [4 * n, p] if 8 * n < p and spacing == SPACING else [p]

    def run(size: int) -> Array:
        index, used, part, own = jnp.arange(p), mask, design, bend
        if size < p:
            place = jnp.where(mask, jnp.cumsum(mask) - 1, size)
            index = jnp.full(size, p).at[place].set(jnp.arange(p), mode="drop")
            used, part, own = index < p, design.take(index), bend.take(index)
        own = own.within(used)
        if size <= most:
            gram = part.gram()
            added = own.floored(_floor(gram))
            factor = cholesky(jnp.where(used[:, None] & used, gram, 0) + added.matrix())
            return use(_Factorized(index, used, own, added, factor, gram, None))
        assert isinstance(part, Rows)
        Z, added = jnp.where(used, part.dense(), 0), own.floored(eps(own.diagonal) ** 0.6)
        factor = cholesky(inner(added.solve(Z), Z) + jnp.eye(n, dtype=Z.dtype))
        return use(_Factorized(index, used, own, added, factor, None, part))

    return by_size(mask.sum(), sizes, run)


def _floor(gram: Array) -> float:
    return 4 * eps(gram) * (len(gram) + 8)


def _cholesky(matrix: Array) -> Array:
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)  # LAPACK is column-major


def _lone_cholesky(matrix: Array) -> Array:
    """The same, for one factorization amid other work.

    From 128 columns up, OpenBLAS wakes threads that then spin against XLA's for a tenth of a
    second. On a CPU, a plain loop costs far less than that for a few hundred columns.
    """
    if not 128 <= len(matrix) <= 512 or jax.default_backend() != "cpu":
        return _cholesky(matrix)

    def next_row(j: Array, upper: Array) -> Array:
        row = at(matrix, j) - dot(at(upper, j, 1), upper)
        return put(upper, j, jnp.where(jnp.arange(len(row)) >= j, row / jnp.sqrt(at(row, j)), 0))

    return jax.lax.fori_loop(0, len(matrix), next_row, jnp.zeros_like(matrix)).T


def _cho_solve(factor: Array, rhs: Array) -> Array:
    return jax.scipy.linalg.cho_solve((factor, True), rhs)

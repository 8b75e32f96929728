"""Linear algebra on a support: the columns of Z that a boolean mask picks.

The support's size is only known at run time, so its columns are gathered into the smallest of a
few fixed sizes. A support with more columns than Z has rows is solved in the n x n kernel form.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from jaxreg.base.control import by_size
from jaxreg.base.numerics import at, dot, eps, inner, put, take
from jaxreg.design.forms import Design, Rows

T = TypeVar("T")

SPACING, SELDOM = 1.5, 30.0


def solve(
    design: Design,
    mask: Array,
    ridge: Array,
    rhs: Array,
    exact: bool = False,
    spacing: float = SPACING,
) -> Array:
    """Solve `(Z'Z + diag(ridge)) x = rhs` on the support, with x = 0 elsewhere.

    The ridge is raised to a floor at the level of rounding, so dependent columns share their
    part instead of breaking the factorization. Solving again for the residual removes the bias.
    `exact` does so here, and gives 0 to a column that depends on earlier ones. `spacing` is the
    ratio between the fixed sizes: a solve that is seldom needed compiles sooner with fewer.
    """

    def refined(once: Callable[[Array], Array], times: Callable[[Array], Array], r: Array) -> Array:
        x = once(r)
        return jax.lax.fori_loop(0, 2, lambda _, x: x + once(r - times(x)), x) if exact else x

    def primal(index: Array, gram: Array, factor: Array, diagonal: Array) -> Array:
        kept, l2 = take(mask, index) & (index < len(mask)), take(ridge, index)
        if exact:
            kept &= jnp.diag(factor) ** 2 > 100 * (_floor(gram) - l2)
            factor += jnp.diag(~kept / eps(factor))
        x = refined(
            lambda r: jnp.where(kept, _cho_solve(factor, jnp.where(kept, r, 0)), 0),
            lambda x: dot(gram, x) + l2 * x,
            take(rhs, index),
        )
        return jnp.zeros_like(rhs).at[index].set(x, mode="drop")

    def kernel(rows: Rows, factor: Array, weight: Array) -> Array:
        return refined(
            lambda r: weight * (r - rows.correlate(_cho_solve(factor, rows.times(weight * r)))),
            lambda x: rows.curvature(x) + ridge * x,
            rhs,
        )

    cholesky = _lone_cholesky if exact else _cholesky
    return _factorized(design, mask, ridge, primal, kernel, cholesky, spacing)


def hat_trace(design: Design, mask: Array, ridge: Array) -> Array:
    """The trace of `Z (Z'Z + diag(ridge))^-1 Z'` on the support: its rank if the ridge is 0."""

    def inverse(factor: Array) -> Array:
        return solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)

    def primal(index: Array, gram: Array, factor: Array, diagonal: Array) -> Array:
        return jnp.sum(1 - diagonal * jnp.sum(inverse(factor) ** 2, 0))

    def kernel(rows: Rows, factor: Array, weight: Array) -> Array:
        return len(factor) - jnp.sum(inverse(factor) ** 2)

    return _factorized(design, mask, ridge, primal, kernel, _cholesky, SPACING)


def least_squares(gram: Array, cross: Array) -> tuple[Array, Array]:
    """The sum of squares that all columns together explain, and their rank."""
    floor = _floor(gram)
    factor = _cholesky(gram, jnp.full(len(gram), floor, gram.dtype))
    explained = jnp.sum(solve_triangular(factor, cross.T, lower=True) ** 2, 0)
    return explained, jnp.sum(jnp.diag(factor) ** 2 > 100 * floor)


def _factorized(
    design: Design,
    mask: Array,
    ridge: Array,
    primal: Callable[[Array, Array, Array, Array], T],
    kernel: Callable[[Rows, Array, Array], T],
    cholesky: Callable[[Array, Array], Array],
    spacing: float,
) -> T:
    n, p = design.shape
    most = p if p <= 2 * n else n
    sizes = [most]
    while sizes[0] > 128:
        sizes.insert(0, max(int(sizes[0] / spacing), 64))

    def run(size: int) -> T:
        if size > most:
            assert isinstance(design, Rows)
            weight = jnp.where(mask, 1 / _at_least(ridge, eps(ridge) ** 0.6), 0)
            Z = design.dense()
            factor = cholesky(inner(Z * weight, Z), jnp.ones(n, Z.dtype))
            return kernel(design, factor, weight)
        if size == p:
            index, used, gram = jnp.arange(p), mask, design.gram()
        else:
            place = jnp.where(mask, jnp.cumsum(mask) - 1, size)
            index = jnp.full(size, p).at[place].set(jnp.arange(p), mode="drop")
            used, gram = index < p, design.take(index).gram()
        diagonal = jnp.where(used, _at_least(take(ridge, index), _floor(gram)), 1)
        factor = cholesky(jnp.where(used[:, None] & used, gram, 0), diagonal)
        return primal(index, gram, factor, diagonal)

    return by_size(mask.sum(), sizes if most == p else [*sizes, p], run)


def _at_least(x: Array, floor: float) -> Array:
    """The floor only guards against rounding, so it does not stop x's derivative."""
    return x + jax.lax.stop_gradient(jnp.maximum(floor - x, 0))


def _floor(gram: Array) -> float:
    return 4 * eps(gram) * (len(gram) + 8)


def _cholesky(gram: Array, diagonal: Array) -> Array:
    matrix = gram + jnp.eye(len(gram), dtype=gram.dtype) * diagonal
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)  # LAPACK is column-major


def _lone_cholesky(gram: Array, diagonal: Array) -> Array:
    """The same, for one factorization amid other work.

    From 128 columns up, OpenBLAS wakes threads that then spin against XLA's for a tenth of a
    second. On a CPU, a plain loop costs far less than that for a few hundred columns.
    """
    if not 128 <= len(gram) <= 512 or jax.default_backend() != "cpu":
        return _cholesky(gram, diagonal)
    matrix = gram + jnp.diag(diagonal)

    def next_row(j: Array, upper: Array) -> Array:
        row = at(matrix, j) - dot(at(upper, j, 1), upper)
        return put(upper, j, jnp.where(jnp.arange(len(row)) >= j, row / jnp.sqrt(at(row, j)), 0))

    return jax.lax.fori_loop(0, len(gram), next_row, jnp.zeros_like(gram)).T


def _cho_solve(factor: Array, rhs: Array) -> Array:
    return jax.scipy.linalg.cho_solve((factor, True), rhs)

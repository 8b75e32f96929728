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
from jaxreg.base.numerics import eps, inner, take
from jaxreg.design.forms import Design, Rows

T = TypeVar("T")


def solve(design: Design, mask: Array, ridge: Array, rhs: Array, exact: bool = False) -> Array:
    """Solve `(Z'Z + diag(ridge)) x = rhs` on the support, with x = 0 elsewhere.

    The ridge is raised to a floor at the level of rounding, so dependent columns share their
    part instead of breaking the factorization. Solving again for the residual removes the bias.
    `exact` does so here, and gives 0 to a column that depends on earlier ones.
    """

    def primal(index: Array, factor: Array, diagonal: Array) -> Array:
        if exact:
            dependent = jnp.diag(factor) ** 2 < 100 * _floor(factor) - 100 * take(ridge, index)
            factor += jnp.diag(dependent / eps(factor))

        def once(r: Array) -> Array:
            x = _cho_solve(factor, take(jnp.where(mask, r, 0), index) * (index < len(mask)))
            x = jnp.where(dependent, 0, x) if exact else x
            return jnp.zeros_like(r).at[index].set(x, mode="drop")

        return refined(once)

    def kernel(rows: Rows, factor: Array, weight: Array) -> Array:
        return refined(
            lambda r: weight * (r - rows.correlate(_cho_solve(factor, rows.times(weight * r))))
        )

    def refined(once: Callable[[Array], Array]) -> Array:
        def improve(_: Array, x: Array) -> Array:
            return x + once(rhs - design.curvature(x) - ridge * x)

        return jax.lax.fori_loop(0, 3, improve, jnp.zeros_like(rhs)) if exact else once(rhs)

    return _factorized(design, mask, ridge, primal, kernel)


def hat_trace(design: Design, mask: Array, ridge: Array) -> Array:
    """The trace of `Z (Z'Z + diag(ridge))^-1 Z'` on the support: its rank if the ridge is 0."""

    def inverse(factor: Array) -> Array:
        return solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)

    def primal(index: Array, factor: Array, diagonal: Array) -> Array:
        return jnp.sum(1 - diagonal * jnp.sum(inverse(factor) ** 2, 0))

    def kernel(rows: Rows, factor: Array, weight: Array) -> Array:
        return len(factor) - jnp.sum(inverse(factor) ** 2)

    return _factorized(design, mask, ridge, primal, kernel)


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
    primal: Callable[[Array, Array, Array], T],
    kernel: Callable[[Rows, Array, Array], T],
) -> T:
    n, p = design.shape
    most = p if p <= 2 * n else n
    sizes = [most]
    while sizes[0] > 128:
        sizes.insert(0, sizes[0] * 2 // 3)

    def run(size: int) -> T:
        if size > most:
            assert isinstance(design, Rows)
            weight = jnp.where(mask, 1 / _at_least(ridge, eps(ridge) ** 0.6), 0)
            Z = design.dense()
            factor = _cholesky(inner(Z * weight, Z), jnp.ones(n, Z.dtype))
            return kernel(design, factor, weight)
        if size == p:
            index, used, gram = jnp.arange(p), mask, design.gram()
        else:
            place = jnp.where(mask, jnp.cumsum(mask) - 1, size)
            index = jnp.full(size, p).at[place].set(jnp.arange(p), mode="drop")
            used, gram = index < p, design.take(index).gram()
        diagonal = jnp.where(used, _at_least(take(ridge, index), _floor(gram)), 1)
        factor = _cholesky(jnp.where(used[:, None] & used, gram, 0), diagonal)
        return primal(index, factor, diagonal)

    return by_size(mask.sum(), sizes if most == p else [*sizes, p], run)


def _at_least(x: Array, floor: float) -> Array:
    """The floor only guards against rounding, so it does not stop x's derivative."""
    return x + jax.lax.stop_gradient(jnp.maximum(floor - x, 0))


def _floor(gram: Array) -> float:
    return 4 * eps(gram) * (len(gram) + 8)


def _cholesky(gram: Array, diagonal: Array) -> Array:
    matrix = gram + jnp.eye(len(gram), dtype=gram.dtype) * diagonal
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)  # LAPACK is column-major


def _cho_solve(factor: Array, rhs: Array) -> Array:
    return jax.scipy.linalg.cho_solve((factor, True), rhs)

"""Arithmetic that keeps its precision on every device and its derivatives finite."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LANES = 8


def dot(a: Array, b: Array) -> Array:
    """`a @ b` at full precision. Accelerators round float32 products unless asked not to."""
    return _unfused(jnp.matmul(a, b, precision=_full(a, b)))


def inner(a: Array, b: Array) -> Array:
    """`a @ b.T` at full precision, without a transposed copy of b."""
    count = math.prod(a.shape[:-1])
    if b.ndim == 2 and a.size > 0 and (count == 1 or (count <= 4 * LANES and b.size >= 2**14)):
        return applied(b, a)
    return _unfused(jnp.tensordot(a, b, (-1, -1), precision=_full(a, b)))


def applied(matrix: Array, vectors: Array) -> Array:
    """`inner(vectors, matrix)`, with the vectors as the columns of a product's right side.

    A CPU repacks that side, and in float64 is only quick on whole `LANES` of it. Where the vectors
    are few, this takes as little as a third of the time.
    """
    rows, shape = vectors.reshape(-1, matrix.shape[1]), (*vectors.shape[:-1], len(matrix))
    if len(rows) == 1:
        return dot(matrix, rows[0]).reshape(shape)
    if len(matrix) == 1:
        return dot(rows, matrix[0]).reshape(shape)
    spare = -len(rows) % LANES if jnp.result_type(matrix, rows) == np.float64 else 0
    columns = apart(jnp.pad(rows.T, ((0, 0), (0, spare))))
    return apart(dot(matrix, columns))[:, : len(rows)].T.reshape(shape)


def combined(a: Array, rows: Array) -> Array:
    """`a @ rows`. A few short rows are added up in one pass, which a CPU does sooner."""
    if len(rows) > 16 or rows.shape[1] > 128:
        return dot(a, rows)
    return functools.reduce(jnp.add, (a[..., i, None] * row for i, row in enumerate(rows)))


def weighted_sum(weights: Array, stack: Array) -> Array:
    """The sum over the first axis of the stack, with these weights."""
    return dot(weights, stack.reshape(len(weights), -1)).reshape(stack.shape[1:])


def symmetric(a: Array, b: Array, axis: int = 1) -> Array:
    """The product of two matrices over this axis of each, where it is known to be symmetric.

    If it is large, the blocks above the diagonal are mirrored and not computed. They start at
    multiples of a CPU's tiles, which is a seventh quicker.
    """
    size = a.shape[1 - axis]
    count = 3 if size * a.dtype.itemsize >= 1536 and size * a.size >= 2**27 else 1
    cuts = [16 * round(i * size / count / 16) for i in range(1, count)]
    left, right = (jnp.split(x, cuts, 1 - axis) for x in (a, b))

    @functools.cache
    def block(i: int, j: int) -> Array:
        if j > i:
            return block(j, i).T
        return _unfused(jnp.tensordot(left[i], right[j], (axis, axis), precision=_full(a, b)))

    return jnp.block([[block(i, j) for j in range(count)] for i in range(count)])


def _full(a: Array, b: Array) -> jax.lax.Precision:
    """No device rounds float64, and asking would slow a CPU's products with vectors threefold."""
    double = jnp.result_type(a, b) == np.float64
    return jax.lax.Precision.DEFAULT if double else jax.lax.Precision.HIGHEST


def apart(x: Array) -> Array:
    """x, computed by itself. On a CPU, a sum slows down whatever XLA fuses it with."""
    return jax.lax.optimization_barrier(x)


def _unfused(product: Array) -> Array:
    """On a CPU, a large matrix product takes several times as long if XLA fuses it with its use."""
    large = product.ndim > 1 and product.size > 2**12
    return apart(product) if large else product


def eps(x: Any) -> float:
    """The relative rounding error of x's dtype."""
    return float(jnp.finfo(x.dtype).eps)


def ratio(top: Any, bottom: Any, otherwise: Any = 0.0) -> Array:
    """`top / bottom` where bottom is positive."""
    return jnp.where(bottom > 0, top / jnp.where(bottom > 0, bottom, 1), otherwise)


def root(x: Array) -> Array:
    """The square root, with derivative 0 at 0."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)


def triangular(matrix: np.ndarray) -> Any:
    """The R of a QR decomposition on the host, for each matrix in a stack."""
    return np.linalg.qr(matrix, "r")


def at(x: Array, index: Array | int, axis: int = 0) -> Array:
    """`x[index]` along an axis, for an index known to be in range: one slice and no checks."""
    return jax.lax.dynamic_index_in_dim(x, index, axis, False, allow_negative_indices=False)


def put(x: Array, index: Array | int, value: Array, axis: int = 0) -> Array:
    """The update that mirrors `at`."""
    return jax.lax.dynamic_update_index_in_dim(x, value, index, axis, allow_negative_indices=False)


def take(x: Array, indices: Array | np.ndarray, axis: int = 0) -> Array:
    """A gather that clamps its indices."""
    return jnp.take(x, indices, axis, mode="clip")

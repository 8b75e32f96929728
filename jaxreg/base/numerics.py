"""Arithmetic that keeps its precision on every device and its derivatives finite."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def dot(a: Array, b: Array) -> Array:
    """`a @ b` at full precision. Accelerators round float32 products unless asked not to."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(a: Array, b: Array) -> Array:
    """`a @ b.T` at full precision, without a transposed copy."""
    return jnp.tensordot(a, b, (-1, -1), precision=jax.lax.Precision.HIGHEST)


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


def take(x: Array, indices: Array, axis: int = 0) -> Array:
    """A gather that clamps its indices."""
    return jnp.take(x, indices, axis, mode="clip")

"""A symmetric product whose weights depend on the classes of the two rows that meet."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import apart, at, inner, take


def gram_by_tiles(
    Z: Array, classes: Array, height: int, weight: Callable[[Array, Array], Array]
) -> Array:
    """Entry (j, k) is `sum(Z[j] * Z[k] * weight(classes[j], classes[k]))`.

    Each run of one class is cut into tiles of `height` rows, so it is only quick on long runs.
    Where a tile goes on into the next run, that run's own tiles write over it.
    """
    size, rows = len(Z), jnp.arange(len(Z), dtype=jnp.int32)
    run = jax.lax.cummax(jnp.where(classes != jnp.roll(classes, 1), rows, 0))
    opens = (rows - run) % height == 0
    starts = jnp.flatnonzero(opens, size=size).astype(jnp.int32)

    def tile(i: Array) -> tuple[Array, Array, Array]:
        start = at(starts, i)
        return start, at(classes, start), take(Z, start + rows[:height])

    def strip(i: Array, gram: Array) -> Array:
        row, own, left = tile(i)

        def block(j: Array, gram: Array) -> Array:
            column, other, right = tile(j)
            found = inner(left, right * apart(weight(own, other).astype(Z.dtype)))
            gram = jax.lax.dynamic_update_slice(gram, found.T, (column, row))
            return jax.lax.dynamic_update_slice(gram, found, (row, column))

        return jax.lax.fori_loop(0, i + 1, block, gram)

    gram = jnp.zeros((size + height, size + height), Z.dtype)
    return jax.lax.fori_loop(0, opens.sum(dtype=jnp.int32), strip, gram)[:size, :size]

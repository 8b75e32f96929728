"""Z'Z, by a loop where that ends before a CPU's matrix product has woken its threads."""

from collections.abc import Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.devices import for_cpu, is_spread
from jaxreg.base.numerics import combined, symmetric

_DEPTH = 6  # rows of Z in a step, which stay in registers


def gram_of(Z: Array) -> Array:
    """Z'Z, without derivatives."""
    (n, p), Z = Z.shape, jax.lax.stop_gradient(Z)
    small = p <= 128 and n * p**2 <= 2**22 and Z.dtype == np.float64
    return _by_loop(Z) if small and for_cpu() and not is_spread(Z) else symmetric(Z, Z, 0)


@jax.custom_batching.custom_vmap
def _by_loop(Z: Array) -> Array:
    """It sums strips that end at the diagonal."""
    n, p = Z.shape
    cuts = list(pairwise([0, *range(16, p - 8, 24), p]))

    def add(strips: list[Array], rows: Array) -> tuple[list[Array], None]:
        more = (combined(rows[:, top:end].T, rows[:, :end]) for top, end in cuts)
        return list(map(jnp.add, strips, more, strict=True)), None

    zeros = [jnp.zeros((end - top, end), Z.dtype) for top, end in cuts]
    steps = jnp.pad(Z, ((0, -n % _DEPTH), (0, 0))).reshape(-1, _DEPTH, p)
    strips, _ = jax.lax.scan(add, zeros, steps)
    lower = jnp.concatenate([jnp.pad(x, ((0, 0), (0, p - x.shape[1]))) for x in strips])
    return jnp.where(np.tri(p, dtype=bool), lower, lower.T)


@_by_loop.def_vmap
def _(size: int, batched: Sequence[bool], lanes: Array) -> tuple[Array, bool]:
    return jax.vmap(lambda Z: symmetric(Z, Z, 0))(lanes), True

"""The moments of one X under many vectors of weights, as in a bootstrap under `vmap`.

The products of pairs of columns are the same in every lane, so one large matrix product sums them
for all. Centring then comes last, which is only safe where it cancels little.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import in_lanes, largest_of_lanes
from jaxreg.base.numerics import apart, dot, ratio, take
from jaxreg.base.settings import usual_settings
from jaxreg.design.sparse import Sparse

Moments = tuple[Array, Array]
"""The weighted column means, and the centred sums of products, or only those of squares."""


def reweighted(of_one: Callable[..., Moments], X: Any, weight: Array, full: bool) -> Moments:
    """`of_one(X, weight)`, without derivatives."""

    def alone(X: Any, weight: Array) -> Moments:
        return in_lanes(lambda rows: of_one(*rows), (X, weight))

    def together(rows: tuple[Array, Array]) -> Moments:
        X, weights = rows
        total, (pairs, place) = apart(weights.sum(1))[:, None], _pairs(X, full)
        mean, sums = ratio(dot(weights, X), total), dot(weights, pairs)
        squares = take(sums, np.diag(place), 1) if full else sums

        def shared() -> Moments:
            if not full:
                return mean, squares - mean**2 * total
            return mean, take(sums, place, 1) - mean[:, :, None] * mean[:, None] * total[:, None]

        cancels = largest_of_lanes(~jnp.all(mean**2 * total <= 15 / 16 * squares))
        return jax.lax.cond(cancels, lambda: jax.vmap(alone, (None, 0))(X, weights), shared)

    if isinstance(X, Sparse):
        return alone(X, weight)
    call = jax.custom_batching.custom_vmap(alone)

    @call.def_vmap
    @usual_settings()
    def _(size: int, batched: Sequence[bool], X: Array, weight: Array) -> tuple[Moments, Any]:
        n, p = X.shape[-2:]
        pays = size >= 64 and n * p**2 <= max(2**25, 2 * size * p**2) if full else size >= 4
        if pays and not batched[0]:
            return in_lanes(together, (X, weight)), (True, True)
        axes = tuple(0 if moving else None for moving in batched)
        return jax.vmap(alone, axes)(X, weight), (True, True)

    return call(*jax.lax.stop_gradient((X, weight)))


def _pairs(X: Array, full: bool) -> tuple[Array, Any]:
    """The squares of the columns, or the product of each pair, once, and the places (p, p)."""
    if not full:
        return X**2, None
    p = X.shape[1]
    left, right = np.tril_indices(p)
    place = np.zeros((p, p), np.int32)
    place[left, right] = place[right, left] = np.arange(len(left))
    return take(X, left, 1) * take(X, right, 1), place

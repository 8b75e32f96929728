"""Weighted means and centred second moments, which merge across blocks of rows."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.derivatives import with_derivatives
from jaxreg.base.numerics import apart, dot, ratio, take, weighted_sum
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.data import Data
from jaxreg.design.forms import Rows
from jaxreg.design.reweighting import reweighted
from jaxreg.design.sparse import Sparse


class Summary(Record):
    """Some weighted rows. With several targets, the fields of y gain a leading axis.

    Attributes:
        count: the rows with positive weight.
        weight: their total weight.
        xx: the centred sum of products (p, p), or only its diagonal (p,).
        xy, yy: the same with y, (p,) and ().
    """

    count: Array
    weight: Array
    x_mean: Array
    y_mean: Array
    xx: Array
    xy: Array
    yy: Array


@partial(jit, static_argnames="full")
def summarize_blocks(data: Data, rows: Array, full: bool) -> Summary:
    """Each block's moments, stacked. `rows` (K, m) lists their rows, padded with n."""
    return jax.lax.map(partial(_block, data, full), rows)


@partial(jit, static_argnames="full")
def summarize(data: Data, full: bool) -> Summary:
    """The moments of all rows, taken in blocks of rows, so that X is not copied whole."""
    n, p = data.X.shape
    count = min(n // max(4 * p if full else 16, 4 * data.y.size // n, 2**19 // p), 64)

    def at_once(data: Data) -> Summary:
        counts = 1 if data.counts is None else data.counts
        return _summarize(data.rows(), data.y, data.weight, full, counts)

    def add(xx: Array, index: Array) -> tuple[Array, Summary]:
        block = _block(data, full, index)
        return xx + block.xx, block.replace(xx=None)

    if count < 2 or data.sharded or data.sparse:
        return at_once(data)
    rows = jnp.arange(count * -(-n // count)).reshape(count, -1)
    xx, blocks = jax.lax.scan(add, jnp.zeros((p,) * (1 + full), data.weight.dtype), rows)
    merged = _pooled(blocks, jnp.ones(count, xx.dtype), xx)
    # A block whose weights are all 0 has no mean, so derivatives do not go through the blocks.
    sums = with_derivatives(
        merged.replace(count=None), lambda data: at_once(data).replace(count=None), data
    )
    return sums.replace(count=merged.count)


@jit
def merge(blocks: Summary, chosen: Array) -> Summary:
    """The moments of the chosen blocks together. Only sums occur, so nothing cancels."""
    chosen = chosen.astype(blocks.weight.dtype)
    return _pooled(blocks, chosen, weighted_sum(chosen, blocks.xx))


def _pooled(blocks: Summary, chosen: Array, xx: Array) -> Summary:
    """The same, given the sum of their xx."""
    between = _summarize(blocks.x_mean, blocks.y_mean.T, chosen * blocks.weight, xx.ndim == 2)
    return between.replace(
        count=jnp.sum(blocks.count * (chosen > 0)),
        xx=between.xx + xx,
        xy=between.xy + weighted_sum(chosen, blocks.xy),
        yy=between.yy + weighted_sum(chosen, blocks.yy),
    )


def _block(data: Data, full: bool, index: Array) -> Summary:
    weight = take(data.weight, index) * (index < len(data.X))
    counts = 1 if data.counts is None else take(data.counts, index)
    return _summarize(apart(data.rows(index)), take(data.y, index, -1), weight, full, counts)


def _summarize(X: Any, y: Array, weight: Array, full: bool, counts: Any = 1) -> Summary:
    of_x = partial(_of_sparse if isinstance(X, Sparse) else _of_dense, full=full)
    x_mean, xx = with_derivatives(reweighted(of_x, X, weight, full), of_x, X, weight)
    y_mean = _mean(y.T, weight)
    y = y - y_mean[..., None]
    pull = y * weight
    xy = Rows.about(X, weight, x_mean).gather(pull)
    count = jnp.sum(counts * (weight > 0))
    return Summary(count, weight.sum(), x_mean, y_mean, xx, xy, jnp.sum(pull * y, -1))


def _of_dense(X: Array, weight: Array, full: bool) -> tuple[Array, Array]:
    """Centring comes first: later, it could cancel."""
    mean = _mean(X, weight)
    return mean, Rows.about(X, weight, mean).gram() if full else dot(weight, (X - mean) ** 2)


def _of_sparse(X: Sparse, weight: Array, full: bool) -> tuple[Array, Array]:
    """A second pass makes a constant's mean exact."""
    mean = ratio(X.columns.times(weight), weight.sum())
    mean += jax.lax.stop_gradient(ratio(X.powers(weight, mean, 1), weight.sum()))
    squares = X.powers(weight, mean, 2)
    if not full:
        return mean, squares
    gram = Rows.about(X, weight, mean).gram()
    return mean, jnp.where(jnp.eye(len(mean), dtype=bool), squares, (gram + gram.T) / 2)


def _mean(X: Array, weight: Array) -> Array:
    """The weighted column means, taken about one of the rows so that a constant's is exact."""
    anchor = jax.lax.stop_gradient(take(X, jnp.argmax(weight)[None])[0])
    return anchor + ratio(dot(weight, X - anchor), weight.sum())

"""A sparse matrix in a form that XLA multiplies quickly, and whose parts have fixed shapes.

Each line (a row, or a column) is cut into strips of a few entries. A product is then one fused
gather, and a scatter that is several times shorter than the entries. Both directions are kept,
since a scatter of every entry would cost three to seven times as much. Only a working set of
columns does without its rows, which would cost a pass over the whole matrix to collect.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import in_rows
from jaxreg.base.numerics import take
from jaxreg.base.settings import usual_settings
from jaxreg.base.tree import Record, static

_STRIP, _LANES, _SLABS = 8, 32, 16
_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Strips(Record):
    """The lines of a matrix. Padding has the value 0.

    Attributes:
        index, value: (strip length, C), each entry's place along its line, and its value.
        owner: (C,), each strip's line.
        first: each line's first strip, and then the number in use.
        room: entry k bounds the strips of any 2^k lines. The last bounds those of all.
    """

    index: Array
    value: Array
    owner: Array
    first: Array
    room: tuple[int, ...] = static()

    @classmethod
    def of(cls, matrix: Any) -> Strips:
        """The lines of a compressed SciPy matrix, padded to one of a few sizes."""
        lengths = np.diff(matrix.indptr)
        counts = -(-lengths // _STRIP)
        first, most = np.append(0, np.cumsum(counts)), np.cumsum(np.sort(counts)[::-1])
        tops = np.minimum(2 ** np.arange(len(most).bit_length() + 1), len(most))
        total = _rounded(int(most[-1]))  # the other sizes are coarse, so that like data share them
        sizes = (2 ** (size - 1).bit_length() for size in most[tops - 1].tolist())
        room = tuple(min(max(size, _rounded(total // 16)), total) for size in sizes)
        slots = np.arange(matrix.nnz) + np.repeat(_STRIP * first[:-1] - matrix.indptr[:-1], lengths)

        def laid_out(entries: np.ndarray) -> Any:
            padded = np.zeros(room[-1] * _STRIP, entries.dtype)
            padded[slots] = entries
            return np.ascontiguousarray(padded.reshape(-1, _STRIP).T)

        owner = np.pad(np.repeat(np.arange(len(counts)), counts), (0, room[-1] - first[-1]))
        places: list[Any] = [x.astype(np.int32) for x in (matrix.indices, owner, first)]
        return cls(laid_out(places[0]), laid_out(matrix.data), places[1], places[2], room)

    @property
    def count(self) -> int:
        """The number of lines."""
        return len(self.first) - 1

    def extended(self, count: int) -> Strips:
        """With empty lines, up to so many."""
        return self.replace(first=np.pad(self.first, (0, count - self.count), "edge"))

    def times(self, x: Array) -> Array:
        """Each line's product with each row of x: (..., lines)."""
        return _in_batches(partial(_product, _gathered, self.count, self), x)

    def combined(self, x: Array, length: int) -> Array:
        """The sum of the lines, with each row of x as their multipliers: (..., length)."""
        return _in_batches(partial(_product, _scattered, length, self), x)

    def take(self, lines: Array) -> Strips:
        """Some lines. One out of range is empty, and so is a repeated one but at its `place`."""
        chosen = take(place(lines, self.count), lines) == jnp.arange(len(lines))
        lines = jnp.where(chosen, lines, self.count).astype(jnp.int32)
        room = tuple(self._room(min(2**k, len(lines))) for k in range(len(lines).bit_length() + 1))
        start = take(self.first, lines)
        owner, first = _owners(take(self.first, lines + 1) - start, room[-1])
        strips = jnp.arange(room[-1], dtype=jnp.int32)
        source = strips + take(start - first[:-1], owner)
        value = jnp.where(strips < first[-1], take(self.value, source, 1), 0)
        return Strips(take(self.index, source, 1), value, owner, first, room)

    def renumbered(self, place: Array, crossing: int) -> Strips:
        """With each entry at its new `place`, or left out if that is negative.

        The entries that stay fill at most `crossing` strips of the lines that cross these.
        """
        index = place.at[self.index].get(**_TRUSTED)
        kept = ((index >= 0) & (self.value != 0)).astype(jnp.int32)
        *within, counts = accumulate(kept, initial=jnp.zeros_like(kept[0]))
        lengths = jnp.zeros(self.count, jnp.int32).at[self.owner].add(counts, **_TRUSTED)
        size = min(_rounded(crossing + min(self.count, _STRIP * crossing)), len(self.owner))
        owner, first = _owners(-(-lengths // _STRIP), size)
        slot = take(_STRIP * first[:-1] - _before(lengths)[:-1], self.owner) + _before(counts)[:-1]
        slot = jnp.where(kept, slot + jnp.stack(within), _STRIP * size).ravel()
        source = jnp.full(_STRIP * size, -1, jnp.int32)
        source = source.at[slot].set(jnp.arange(len(slot), dtype=jnp.int32), mode="drop")
        source = source.reshape(size, _STRIP).T
        index, value = (
            jnp.where(source < 0, 0, take(x.ravel(), source)) for x in (index, self.value)
        )
        return Strips(index, value, owner, first, tuple(min(x, size) for x in self.room))

    def _room(self, lines: int) -> int:
        """The bound is concave in the number of lines."""
        k = lines.bit_length() - 1
        low, high = (self.room[min(i, len(self.room) - 1)] for i in (k, k + 1))
        return min(high, _rounded(-(-low * lines // 2**k)))


class Sparse(Record):
    """A matrix, held by columns and usually by rows too."""

    rows: Strips | None
    columns: Strips
    height: int = static()

    @classmethod
    def of(cls, matrix: Any) -> Sparse:
        """A SciPy matrix without duplicate entries."""
        return cls(Strips.of(matrix.tocsr()), Strips.of(matrix.tocsc()), matrix.shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns."""
        return self.height, self.columns.count

    def __len__(self) -> int:
        return self.height

    def extended(self, n: int, p: int) -> Sparse:
        """With empty rows and columns, up to this shape."""
        return Sparse(self.rows and self.rows.extended(n), self.columns.extended(p), n)

    def times(self, b: Array) -> Array:
        """X b, for b of shape (..., p)."""
        return self.columns.combined(b, self.height) if self.rows is None else self.rows.times(b)

    def some_columns(self, index: Array) -> Sparse:
        """As `Strips.take`."""
        return Sparse(None, self.columns.take(index), self.height)

    def some_rows(self, index: Array) -> Sparse:
        """As `Strips.take`."""
        assert self.rows is not None
        rows = self.rows.take(index)
        columns = self.columns.renumbered(place(index, self.height), len(rows.owner))
        return Sparse(rows, columns, len(index))

    def powers(self, weight: Array, centre: Array, power: int) -> Array:
        """`weight @ (X - centre)**power`, as a sum of terms that does not cancel."""
        columns, stored = self.columns, self.columns.value != 0
        terms = jnp.where(stored, columns.value - take(centre, columns.owner), 0) ** power
        both = jnp.stack([weight, (weight != 0).astype(weight.dtype)])
        ones = columns.replace(value=stored.astype(weight.dtype))
        rest, rows = both.sum(-1, keepdims=True) - ones.times(both)
        rest -= jax.lax.stop_gradient(jnp.where(rows > 0, 0, rest))
        return columns.replace(value=terms).times(weight) + rest * (-centre) ** power


def place(index: Array, count: int) -> Array:
    """Where each of `count` lines is among those of `index`, or -1."""
    places = jnp.arange(len(index), dtype=jnp.int32)
    return jnp.full(count, -1, jnp.int32).at[index].max(places, mode="drop")


def by_products(product: Callable[[Array], Array], size: int, dtype: Any) -> Array:
    """The product with each row of the identity, a few rows at a time."""
    lanes = in_rows(np.arange(size), min(size, _LANES))
    found = jax.lax.map(lambda some: product(jax.nn.one_hot(some, size, dtype=dtype)), lanes)
    return found.reshape(lanes.size, -1)[:size]


def _rounded(size: int) -> int:
    """The next number with four significant bits, and so a whole number of slabs."""
    step = max(2 ** max(size.bit_length() - 4, 0), _SLABS)
    return max(-(-size // step), 1) * step


def _before(counts: Array) -> Array:
    return jnp.pad(jnp.cumsum(counts, dtype=jnp.int32), (1, 0))


def _owners(counts: Array, room: int) -> tuple[Array, Array]:
    """`owner` and `first`, from each line's number of strips."""
    first = _before(counts)
    starts = jnp.zeros(room, jnp.int32).at[first[1:-1]].add(1, mode="drop")
    return jnp.cumsum(starts, dtype=jnp.int32), first


def _in_batches(product: Callable[[Array], Array], x: Array) -> Array:
    """A product that takes lanes as columns, for x of shape (..., m)."""
    lanes = x.reshape(-1, x.shape[-1])
    batches = -(-len(lanes) // _LANES)
    if batches == 1:
        return product(lanes.T).T.reshape(*x.shape[:-1], -1)
    padded = jnp.pad(lanes, ((0, -len(lanes) % batches), (0, 0)))
    found = jax.lax.map(partial(_in_batches, product), padded.reshape(batches, -1, x.shape[-1]))
    return found.reshape(len(padded), -1)[: len(lanes)].reshape(*x.shape[:-1], -1)


def _gathered(total: Array, index: Array, value: Array, owner: Array, x: Array) -> Array:
    """Written out term by term, the sum fuses with the gather."""
    sums = sum(x.at[i].get(**_TRUSTED) * v[:, None] for i, v in zip(index, value, strict=True))
    return total.at[owner].add(sums, **_TRUSTED)


def _scattered(total: Array, index: Array, value: Array, owner: Array, x: Array) -> Array:
    terms = value[..., None] * x.at[owner].get(**_TRUSTED)
    return total.at[index.ravel()].add(terms.reshape(index.size, -1), **_TRUSTED)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _product(added: Callable[..., Array], length: int, strips: Strips, x: Array) -> Array:
    """(length, B) from x (m, B), a slab of strips at a time, and only for those in use."""
    size = len(strips.owner)
    slab = size // min(2 ** (size * x.shape[1] // 2**15).bit_length(), _SLABS)

    def add(k: Array, total: Array) -> Array:
        parts = strips.index, strips.value, strips.owner
        some = (jax.lax.dynamic_slice_in_dim(part, k * slab, slab, -1) for part in parts)
        return added(total, *some, x)

    zeros = jnp.zeros((length, x.shape[1]), x.dtype)
    return jax.lax.fori_loop(0, 1 if slab == size else -(-strips.first[-1] // slab), add, zeros)


@_product.defjvp
@usual_settings()
def _(added: Callable[..., Array], length: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    def whole(strips: Strips, x: Array) -> Array:
        return added(jnp.zeros_like(found), strips.index, strips.value, strips.owner, x)

    found = _product(added, length, *primals)
    return found, jax.jvp(whole, primals, tangents)[1]

"""Ridge in closed form: one decomposition serves every lambda and every target.

Let A be Z with each column divided by the root of its L2 weight, and with the unpenalized columns
projected out. The decomposition is `A = U diag(d) V'`. It comes from `eigh` of the smaller Gram
matrix where that leaves the digits intact, and from the SVD of A where it does not.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base import devices
from jaxreg.base.control import when
from jaxreg.base.numerics import dot, eps, inner, ratio, root, symmetric, take
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.forms import Gram, Response, Rows
from jaxreg.design.training import Scaling, Training


class FreeColumns(Record):
    """The unpenalized columns of Z: an orthonormal `basis` (n, k), and the map back from it.

    `inverse` (k, p) takes coordinates in the basis to the shortest coefficients that give them.
    """

    basis: Array
    inverse: Array

    @property
    def rank(self) -> Array:
        """The number of independent columns."""
        return jnp.any(self.basis != 0, 0).sum()

    def remove(self, vectors: Array) -> Array:
        """The part of each row of `vectors` (..., n) that these columns cannot fit."""
        return vectors - inner(dot(vectors, self.basis), self.basis)


class Spectrum(Record):
    """The decomposition, with r = min(n, p) directions from the strongest to the weakest.

    Attributes:
        values: d^2, (r,), with exact zeros past the rank.
        vectors: V' (r, p) if n >= p, and otherwise U' (r, n).
        projection: U'y, (..., r).
        stretch: (p,), the factors that take Z's columns to A's. 0 at unpenalized columns.
    """

    values: Array
    vectors: Array
    projection: Array
    stretch: Array
    free: Any

    def shrinkage(self, l2: Array) -> Array:
        """`d^2 / (d^2 + l2)` for each l2 (L,): (L, r)."""
        return jax.vmap(lambda level: ratio(self.values, self.values + level))(l2)


def is_small(n: int, p: int) -> bool:
    """Whether a sparse X of this shape may have factors as large as a dense one's."""
    return n * p <= 2**24


def decompose(training: Training, least_l2: Array | float) -> Spectrum:
    """The training set's spectrum, accurate for every L2 weight from `least_l2` up."""
    scaling, free = training.scaling, None
    if scaling.columns.free is not None:
        training = training.as_rows()
        free = _free_columns(training.design, scaling)
    args = training.design, training.response, scaling, free, least_l2
    if training.data.sparse and not is_small(*training.data.X.shape):
        return _by_eigh(*args, final=True)[0]
    spectrum, doubtful = _by_eigh(*args, final=False)

    def redo(_: Spectrum) -> Spectrum:
        rows = training.as_rows()
        return _by_svd(rows.design, rows.response, scaling, free)

    return when(doubtful, redo, spectrum)


def coefficients(design: Rows | Gram, response: Response, spectrum: Spectrum, l2: Array) -> Array:
    """One target's coefficients (L, p), for the L2 weights (L,)."""
    d, filtered = root(spectrum.values), spectrum.shrinkage(l2) * spectrum.projection
    if spectrum.vectors.shape[1] == len(spectrum.stretch):
        b = dot(ratio(filtered, d), spectrum.vectors) * spectrum.stretch
    else:
        assert isinstance(design, Rows)
        dual = dot(ratio(filtered, spectrum.values), spectrum.vectors)
        b = design.correlate(dual) * spectrum.stretch**2
    if spectrum.free is not None:
        assert isinstance(design, Rows)
        left = design.root_weight * (response.y - design.predict(b))
        b += dot(dot(left, spectrum.free.basis), spectrum.free.inverse)
    return b


def directions(design: Rows | Gram, spectrum: Spectrum) -> Array:
    """V' (r, p), with zeros past the rank."""
    values, V, stretch = spectrum.values, spectrum.vectors, spectrum.stretch
    if V.shape[1] != len(stretch):
        assert isinstance(design, Rows)
        V = ratio(design.correlate(V) * stretch, root(values)[:, None])
    return V * (values > 0)[:, None]


def solve(design: Rows | Gram, spectrum: Spectrum, l2: Array, rhs: Array) -> Array:
    """Solve the normal equations for each row of rhs (m, p), with its own L2 weight (m,)."""
    values, stretch, free = spectrum.values, spectrum.stretch, spectrum.free
    V = directions(design, spectrum)

    def penalized(c: Array) -> Array:
        along = inner(c * stretch, V)
        across = c * stretch - dot(along, V)
        across -= dot(inner(across, V), V)  # twice, since it will be divided by a small weight
        return stretch * (dot(ratio(along, values + l2[:, None]), V) + ratio(across, l2[:, None]))

    if free is None:
        return penalized(rhs)
    assert isinstance(design, Rows)
    overlap, own = design.correlate(free.basis.T), inner(rhs, free.inverse)
    x = penalized(rhs - dot(own, overlap))
    return x + dot(own - inner(x, overlap), free.inverse)


@jit
def _free_columns(rows: Rows, scaling: Scaling) -> FreeColumns:
    index = scaling.columns.free
    assert index is not None
    (n, p), chosen = rows.shape, take(scaling.columns.factor, index) == 0

    def factorize(_: FreeColumns) -> FreeColumns:
        stretch = chosen / take(scaling.columns.scale, index)
        U, d, V = _svd(rows.take(index).dense(), stretch, take(scaling.blur, index))
        inverse = jnp.zeros((len(d), p), d.dtype).at[:, index].set(ratio(V * stretch, d[:, None]))
        return FreeColumns(U.T * (d > 0), inverse)

    k = min(n, len(index))
    empty = FreeColumns(jnp.zeros((n, k), rows.unit.dtype), jnp.zeros((k, p), rows.unit.dtype))
    return when(chosen.any(), factorize, empty)


def stretch_of(scaling: Scaling) -> Array:
    """The `stretch` of a `Spectrum`."""
    columns = scaling.columns
    return jnp.where(scaling.unit > 0, ratio(1, root(columns.factor) * columns.scale), 0)


def _penalized(rows: Rows, free: FreeColumns | None) -> Array:
    """Z (n, p), less what the unpenalized columns can fit."""
    return rows.dense() if free is None else free.remove(rows.dense().T).T


@partial(jit, static_argnames="final")
def _by_eigh(
    design: Rows | Gram,
    response: Response,
    scaling: Scaling,
    free: FreeColumns | None,
    least_l2: Array,
    final: bool,
) -> tuple[Spectrum, Array]:
    """The spectrum, and whether too many digits were lost on the way.

    A `final` one, which no SVD will replace, drops the directions that may be rounding error.
    """
    (n, p), stretch = design.shape, stretch_of(scaling)
    if isinstance(design, Gram):
        gram, cross = stretch[:, None] * design.matrix * stretch, response.cross * stretch
    else:
        A, y = _penalized(design, free) * stretch, design.root_weight * response.y
        gram, cross = symmetric(A, A, int(n < p)), dot(y, A) if n >= p else y
    values, vectors = jnp.linalg.eigh(gram, symmetrize_input=False)
    values, vectors = values[::-1], vectors.T[::-1]

    taken = 0 if free is None else free.rank
    rank = jnp.minimum(scaling.rank_limit - taken, jnp.sum(stretch > 0))
    possible, top = jnp.arange(len(values)) < rank, jnp.sum(stretch**2) / jnp.maximum(rank, 1)
    top = jnp.maximum(values[0], 0 if free is None else top)
    weakest = jnp.where(possible, values, jnp.inf).min()
    doubtful = ~(weakest + least_l2 >= eps(values) ** 0.38 * top)
    least = 4 * eps(values) * top * (p if final else 1)
    values = jnp.where(possible & (values > least), values, 0)
    projection = inner(cross, vectors)
    projection = ratio(projection, root(values)) if n >= p else projection * (values > 0)
    return Spectrum(values, vectors, projection, stretch, free), doubtful


@jit
def _by_svd(rows: Rows, response: Response, scaling: Scaling, free: FreeColumns | None) -> Spectrum:
    (n, p), stretch = rows.shape, stretch_of(scaling)
    U, d, V = _svd(_penalized(rows, free), stretch, scaling.blur)
    d = jnp.where(jnp.arange(len(d)) < scaling.rank_limit, d, 0)
    y = rows.root_weight * response.y
    y = y if free is None else free.remove(y)
    return Spectrum(d**2, V if n >= p else U, inner(y, U) * (d > 0), stretch, free)


def _svd(Z: Array, stretch: Array, blur: Array) -> tuple[Array, Array, Array]:
    """U', d and V' of `Z * stretch`, with d = 0 where a direction is only rounding error.

    Taking the longest columns first keeps the small singular values accurate. Each direction is
    judged against the rounding in its own columns, so units do not decide the rank.
    """
    order = jnp.argsort(-stretch)
    U, d, V = devices.svd(take(Z * stretch, order, 1))
    V = take(V, jnp.argsort(order), 1)
    rounding = (blur + 4 * eps(d) * max(Z.shape) ** 0.5) * stretch
    rounding = jnp.where(stretch > 0, rounding, 2 * rounding.max())
    return U.T, jnp.where(d > root(dot(V**2, rounding**2)), d, 0), V

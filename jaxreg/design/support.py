"""Linear algebra on a support: the columns of Z that a boolean mask picks.

The support's size is only known at run time, so its columns are gathered into the smallest of a
few fixed sizes. A support with more columns than Z has rows is solved in the n x n kernel form.
One in a sparse X is solved by conjugate gradients once it has more than `DIRECT` columns.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
lazy from jax.scipy.linalg import cho_solve, solve_triangular
lazy from jax.scipy.sparse.linalg import cg

from jaxreg.base.control import by_size, covering, when
from jaxreg.base.numerics import eps, ratio, symmetric, take
from jaxreg.base.tree import Record
from jaxreg.design.forms import Design, Gram, Rows
from jaxreg.design.outputs import Local
from jaxreg.model.curvature import Curvature

SPACING, SELDOM = 1.5, 30.0
DIRECT, _PROBES = 1024, 8


class Factorized(Record):
    """The columns `index`, of which those that are `used` make up the support.

    Attributes:
        bend, added: the curvature there, as given and with its `floor`.
        factor: the Cholesky factor of `gram + added`, or of `I + Z added^-1 Z'` for these `rows`.
    """

    index: Array
    used: Array
    floor: Any
    gram: Any
    rows: Rows | None
    bend: Any = None
    added: Any = None
    factor: Any = None

    def on(self, used: Array, bend: Curvature) -> Factorized:
        """The factorization for any support among the same columns."""
        own = bend.within(used)
        added = own.floored(self.floor)
        if self.rows is None:
            matrix = jnp.where(used[:, None] & used, self.gram, 0)
            matrix += added.matrix().astype(matrix.dtype)
        else:
            Z = jnp.where(used, self.rows.dense(), 0)
            matrix = symmetric(added.solve(Z).astype(Z.dtype), Z) + jnp.eye(len(Z), dtype=Z.dtype)
        return self.replace(used=used, bend=own, added=added, factor=_cholesky(matrix))

    def solve(self, r: Array) -> Array:
        """`(Z'Z + added)^-1 r` on the support, for r of shape (..., len(index))."""
        r = jnp.where(self.used, r, 0)
        if self.rows is None:
            return jnp.where(self.used, _cho_solve(self.factor, r), 0)
        scaled = self.added.solve(r).astype(self.factor.dtype)
        dual = _cho_solve(self.factor, self.rows.times(scaled))
        return jnp.where(self.used, self.added.solve(r - self.rows.correlate(dual)), 0)

    def curvature(self, x: Array) -> Array:
        """`Z'Z x`, in the precision of the factorization."""
        if self.rows is None:
            return Gram(self.gram).curvature(x.astype(self.gram.dtype))
        return self.rows.curvature(x.astype(self.rows.X.dtype))

    def solve_exactly(self, r: Array) -> Array:
        """The same without the floor's bias. A column that depends on earlier ones gets 0."""
        part, own = self, self.bend
        if self.rows is None:
            flat = jnp.diag(self.factor) ** 2 <= 100 * (self.floor - jnp.abs(own.diagonal))
            kept = self.used & ~flat
            part = self.replace(used=kept, factor=self.factor + jnp.diag(~kept / eps(r)))

        def refine(_: Array, x: Array) -> Array:
            return x + part.solve(r - self.curvature(x) - own.times(x))

        return jax.lax.fori_loop(0, 2, refine, part.solve(r))

    def trace(self) -> Array:
        """That of the hat matrix."""
        half = _inverse(self.factor)
        return len(half) - (jnp.sum(half**2) if self.rows else self.added.energy(half))


class Unfactorized(Record):
    """The same as `Factorized`, from products with all the columns."""

    index: Array
    used: Array
    bend: Curvature
    design: Design | Local

    def solve(self, r: Array) -> Array:
        """A rough solution, which is a direction of descent unless it is NaN."""
        x = self._iterated(r, 1e-3, 200)
        return jnp.where(jnp.sum(x * r) >= 0, x, jnp.nan)

    def solve_exactly(self, r: Array) -> Array:
        """The solution, or NaN if none is found."""
        r = jnp.where(self.used, r, 0)
        x = self._iterated(r, eps(r) ** 0.8, 10**4)
        solved = jnp.abs(self._times(x) - r).max() <= eps(r) ** 0.4 * jnp.abs(r).max()
        return jnp.where(solved, x, jnp.nan)

    def trace(self) -> Array:
        """The support's size, less an estimate by random signs of what the bend takes from it."""
        shape, dtype = (_PROBES, len(self.used)), self.bend.diagonal.dtype
        signs = jax.random.rademacher(jax.random.key(0), shape, dtype) * self.used
        bent = self.bend.times(signs)
        shrunk = when(bent.any(), lambda r: self._iterated(r, 1e-4, 10**4), bent)
        return self.used.sum(dtype=dtype) - jnp.sum(signs * shrunk) / _PROBES

    def _times(self, x: Array) -> Array:
        return jnp.where(self.used, self.design.curvature(x) + self.bend.times(x), 0)

    def _iterated(self, r: Array, tol: float, most: int) -> Array:
        own = self.design.diagonal() if isinstance(self.design, Local) else 1
        diagonal = jax.lax.stop_gradient(own + jnp.maximum(self.bend.diagonal, 0))
        diagonal += 1e-3 * ratio(jnp.sum(own * self.used), self.used.sum())

        def scaled(x: Array) -> Array:
            return ratio(x, diagonal)

        return cg(self._times, jnp.where(self.used, r, 0), tol=tol, maxiter=most, M=scaled)[0]


def solve(
    design: Design | Local,
    mask: Array,
    bend: Curvature,
    rhs: Array,
    exact: bool = False,
    spacing: float = SPACING,
) -> Array:
    """Solve `(Z'Z + bend) x = rhs` on the support, with x = 0 elsewhere. NaN if it is indefinite.

    The bend is raised to a floor at the level of rounding, so dependent columns share their
    part instead of breaking the factorization. Solving again for the residual removes the bias.
    `exact` does so here, and gives 0 to a column that depends on earlier ones. `spacing` is the
    ratio between the fixed sizes: a solve that is seldom needed compiles sooner with fewer.
    """

    def on_support(part: Factorized | Unfactorized) -> Array:
        solved = part.solve_exactly if exact else part.solve
        if len(part.index) == len(rhs):
            return solved(rhs)
        return jnp.zeros_like(rhs).at[part.index].set(solved(take(rhs, part.index)), mode="drop")

    return factorized(design, mask, bend, on_support, spacing)


def hat_trace(design: Design | Local, mask: Array, bend: Curvature, **sizing: Any) -> Array:
    """The trace of `Z (Z'Z + bend)^-1 Z'` on the support: its rank if the bend is 0."""
    return factorized(design, mask, bend, lambda part: part.trace(), **sizing)


def least_squares(gram: Array, cross: Array) -> tuple[Array, Array]:
    """The sum of squares that all columns together explain, and their rank."""
    floor = _floor(jnp.diag(gram))
    factor = _cholesky(gram + floor * jnp.eye(len(gram), dtype=gram.dtype))
    explained = jnp.sum(solve_triangular(factor, cross.T, lower=True) ** 2, 0)
    return explained, jnp.sum(jnp.diag(factor) ** 2 > 100 * floor)


def factorized[T](
    design: Design | Local,
    mask: Array,
    bend: Curvature,
    use: Callable[[Any], T],
    spacing: float = SPACING,
    size: int | None = None,
) -> T:
    """`use` of the support's factorization. Given its `size_for`, no other size is compiled."""
    p, most = design.shape[1], _most(design)

    def run(size: int) -> T:
        index, used, part, own = jnp.arange(p), mask, design, bend
        if size < p:
            place = jnp.where(mask, jnp.cumsum(mask) - 1, size)
            index = jnp.full(size, p).at[place].set(jnp.arange(p), mode="drop")
            used, part, own = index < p, design.take(index), bend.take(index)
        gram = rows = None
        if size <= most:
            gram = part.gram()
            floor: Any = _floor(jnp.where(used, jnp.diag(gram), 0))
        elif design.sparse:
            return use(Unfactorized(index, used, own.within(used), part))
        else:
            assert not isinstance(part, Gram)
            rows, floor = part.as_rows(), eps(own.diagonal) ** 0.6
            if isinstance(part, Local):  # where a loss is nearly flat, its columns are short
                longest = jnp.sum(jnp.where(used, rows.dense(), 0) ** 2, 0).max()
                floor *= jnp.clip(jax.lax.stop_gradient(longest), eps(longest), 1)
        return use(Factorized(index, used, floor, gram, rows).on(used, own))

    return run(size) if size else by_size(mask.sum(), _sizes(design, spacing), run)


def size_for(design: Design | Local, mask: Array) -> Array:
    """The fixed size into which this support is gathered."""
    sizes = _sizes(design, SPACING)
    return jnp.array(sizes)[covering(mask.sum(), sizes)]


def _sizes(design: Design | Local, spacing: float) -> list[int]:
    """The fixed sizes into which a support is gathered, rising."""
    (n, p), found = design.shape, [_most(design)]
    spacing = max(spacing, 4) if design.sparse else spacing
    while found[0] > 128:
        found.insert(0, max(int(found[0] / spacing), 64))
    if found[-1] < p:
        found += [4 * n, p] if 8 * n < p and spacing == SPACING else [p]
    return found


def _most(design: Design | Local) -> int:
    """The largest support to solve by its Gram matrix."""
    n, p = design.shape
    if design.sparse:
        return min(p, DIRECT)
    return p if p <= 2 * n else 3 * n // 2 if isinstance(design, Local) else n


def _floor(diagonal: Array) -> Array:
    """What must be added to a Gram matrix with this diagonal to outweigh its rounding errors."""
    longest = jnp.maximum(jax.lax.stop_gradient(diagonal).max(), 1)
    return 4 * eps(diagonal) * (len(diagonal) + 8) * longest


def _cholesky(matrix: Array) -> Array:
    return jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False)  # LAPACK is column-major


def _inverse(factor: Array) -> Array:
    """That of a lower triangle. A large one goes in strips, which skip half the work as zeros."""
    size = len(factor)
    width = size if size < 256 else -(-size // 3)

    def strip(j: int) -> Array:
        identity = jnp.eye(size - j, min(width, size - j), dtype=factor.dtype)
        return jnp.pad(solve_triangular(factor[j:, j:], identity, lower=True).T, ((0, 0), (j, 0)))

    return jnp.concatenate([strip(j) for j in range(0, size, width)]).T


def _cho_solve(factor: Array, rhs: Array) -> Array:
    return cho_solve((factor, True), rhs.T.astype(factor.dtype)).T.astype(rhs.dtype)

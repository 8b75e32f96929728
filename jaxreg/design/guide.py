"""A Hessian in float32 on some of the columns, which guides iterations but decides nothing.

How many columns is only known at run time. So there is a place for each of a few sizes, of which
one is filled. Callers work on all the columns, and only the products are compiled for each size.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import by_size, covering
from jaxreg.base.numerics import at, eps, take
from jaxreg.base.tree import Record, static
from jaxreg.design.forms import Design, Gram, Rows
from jaxreg.design.outputs import Local, Outputs, Within
from jaxreg.design.support import Factorized
from jaxreg.model.curvature import Curvature

_FEWEST = 100  # columns, below which a size is not worth compiling


class Part(Record):
    """The Hessian at one size. For a loss other than least squares, `design` has its columns."""

    hessian: Factorized
    design: Any


class Guide(Record):
    """The `size` columns that are `chosen` (P,). `on` factorizes it, with `weight` (P,) added."""

    size: Array
    chosen: Array
    parts: list[Part]
    sizes: tuple[int, ...] = static()
    weight: Any = None
    factors: Any = None

    @staticmethod
    def of(
        hessian: Design | Local, priority: Array, need: Array, shares: tuple[float, ...]
    ) -> Guide:
        """For at least so many columns, those of the highest priority: one of the shares, or all."""
        width = len(priority)
        sizes = *(int(x * width) for x in shares if x * width >= _FEWEST), width
        size, chosen = at(jnp.array(sizes), covering(need, sizes)), jnp.ones(width, bool)
        if len(sizes) > 1:
            chosen = chosen.at[jnp.argsort(-priority)].set(jnp.arange(width) < size)
        index = jnp.flatnonzero(chosen, size=width) if len(sizes) > 1 else jnp.arange(width)
        parts = _one_filled(size, sizes, lambda i: _part(hessian, index[: sizes[i]]))
        for i, part in enumerate(parts):
            if isinstance(hessian, Local) and part.design is None:  # all such sizes share one copy
                design = Within(_in_float32(hessian.design), part.hessian.index)
                parts[i] = part.replace(design=design)
        return Guide(size, chosen, parts, sizes)

    def on(self, weight: Array) -> Guide:
        """Ready to `solve`. The weights are raised to where they outweigh rounding errors."""
        weight = jnp.maximum(weight, sum(part.hessian.floor for part in self.parts))

        def factor(i: int) -> Array:
            own = self.parts[i].hessian
            return own.on(own.used, Curvature(take(weight, own.index))).factor

        return self.replace(weight=weight, factors=_one_filled(self.size, self.sizes, factor))

    def solve(self, r: Array) -> Array:
        """`(Hessian + weight)^-1 r` in the chosen columns, for r (B, P)."""

        def solved(part: Part, r: Array) -> Array:
            own, factor = part.hessian, self.factors[self.sizes.index(r.shape[1])]
            added = Curvature(take(self.weight, own.index))
            return own.replace(factor=factor, added=added).solve(r)

        return self.within(solved, r)

    def within(self, function: Callable[[Part, Array], Array], x: Array) -> Array:
        """A function of the chosen columns of x (B, P), spread back among zeros."""
        place = jnp.cumsum(self.chosen) - 1

        def run(size: int) -> Array:
            part = self.parts[self.sizes.index(size)]
            if size == len(place):
                return function(part, x).astype(x.dtype)
            found = function(part, take(x, part.hessian.index, 1)).astype(x.dtype)
            return jnp.where(self.chosen, take(found, place, 1), 0)

        return by_size(self.size, self.sizes, run)


def _part(hessian: Design | Local, index: Array) -> Part:
    (n, p), size, gram, rows = hessian.shape, len(index), None, None
    some = hessian.take(index) if size < p or isinstance(hessian, Local) else hessian
    if isinstance(some, Gram) or size <= max(5 * n // 2, 128):
        gram = some.gram(jnp.float32)
        longest = jnp.diag(gram).max()
    else:
        rows = Rows.plain(some.as_rows().dense().astype(jnp.float32))
        longest = jnp.sum(rows.X**2, 0).max()
    floor = 4 * eps(longest) * (size + 8) ** 0.5 * longest
    part = Part(Factorized(index, jnp.ones(size, bool), floor, gram, rows), None)
    if not isinstance(some, Local) or not isinstance(hessian, Local):
        return part
    shared = isinstance(hessian.design, Outputs) and size * hessian.design.count > p
    return part if shared else part.replace(design=_in_float32(some.design))


def _in_float32[T](tree: T) -> T:
    return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype.kind == "f" else x, tree)


def _one_filled[T](size: Array, sizes: tuple[int, ...], make: Callable[[int], T]) -> list[T]:
    """`make(i)` at the place of this size, and zeros at the others."""
    makers = [jax.jit(lambda i=i: make(i), inline=True) for i in range(len(sizes))]

    def run(size: int) -> list[T]:
        return [
            maker() if own == size else jax.tree.map(jnp.zeros_like, maker.eval_shape())
            for own, maker in zip(sizes, makers, strict=True)
        ]

    return by_size(size, sizes, run)

"""A Hessian in float32 on some of the columns, which guides iterations but decides nothing.

How many columns is only known at run time. So there is a place for each of a few sizes, of which
one is kept up to date. Callers work on all the columns, and only the products are compiled for
each size.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
lazy from jax.experimental.layout import Layout, with_layout_constraint

from jaxreg.base.control import by_size, covering
from jaxreg.base.numerics import at, eps, take
from jaxreg.base.programs import jit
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
    """The `size` columns that are `chosen` (P,). `on` factorizes it, with `weight` (P,) added.

    `shared` has all the columns of several outputs, for the parts that would be larger than it.
    `pinned` factors stay in LAPACK's layout, but cannot be exported. XLA transposes any others on
    their way round a loop, so fresh zeros are then quicker than the old ones.
    """

    size: Array
    chosen: Array
    weight: Array
    parts: list[Part]
    factors: list[Array]
    shared: Any
    sizes: tuple[int, ...] = static()
    pinned: bool = static()

    @staticmethod
    def blank(
        hessian: Design | Local, like: Array, shares: tuple[float, ...], pinned: bool
    ) -> Guide:
        """With places for these shares of the columns, and for all. `like` is a vector (P,)."""
        width = len(like)
        sizes = *(int(x * width) for x in shares if x * width >= _FEWEST), width
        parts = [_part.eval_shape(hessian, jnp.zeros(size, jnp.int32)) for size in sizes]
        factors = [_factor.eval_shape(part.hessian, like) for part in parts]
        parts, factors = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), (parts, factors))
        shared = None
        if isinstance(hessian, Local) and parts[-1].design is None:
            shared = _in_float32(hessian.design)
        factors = [_laid_out(factor, pinned) for factor in factors]
        return Guide(jnp.int32(0), like > 0, like, parts, factors, shared, sizes, pinned)

    def of(self, hessian: Design | Local, priority: Array, need: Array) -> Guide:
        """For at least so many columns, those of the highest priority."""
        sizes, places = self.sizes, jnp.arange(len(priority), dtype=jnp.int32)
        size = at(jnp.array(sizes, jnp.int32), covering(need, sizes))
        chosen, index = jnp.ones(len(places), bool), places
        if len(sizes) > 1:
            chosen = chosen.at[jnp.argsort(-priority)].set(places < size)
            index = jnp.flatnonzero(chosen, size=len(places)).astype(jnp.int32)
        new = self.replace(size=size, chosen=chosen)
        return new.replace(parts=new._put(self.parts, lambda i: _part(hessian, index[: sizes[i]])))

    def on(self, weight: Array) -> Guide:
        """Ready to `solve`. The weights are raised to where they outweigh rounding errors."""
        floors = jnp.array([part.hessian.floor for part in self.parts])
        weight = jnp.maximum(weight, at(floors, covering(self.size, self.sizes)))

        def factor(i: int) -> Array:
            return _laid_out(_factor(self.parts[i].hessian, weight), self.pinned)

        places = self.factors if self.pinned else list(map(jnp.zeros_like, self.factors))
        return self.replace(weight=weight, factors=self._put(places, factor))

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
            if part.design is None and self.shared is not None:
                part = part.replace(design=Within(self.shared, part.hessian.index))
            if size == len(place):
                return function(part, x).astype(x.dtype)
            found = function(part, take(x, part.hessian.index, 1)).astype(x.dtype)
            return jnp.where(self.chosen, take(found, place, 1), 0)

        return by_size(self.size, self.sizes, run)

    def _put[T](self, places: list[T], make: Callable[[int], T]) -> list[T]:
        """`make(i)` at the place of this size. The others stay as they are, at no cost."""
        if len(places) == 1:
            return [make(0)]
        place = covering(self.size, self.sizes)
        return [
            jax.lax.cond(place == i, lambda _, i=i: make(i), lambda old: old, old)
            for i, old in enumerate(places)
        ]


@partial(jit, inline=True)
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
    if not (isinstance(hessian, Local) and isinstance(some, Local)):
        return part
    too_many = isinstance(hessian.design, Outputs) and size * hessian.design.count > p
    return part if too_many else part.replace(design=_in_float32(some.design))


@partial(jit, inline=True)
def _factor(hessian: Factorized, weight: Array) -> Array:
    return hessian.on(hessian.used, Curvature(take(weight, hessian.index))).factor


def _laid_out(factor: Array, pinned: bool) -> Array:
    return with_layout_constraint(factor, Layout((1, 0))) if pinned else factor


def _in_float32[T](tree: T) -> T:
    return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype.kind == "f" else x, tree)

"""The group lasso, and its mix with the lasso."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.numerics import eps, ratio, root, take
from jaxreg.base.tree import Record, static
from jaxreg.model.curvature import Curvature, Partition
from jaxreg.model.curved import Curved
from jaxreg.model.penalties import check_l1_ratio


class GroupLasso(Record):
    """`(1 - l1_ratio) sqrt(size) |c_g|_2 + l1_ratio |c_g|_1`, summed over the groups g.

    Args:
        groups: a label for each column, or a pandas series of them by name. A group's columns need
            not be neighbours. By default each column of a data frame is a group, so that a
            factor's levels enter together.
        l1_ratio: from 0, where groups enter whole, to 1, which is the lasso.
    """

    groups: Any = static(default=None)
    l1_ratio: Any = 0.0
    names: Any = static(init=False)  # the index of a series of groups

    def __post_init__(self) -> None:
        check_l1_ratio(self.l1_ratio)
        names = tuple(self.groups.keys()) if hasattr(self.groups, "keys") else None
        object.__setattr__(self, "names", names)
        if self.groups is None:
            return
        labels = np.asarray(self.groups, object)
        plain = all(isinstance(x, str | int | float | np.generic) and x == x for x in labels.flat)
        if labels.ndim != 1 or not labels.size or not plain:
            raise ValueError(
                "groups must hold one label for each column, such as [0, 0, 1] or "
                f"['a', 'a', 'b'], with none missing, got {self.groups!r}"
            )
        object.__setattr__(self, "groups", tuple(labels.tolist()))

    def value(self, c: Array, level: Array) -> Array:
        """Each entry's share of the penalty."""
        return self.norms(jnp.shape(c)[-1]).value(jnp.asarray(c), level)

    def prox(self, v: Array, step: Array, level: Array) -> Array:
        """Soft thresholding of each entry, and then of each group's length."""
        return self.norms(jnp.shape(v)[-1]).prox(jnp.asarray(v), step, level)

    def norms(self, p: int) -> Norms:
        """The form that solvers use, for p columns."""
        groups = self.groups or range(p)
        if len(groups) != p:
            raise ValueError(f"groups has {len(groups)} labels, but there are {p} columns")
        numbers = {label: i for i, label in enumerate(dict.fromkeys(groups))}
        ids: Any = np.array([numbers[label] for label in groups], np.int32)
        return Norms(Partition(ids), np.sqrt(np.bincount(ids))[ids], self.l1_ratio * 1.0)

    def __repr__(self) -> str:
        count = "" if self.groups is None else f"{len(set(self.groups))} groups, "
        return f"GroupLasso({count}l1_ratio={self.l1_ratio!r})"


class Norms(Curved):
    """The group lasso, with its groups as arrays. `root_size` has an entry for each column."""

    groups: Partition
    root_size: Any
    l1: Any

    def margins(self) -> tuple[Any, ...]:
        """The two shares."""
        return self.l1, 1 - self.l1

    def value(self, c: Array, level: Array) -> Array:
        """Each entry's share of the penalty."""
        return level * (self.l1 * jnp.abs(c) + self._l2 * ratio(c**2, self._length(c)))

    def prox(self, v: Array, step: Array, level: Array, bounds: Any = (None, None)) -> Array:
        """The proximal map, for bounds that are 0 or infinite.

        A group of length r has `c = r u / (r + cut)`. Newton's method finds r, in a single step
        if the group's columns share one step size.
        """
        reach = step * level
        u = jnp.clip(v - jnp.clip(v, -reach * self.l1, reach * self.l1), *bounds)
        cut = reach * self._l2

        def newton(r: Array, u: Array, cut: Array) -> Array:
            direction = ratio(u, r + cut)
            square = self.groups.total(direction**2)
            slope = self.groups.total(ratio(direction**2, r + cut))
            return jnp.maximum(r + (root(square) - 1) * ratio(square, slope), 0)

        fixed, steps = jax.lax.stop_gradient((u, cut)), jnp.broadcast_to(step, v.shape)
        shared = take(steps, self.groups.members(), -1)
        uneven = jnp.any(jnp.abs(steps - shared) > 64 * eps(u) * steps)
        r = newton(_rise(lambda r: newton(r, *fixed), jnp.zeros_like(u), uneven), u, cut)
        return u * ratio(r, r + cut, 1) + 0.0

    def entry(self, pull: Array, step: Array, factor: Array) -> Array:
        """The dual norm: the lambda at which `|soft(pull, l1 lambda)|_2 = l2 lambda`."""
        size = ratio(jnp.abs(pull), factor)

        def newton(lam: Array) -> Array:
            left = jnp.maximum(size - self.l1 * lam, 0)
            length = self._length(left)
            slope = self._l2 + self.l1 * ratio(self.groups.total(left), length)
            return lam + ratio(length - self._l2 * lam, slope)

        return _rise(newton, newton(jnp.zeros_like(size)), self.l1 > 0)

    def conjugate(self, pull: Array, level: Array) -> Array:
        """Zero, as for any norm."""
        return jnp.zeros_like(pull)

    def smooth(self, c: Array) -> Array:
        """The nonzero groups, less their zeros if there is an L1 term."""
        return (c != 0) | ((self.l1 == 0) & (self._length(c) > 0))

    def keenness(self, c: Array, move: Array) -> Array:
        """A group at zero moves whole."""
        return jnp.where(self._length(c) > 0, move, self._length(move))

    def slope(self, c: Array, level: Array) -> Array:
        """The gradient, at those entries."""
        return level * (self.l1 * jnp.sign(c) + self._l2 * ratio(c, self._length(c)))

    def curvature(self, c: Array, level: Array) -> Curvature:
        """The second derivative of one vector (p,), at those entries."""
        length = self._length(c)
        return Curvature(ratio(level * self._l2, length), ratio(c, length), self.groups)

    def reach(self, c: Array, direction: Array) -> Array:
        """A group's kink is taken to be where it turns against itself."""
        whole = ratio(self.groups.total(c**2), -self.groups.total(c * direction), jnp.inf)
        return jnp.minimum(whole, jnp.where(self.l1 > 0, super().reach(c, direction), jnp.inf))

    def take(self, index: Array) -> Norms:
        """The penalty on some of the columns, with the others at zero."""
        return self.replace(groups=self.groups.take(index), root_size=take(self.root_size, index))

    def widened(self, p: int) -> Norms:
        """Each new column is a group."""
        ids, new = self.groups.ids, np.arange(len(self.root_size), p, dtype=np.int32)
        groups: Any = np.append(ids, new)
        return self.replace(
            groups=Partition(groups), root_size=np.append(self.root_size, np.ones(len(new)))
        )

    def spread(self, outputs: int, intercept: bool) -> Norms:
        """Each group spans the outputs, and keeps its weight."""
        ids, root_size = self.groups.ids, self.root_size
        if intercept:
            ids, root_size = jnp.append(ids, len(ids)), jnp.append(root_size, 1)
        groups = Partition(jnp.tile(ids, outputs))
        return self.replace(groups=groups, root_size=jnp.tile(root_size, outputs))

    @property
    def _l2(self) -> Array:
        return (1 - self.l1) * self.root_size

    def _length(self, c: Array) -> Array:
        return root(self.groups.total(c**2))


class ElasticNorms(Norms):
    """The same plus `ridge * c^2 / 2`: the elastic net, for outputs that share a support."""

    ridge: Any

    @property
    def strong(self) -> Any:
        """Whether the L2 term is there."""
        return self.ridge > 0

    def margins(self) -> tuple[Any, ...]:
        """The two weights."""
        return self.root_size, self.ridge

    def value(self, c: Array, level: Array) -> Array:
        """Each entry's share of the penalty."""
        return super().value(c, level) + level * self.ridge * c**2 / 2

    def prox(self, v: Array, step: Array, level: Array, bounds: Any = (None, None)) -> Array:
        """The L2 term shortens both the point and the step."""
        shrink = 1 / (1 + step * level * self.ridge)
        return super().prox(v * shrink, step * shrink, level, bounds)

    def conjugate(self, pull: Array, level: Array) -> Array:
        """The part of the pull that the norm cannot hold, over the L2 weight."""
        return ratio(super().prox(pull, jnp.ones((), pull.dtype), level), level * self.ridge)

    def slope(self, c: Array, level: Array) -> Array:
        """The gradient, at the smooth entries."""
        return super().slope(c, level) + level * self.ridge * c

    def curvature(self, c: Array, level: Array) -> Curvature:
        """The second derivative of one vector (p,), at those entries."""
        norm, l2 = super().curvature(c, level), level * self.ridge
        return norm.replace(diagonal=norm.diagonal + l2, kept=ratio(l2, norm.diagonal + l2))


def _rise(step: Callable[[Array], Array], x: Array, needed: Any) -> Array:
    """The limit of a Newton iteration that approaches from below. x itself, if not needed."""

    def advance(state: tuple[Array, Array]) -> tuple[Array, Array]:
        new = jnp.maximum(step(state[0]), state[0])
        return new, jnp.any(new > state[0] * (1 + eps(x) ** 0.75))

    return jax.lax.while_loop(lambda state: state[1], advance, (x, jnp.asarray(needed)))[0]

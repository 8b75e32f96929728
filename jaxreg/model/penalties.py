"""What a penalty offers, and the mixes of L1 and L2."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import is_tracer
from jaxreg.base.numerics import ratio
from jaxreg.base.tree import Record, static


class Penalty(Protocol):
    """What your own penalty must offer, as a small pytree class such as a `NamedTuple`.

    `c`, `v` and `level` have the same shape, and `step` is a scalar. `level` is lambda times each
    entry's penalty factor.
    """

    def value(self, c: Array, level: Array) -> Array:
        """`level * P(c)`, for each entry or summed."""
        ...

    def prox(self, v: Array, step: Array, level: Array) -> Array:
        """The c that minimises `(c - v)^2 / 2 + step * level * P(c)`."""
        ...


def check_number(
    name: str, value: Any, rule: str, allowed: Callable[[float], bool], traced: bool = True
) -> None:
    """Refuse a penalty's parameter unless it is one allowed number, or may be and is traced."""
    if traced and is_tracer(value):
        return
    number = jnp.isscalar(value) and not (isinstance(value, str | complex) or is_tracer(value))
    if not (number and math.isfinite(value) and allowed(float(value))):
        raise ValueError(f"{name} must be one number {rule}, got {value!r}")


def check_l1_ratio(value: Any) -> None:
    """Refuse anything but a share."""
    check_number("l1_ratio", value, "from 0 to 1", lambda share: 0 <= share <= 1)


class BuiltIn(Record):
    """A penalty whose structure the solvers know."""

    @property
    def convex(self) -> bool:
        """Whether it is."""
        return True

    @property
    def sparse(self) -> Any:
        """Whether it has a kink at zero, which gives exact zeros."""
        return True

    def value(self, c: Array, level: Array) -> Array:
        """Each entry's share of the penalty."""
        raise NotImplementedError

    def margins(self) -> tuple[Any, ...]:
        """Numbers that are negative if a traced parameter is out of its range."""
        return ()

    def given(self, y_sd: Array) -> BuiltIn:
        """The penalty for a response with this standard deviation."""
        return self

    def take(self, index: Array) -> BuiltIn:
        """The penalty on some of the columns."""
        return self

    def widened(self, p: int) -> BuiltIn:
        """The penalty on p columns, of which those that it did not have stay at zero."""
        return self

    def spread(self, outputs: int, intercept: bool) -> BuiltIn:
        """The penalty on the coefficients of several outputs, as `Columns.spread` lays them out."""
        return self


class Elastic(BuiltIn):
    """`P(c) = l1 |c| + l2 c^2 / 2`: the family that has a dual and an exact solution."""

    @property
    def sparse(self) -> Any:
        """Whether there is an L1 term."""
        return self.mix()[0] > 0

    def mix(self) -> tuple[Any, Any]:
        """The weights `(l1, l2)`."""
        raise NotImplementedError

    def margins(self) -> tuple[Any, ...]:
        """The weights."""
        return self.mix()

    def value(self, c: Array, level: Array) -> Array:
        """`level * P(c)`."""
        l1, l2 = self.mix()
        return level * (l1 * jnp.abs(c) + l2 * c**2 / 2)

    def prox(self, v: Array, step: Array, level: Array) -> Array:
        """Soft thresholding, then shrinkage."""
        l1, l2 = self.mix()
        reach = step * level
        return (v - jnp.clip(v, -reach * l1, reach * l1)) / (1 + reach * l2)


class Ridge(Elastic):
    """`P(c) = c^2 / 2`. Shrinks every coefficient and zeroes none."""

    def mix(self) -> tuple[Any, Any]:
        """The weights `(l1, l2)`."""
        return 0.0, 1.0


class Lasso(Elastic):
    """`P(c) = |c|`. Gives exact zeros."""

    def mix(self) -> tuple[Any, Any]:
        """The weights `(l1, l2)`."""
        return 1.0, 0.0


class ElasticNet(Elastic):
    """`P(c) = l1_ratio |c| + (1 - l1_ratio) c^2 / 2`.

    Args:
        l1_ratio: the share of the L1 term, from 0 (ridge) to 1 (lasso).
        scale_y: divide the L2 term by the training set's standard deviation of y (its root mean
            square without an intercept), as glmnet does, so that the mix ignores y's units.
    """

    l1_ratio: Any = 0.5
    scale_y: bool = static(default=False)

    def __post_init__(self) -> None:
        check_l1_ratio(self.l1_ratio)

    def mix(self) -> tuple[Any, Any]:
        """The weights `(l1, l2)`, before any scaling by y."""
        return self.l1_ratio, 1 - self.l1_ratio

    def given(self, y_sd: Array) -> Elastic:
        """The penalty for a response with this standard deviation."""
        l1, l2 = self.mix()
        return Mix(l1, ratio(l2, y_sd, l2)) if self.scale_y else self


class Mix(Elastic):
    """Any two weights."""

    l1: Any
    l2: Any

    def mix(self) -> tuple[Any, Any]:
        """The weights `(l1, l2)`."""
        return self.l1, self.l2

"""Penalties whose slope changes along the support: the bridge, MCP and SCAD."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, ratio, root
from jaxreg.base.tree import static
from jaxreg.model.curvature import Curvature
from jaxreg.model.penalties import BuiltIn, check_number


class Curved(BuiltIn):
    """A penalty that is smooth away from zero, and no longer quadratic there.

    A new one needs `value`, `minima` and `zeroing`, and `conjugate` if it is convex. Its slope and
    curvature follow from its value.
    """

    @property
    def strong(self) -> Any:
        """Whether it has an L2 term beside its kink, so that any pull has a `conjugate`."""
        return False

    def minima(self, size: Array, step: Array, level: Array) -> list[Array]:
        """Points that include every local minimum of `(c - size)^2 / 2 + step * value(c)`."""
        raise NotImplementedError

    def zeroing(self, pull: Array, step: Array) -> Array:
        """The least level at which the proximal map of `step * pull` is zero."""
        raise NotImplementedError

    def conjugate(self, pull: Array, level: Array) -> Array:
        """The c that maximises `pull * c - value(c)`, for a pull at which there is one."""
        raise NotImplementedError

    def prox(self, v: Array, step: Array, level: Array, bounds: Any = (None, None)) -> Array:
        """The global minimum within the bounds. A tie goes to the smaller coefficient."""

        def cost(c: Array) -> Array:
            return c * (c / 2 - v) + step * self.value(c, level)

        sign = jnp.where(v < 0, -1, 1)
        best, *others = (jnp.clip(sign * c, *bounds) for c in self.minima(sign * v, step, level))
        for other in others:
            best = jnp.where(cost(other) < cost(best), other, best)
        return best + 0.0  # no negative zeros

    def entry(self, pull: Array, step: Array, factor: Array) -> Array:
        """The least lambda that holds each column at zero. 0 where the factor is."""
        return ratio(self.zeroing(jnp.abs(pull), step), factor)

    def smooth(self, c: Array) -> Array:
        """The entries about which the penalty is twice differentiable."""
        return c != 0

    def keenness(self, c: Array, move: Array) -> Array:
        """The size of each entry's move, shared among entries that can only move together."""
        return move

    def slope(self, c: Array, level: Array) -> Array:
        """The gradient, at those entries."""
        return jax.grad(lambda c: self.value(c, level).sum())(c)

    def curvature(self, c: Array, level: Array) -> Curvature:
        """The second derivative of one vector (p,), at those entries."""
        bend = jax.jvp(lambda c: self.slope(c, level), (c,), (jnp.ones_like(c),))[1]
        return Curvature(jnp.minimum(bend, eps(c) ** -2))

    def reach(self, c: Array, direction: Array) -> Array:
        """The length of the step that takes each entry to a kink, or inf."""
        return jnp.where(c * direction < 0, -c / direction, jnp.inf)


class Bridge(Curved):
    """`P(c) = |c|^q`, for any q >= 0. q = 0 counts the nonzeros, and q <= 1 gives exact zeros.

    `Bridge(1)` is the lasso, and `Bridge(2)` is ridge at twice the lambda.
    """

    q: float = static()

    def __post_init__(self) -> None:
        check_number("q", self.q, "of at least 0, and not traced", lambda q: q >= 0, traced=False)
        object.__setattr__(self, "q", float(self.q))

    @property
    def convex(self) -> bool:
        """From q = 1 up."""
        return self.q >= 1

    @property
    def sparse(self) -> bool:
        """Up to q = 1."""
        return self.q <= 1

    def value(self, c: Array, level: Array) -> Array:
        """`level * P(c)`."""
        return level * jnp.where(c == 0, 0, jnp.abs(jnp.where(c == 0, 1.0, c)) ** self.q)

    def minima(self, size: Array, step: Array, level: Array) -> list[Array]:
        """The largest root of `c + step level q c^(q - 1) = size`, and 0 if q < 1."""
        q, reach = self.q, step * level
        if q in (1, 2):
            return [jnp.maximum(size - reach, 0) if q == 1 else size / (1 + 2 * reach)]
        if q == 0:
            return [0 * size, size]
        plain = (size == 0) | (reach == 0)
        log_size, log_reach = (jnp.log(jnp.where(plain, 1.0, x)) for x in (size, reach))
        log_k = math.log(q) + log_reach + (q - 2) * log_size
        if q > 1:
            return [size * jnp.where(plain, jnp.where(reach == 0, 1, q > 2), _share(log_k, q))]
        exists = log_k < (1 - q) * math.log((1 - q) / (2 - q)) - math.log(2 - q)
        share = jnp.where(exists, _share(jnp.where(exists, log_k, -9), q), 0)
        return [0 * size, size * jnp.where(plain, 1, share)]

    def zeroing(self, pull: Array, step: Array) -> Array:
        """For q < 1."""
        q = self.q
        return (step * pull * (2 - 2 * q) / (2 - q)) ** (2 - q) / (step * (2 - 2 * q))

    def conjugate(self, pull: Array, level: Array) -> Array:
        """For q > 1."""
        return jnp.sign(pull) * ratio(jnp.abs(pull), self.q * level) ** (1 / (self.q - 1))

    def smooth(self, c: Array) -> Array:
        """Zero counts too, above q = 2."""
        return (c != 0) | (self.q > 2)

    def reach(self, c: Array, direction: Array) -> Array:
        """Above q = 2, nothing stops a step."""
        return jnp.where(self.q > 2, jnp.inf, super().reach(c, direction))


class _Levelling(Curved):
    """A penalty that is flat beyond `gamma * level`, where gamma must be above `least`."""

    gamma: Any
    least: ClassVar[int]
    convex = False

    def __post_init__(self) -> None:
        check_number("gamma", self.gamma, f"above {self.least}", lambda gamma: gamma > self.least)

    def margins(self) -> tuple[Any, ...]:
        """Gamma's distance from its limit."""
        return (self.gamma - self.least,)


class MCP(_Levelling):
    """The minimax concave penalty (Zhang, 2010), whose slope is `max(level - |c| / gamma, 0)`.

    It selects like the lasso, and leaves coefficients beyond `gamma * level` unshrunk.
    """

    gamma: Any = 3.0
    least = 1

    def value(self, c: Array, level: Array) -> Array:
        """The penalty at this level."""
        size = jnp.minimum(jnp.abs(c), self.gamma * level)
        return size * (level - size / (2 * self.gamma))

    def minima(self, size: Array, step: Array, level: Array) -> list[Array]:
        """Firm thresholding, which turns hard for a step beyond gamma."""
        room = 1 - step / self.gamma
        firm = jnp.minimum(ratio(jnp.maximum(size - step * level, 0), room), size)
        return [firm, jnp.where(room > 0, firm, size)]

    def zeroing(self, pull: Array, step: Array) -> Array:
        """The lasso's, unless the step is beyond gamma."""
        return pull * jnp.maximum(1, root(step / self.gamma))


class SCAD(_Levelling):
    """The smoothly clipped absolute deviation (Fan and Li, 2001).

    Its slope is `level` up to `|c| = level`, and falls from there to 0 at `gamma * level`.
    """

    gamma: Any = 3.7
    least = 2

    def value(self, c: Array, level: Array) -> Array:
        """The penalty at this level."""
        size = jnp.minimum(jnp.abs(c), self.gamma * level)
        return level * size - jnp.maximum(size - level, 0) ** 2 / (2 * (self.gamma - 1))

    def minima(self, size: Array, step: Array, level: Array) -> list[Array]:
        """Soft thresholding, no shrinkage, and the bridge between them where that is convex."""
        soft, room = jnp.maximum(size - step * level, 0), 1 - step / (self.gamma - 1)
        joined = jnp.where(soft > level, jnp.minimum(level + ratio(soft - level, room), size), soft)
        return [joined, jnp.where(room > 0, joined, size)]

    def zeroing(self, pull: Array, step: Array) -> Array:
        """The lasso's, unless the step is beyond gamma + 1."""
        return pull * jnp.maximum(1, root(step / (self.gamma + 1)))


def _share(log_k: Array, q: float) -> Array:
    """The largest z with `z + k z^(q - 1) = 1`.

    The log of the left side is convex in log z, so Newton's method from the right cannot pass it.
    """

    def newton(u: Array, log_k: Array) -> tuple[Array, Array]:
        excess = jnp.logaddexp(u, log_k + (q - 1) * u)
        return u - excess / (q - 1 + (2 - q) * jnp.exp(u - excess)), excess

    fixed = jax.lax.stop_gradient(log_k)
    start = jnp.minimum(-fixed / (q - 1), 0) if q > 1 else jnp.zeros_like(fixed)
    u, _ = jax.lax.while_loop(
        lambda state: jnp.any(state[1] > eps(start) ** 0.5 * min(1, abs(q - 1))),
        lambda state: newton(state[0], fixed),
        (start, jnp.ones_like(start)),
    )
    return jnp.exp(newton(newton(u, log_k)[0], log_k)[0])  # two more steps carry the derivatives

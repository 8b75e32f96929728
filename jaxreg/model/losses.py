"""Losses that are sums over the rows.

`y` has shape (K, n), and the linear predictor `eta` (..., K, n), where K counts the classes or the
targets that are fitted together. It is 1 for most losses.
"""

import math
from typing import Any, ClassVar, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy import optax

from jaxreg.base.derivatives import with_derivatives
from jaxreg.base.devices import for_cpu, sum_of_strips
from jaxreg.base.numerics import apart, at, eps, inner, ratio, symmetric, take
from jaxreg.base.tiles import gram_by_tiles
from jaxreg.base.tree import Record
from jaxreg.model.penalties import check_number


class Misfit(Protocol):
    """A loss on given rows and weights, as a function of eta."""

    @property
    def weight(self) -> Array:
        """(n,)."""
        ...

    def deviance(self, eta: Array) -> Array:
        """Twice the loss, less its least possible value."""
        ...

    def residual(self, eta: Array) -> Array:
        """Minus the gradient of the loss."""
        ...

    def diagonal(self, eta: Array) -> Array:
        """The diagonal of the Hessian, or a bound on it."""
        ...

    def gram(self, eta: Array, Z: Array, output: Array, damping: Any) -> Array:
        """`Z (Hessian + damping diag(weight)) Z'`, where row j of Z belongs to `output[j]`.

        It has the precision of Z.
        """
        ...

    def young(self, eta: Array, shrink: Array, turn: Array) -> Array:
        """Twice the Fenchel-Young gap between eta and `shrink * (residual - turn)`, or a bound."""
        ...


class Family(Record):
    """A loss. A new one needs `value` and `mean`, and `young` for a true duality gap.

    Attributes:
        likelihood: it is a negative log-likelihood with no dispersion, so eta has no units.
        location: it depends on `y - eta` alone.
        relative: adding one number to all of a row's outputs changes nothing.
        has_level: it has an intercept.
        dual: 2 for an exact duality gap, 1 for a bound that is only of first order, or 0 for none.
    """

    name: ClassVar[str]
    likelihood: ClassVar[bool] = True
    location: ClassVar[bool] = False
    relative: ClassVar[bool] = False
    has_level: ClassVar[bool] = True
    dual: ClassVar[int] = 2

    def on(self, y: Array, weight: Array) -> Misfit:
        """The loss on these rows."""
        return RowSum(self, y, weight)

    def value(self, y: Array, eta: Array) -> Array:
        """The loss less its least possible value, as terms that sum over the outputs."""
        raise NotImplementedError

    @staticmethod
    def mean(eta: Array) -> Array:
        """The prediction on the scale of y."""
        return eta

    def link(self, mean: np.ndarray) -> np.ndarray:
        """The inverse of `mean`, kept finite. A likelihood's is a logarithm by default."""
        return np.log(np.maximum(mean, np.finfo(float).tiny)) if self.likelihood else mean

    def residual(self, y: Array, eta: Array) -> Array:
        """Minus the slope of the loss."""
        return y - self.mean(eta)

    def young(self, y: Array, eta: Array, change: Array) -> Array:
        """The Fenchel-Young gap between eta and `residual - change`."""
        raise NotImplementedError

    def level(self, y: Array, weight: Array, offset: Array) -> Array:
        """A first guess at the intercepts (K,)."""
        return -inner(offset, weight)

    def knows_level(self, offset: bool) -> bool:
        """Whether that guess is the null model, with or without an offset."""
        return self.likelihood and not offset

    def margins(self, y: Any) -> tuple[Any, ...]:
        """Numbers that are negative if a traced y or parameter is out of its range."""
        return ()


class RowSum(Record):
    """The `Misfit` of a weighted sum over the rows, whose outputs do not interact."""

    family: Family
    y: Array
    weight: Array

    def deviance(self, eta: Array) -> Array:
        """Twice the loss, less its least possible value."""
        return 2 * jnp.sum(apart(self.weight * self.family.value(self.y, eta)), (-2, -1))

    def residual(self, eta: Array) -> Array:
        """Minus the gradient of the loss."""
        return self.weight * self.family.residual(self.y, eta)

    def diagonal(self, eta: Array) -> Array:
        """The diagonal of the Hessian."""
        return -jax.jvp(self.residual, (eta,), (jnp.ones_like(eta),))[1]

    def gram(self, eta: Array, Z: Array, output: Array, damping: Any) -> Array:
        """`Z (Hessian + damping diag(weight)) Z'`."""
        return _within_outputs(self.diagonal(eta) + damping * self.weight, Z, output)

    def young(self, eta: Array, shrink: Array, turn: Array) -> Array:
        """Twice the Fenchel-Young gap between eta and `shrink * (residual - turn)`."""
        shrink, weight = shrink[:, None, None], self.weight
        change = (1 - shrink) * self.family.residual(self.y, eta) + shrink * ratio(turn, weight)
        terms = jnp.where(weight > 0, weight * self.family.young(self.y, eta, change), 0)
        return 2 * jnp.sum(terms, (-2, -1))


class Gaussian(Family):
    """`(y - eta)^2 / 2`. On its own it has quicker solvers, so this serves a shared support."""

    name, likelihood, location = "gaussian", False, True

    def value(self, y: Array, eta: Array) -> Array:
        """Half the squared error."""
        return (y - eta) ** 2 / 2

    def young(self, y: Array, eta: Array, change: Array) -> Array:
        """Half the squared change."""
        return change**2 / 2

    def level(self, y: Array, weight: Array, offset: Array) -> Array:
        """The mean."""
        return inner(y - offset, weight)

    def knows_level(self, offset: bool) -> bool:
        """Always."""
        return True


class Huber(Family):
    """Half the squared error up to `delta`, in the units of y, and linear beyond it."""

    delta: Any = 1.0
    name, likelihood, location = "huber", False, True

    def __post_init__(self) -> None:
        check_number("delta", self.delta, "above 0", lambda delta: delta > 0)

    def value(self, y: Array, eta: Array) -> Array:
        """The loss."""
        return optax.huber_loss(y - eta, delta=self.delta)

    def residual(self, y: Array, eta: Array) -> Array:
        """The error, clipped."""
        return jnp.clip(y - eta, -self.delta, self.delta)

    def young(self, y: Array, eta: Array, change: Array) -> Array:
        """A dual point must stay within delta."""
        clipped = self.residual(y, eta)
        inside = jnp.abs(clipped - change) <= self.delta * (1 + eps(eta) ** 0.75)
        return jnp.where(inside, change * (change / 2 + (y - eta - clipped)), jnp.inf)

    def margins(self, y: Any) -> tuple[Any, ...]:
        """Delta."""
        return (self.delta,)


class Binomial(Family):
    """Logistic regression, for y from 0 to 1."""

    name = "binomial"

    def value(self, y: Array, eta: Array) -> Array:
        """The cross-entropy, less the entropy of y."""
        return optax.sigmoid_binary_cross_entropy(eta, y) + _xlogx(y) + _xlogx(1 - y)

    @staticmethod
    def mean(eta: Array) -> Array:
        """The probability of the second class."""
        return jax.nn.sigmoid(eta)

    def link(self, mean: np.ndarray) -> np.ndarray:
        """The log odds."""
        return super().link(mean) - super().link(1 - mean)

    def residual(self, y: Array, eta: Array) -> Array:
        """`y - mean`, which keeps its digits where the mean is near 1."""
        sign = jnp.where(eta > 0, 1, -1)
        odds = jnp.exp(-sign * eta)
        return jnp.where(eta > 0, y - 1, y) + sign * odds / (1 + odds)

    def young(self, y: Array, eta: Array, change: Array) -> Array:
        """The divergence of the changed probabilities from the fitted ones."""
        log_mean = jax.nn.log_sigmoid(eta)
        return _divergence(change, log_mean) + _divergence(-change, log_mean - eta)

    def level(self, y: Array, weight: Array, offset: Array) -> Array:
        """The log odds."""
        return _log(inner(y, weight)) - _log(inner(1 - y, weight)) - inner(offset, weight)

    def margins(self, y: Any) -> tuple[Any, ...]:
        """y's distance from its limits."""
        return y, 1 - y


class Poisson(Family):
    """Log-linear regression, for counts or rates."""

    name = "poisson"

    def value(self, y: Array, eta: Array) -> Array:
        """`y log(y / mean) - (y - mean)`."""
        return _xlogx(y) - y * eta - self.residual(y, eta)

    @staticmethod
    def mean(eta: Array) -> Array:
        """`exp(eta)`, held short of overflow."""
        return jnp.exp(jnp.minimum(eta, 0.45 * math.log(jnp.finfo(eta.dtype).max)))

    def young(self, y: Array, eta: Array, change: Array) -> Array:
        """The divergence of the changed means from the fitted ones."""
        return _divergence(change, eta)

    def level(self, y: Array, weight: Array, offset: Array) -> Array:
        """The log of the rate."""
        return _log(inner(y, weight)) - jax.nn.logsumexp(offset, -1, b=weight)

    def knows_level(self, offset: bool) -> bool:
        """Always."""
        return True

    def margins(self, y: Any) -> tuple[Any, ...]:
        """y."""
        return (y,)


class Multinomial(Family):
    """Softmax regression. y holds each class's indicator, or its probability."""

    name, relative = "multinomial", True

    def on(self, y: Array, weight: Array) -> Misfit:
        """The loss on these rows."""
        return _Classes(self, y, weight)

    def value(self, y: Array, eta: Array) -> Array:
        """The cross-entropy, less the entropy of y."""
        cross = optax.softmax_cross_entropy(eta, jnp.broadcast_to(y, eta.shape), axis=-2)
        return (cross + _xlogx(y).sum(-2))[..., None, :]

    @staticmethod
    def mean(eta: Array) -> Array:
        """Each class's probability. The shift keeps a sure class's derivative from cancelling."""
        odds = apart(jnp.exp(eta - apart(eta.max(-2, keepdims=True))))
        return odds / apart(odds.sum(-2, keepdims=True))

    def young(self, y: Array, eta: Array, change: Array) -> Array:
        """The divergence of the changed probabilities from the fitted ones."""
        return _divergence(change, jax.nn.log_softmax(eta, -2))

    def level(self, y: Array, weight: Array, offset: Array) -> Array:
        """The log of each class's share."""
        return _log(inner(y, weight)) - inner(offset, weight)

    def margins(self, y: Any) -> tuple[Any, ...]:
        """y, and the distance of its rows' sums from 1."""
        return y, 1e-3 - abs(y.sum(-1) - 1)


class _Classes(RowSum):
    """A row's Hessian is `diag(p) - p p'`."""

    def diagonal(self, eta: Array) -> Array:
        p = self.family.mean(eta)
        return self.weight * p * (1 - p)

    def gram(self, eta: Array, Z: Array, output: Array, damping: Any) -> Array:
        own = self.diagonal(eta) + damping * self.weight
        args = self.family.mean(eta), self.weight, own, Z, output
        if len(Z) < 96 * len(eta) or not for_cpu():
            return _at_once(*args)
        return with_derivatives(_in_tiles(*jax.lax.stop_gradient(args)), _at_once, *args)


def _at_once(p: Array, weight: Array, own: Array, Z: Array, output: Array) -> Array:
    """The classes' `gram`, from their probabilities p and the Hessian's `own` diagonal (K, n)."""
    shared = Z * take(p.astype(Z.dtype), output)
    between = -symmetric(shared * weight.astype(Z.dtype), shared)
    return jnp.where(output[:, None] == output, _within_outputs(own, Z, output), between)


def _in_tiles(p: Array, weight: Array, own: Array, Z: Array, output: Array) -> Array:
    """The same in half the arithmetic, since each pair of classes has one weight for each row."""

    def total(Z: Array, weights: Array) -> Array:
        def between(j: Array, k: Array) -> Array:
            return jnp.where(j == k, at(weights, len(p) + j), -at(weights, j) * at(weights, k))

        return gram_by_tiles(Z, output, int(0.35 * len(Z) / len(p)), between)

    return sum_of_strips(total, Z, jnp.concatenate([p * jnp.sqrt(weight), own]), axis=1)


def _within_outputs(diagonal: Array, Z: Array, output: Array) -> Array:
    single, diagonal = len(diagonal) == 1, diagonal.astype(Z.dtype)
    weight = diagonal if single else take(diagonal, output)
    gram = sum_of_strips(lambda Z, weight: symmetric(Z * weight, Z), Z, weight, axis=1)
    return gram if single else jnp.where(output[:, None] == output, gram, 0)


def _divergence(change: Array, log_mean: Array) -> Array:
    """`q log(q / mean) - (q - mean)` for `q = mean + change`, even where the mean underflows."""
    raised = jnp.maximum(log_mean, 0.9 * math.log(jnp.finfo(change.dtype).tiny))
    mean = jnp.exp(raised)
    q = mean + change
    log_ratio = jnp.log1p(jnp.where(q > 0, change / mean, 0)) + (raised - log_mean)
    return jnp.where(q >= -eps(q), q * log_ratio - change, jnp.inf)


def _xlogx(x: Array) -> Array:
    return x * jnp.log(jnp.where(x > 0, x, 1))


def _log(x: Array) -> Array:
    return jnp.log(jnp.maximum(x, eps(x) ** 4))

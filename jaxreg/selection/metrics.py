"""How predictions are scored, and how the folds' scores are pooled.

`y` has shape (m, r) for r rows, as losses take it, and `eta` is (L, K, r) for L lambdas.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import by_size, is_tracer, namespace
from jaxreg.base.numerics import dot, ratio, root
from jaxreg.base.tree import Record, static
from jaxreg.model.losses import Family

_SUREST = 1e-5  # one confident mistake must not decide a choice, so probabilities stop here


class Metric(NamedTuple):
    """Your own metric for `cv`, and whether a higher value is better.

    `function(y, prediction)` returns one number, or one for each row. If it has a parameter
    `sample_weight`, as scikit-learn's metrics do, it is given the rows' weights.
    """

    function: Callable[..., Any]
    higher_is_better: bool = False


class Measure(Record):
    """A metric as the core takes it.

    Attributes:
        function, weighted: the user's own, and whether it takes weights. None for a built-in one.
        sizes: the distinct sizes of the test sets, rising.
        equal_weights: whether the rows that count all have one weight.
    """

    name: str = static()
    higher_is_better: bool = static(default=False)
    function: Callable[..., Any] | None = static(default=None)
    weighted: bool = static(default=False)
    sizes: tuple[int, ...] = static(default=())
    equal_weights: bool = static(default=True)

    @property
    def built_in(self) -> str | None:
        """The name, unless it is only that of a user's function."""
        return self.name if self.function is None else None

    def loss(self, score: Any) -> Any:
        """The score, with the sign that makes less better."""
        return -score if self.higher_is_better else score


def _deviance(family: Family, y: Array, eta: Array) -> Array:
    loss = family.value(y, eta).sum(-2)
    if family.name in ("binomial", "multinomial"):
        loss = jnp.clip(loss, -math.log1p(-_SUREST), -math.log(_SUREST))
    return 2 * loss


def _misclassification(family: Family, y: Array, eta: Array) -> Array:
    if len(y) == 1:
        return jnp.where(eta > 0, 1 - y, y)[:, 0]
    return 1 - jnp.take_along_axis(y[None], eta.argmax(1)[:, None], 1)[:, 0]


def _auc(family: Family, y: Array, eta: Array, weight: Array) -> Array:
    order = jnp.argsort(eta[0])
    score, positive, negative = eta[0, order], (weight * y[0])[order], (weight * (1 - y[0]))[order]
    below = jnp.append(0, jnp.cumsum(negative))
    beaten = sum(below[jnp.searchsorted(score, score, side)] for side in ("left", "right"))
    return ratio(jnp.sum(positive * beaten), 2 * positive.sum() * negative.sum(), jnp.nan)


def _concordance(family: Family, y: Array, eta: Array, weight: Array) -> Array:
    """Harrell's C. A row that is censored at the time of an event counts as outliving it."""
    (time, event), risk = y, eta[0]

    def pairs(row: tuple[Array, Array]) -> tuple[Array, Array]:
        later = jnp.where((time > row[0]) | ((time == row[0]) & (event == 0)), weight, 0)
        return jnp.sum(later * (1 + jnp.sign(row[1] - risk))), 2 * later.sum()

    right, total = jax.lax.map(pairs, (time, risk), batch_size=max(1, 2**18 // len(time)))
    return ratio(dot(weight * event, right), dot(weight * event, total), jnp.nan)


def _correlation(family: Family, y: Array, eta: Array, weight: Array) -> Array:
    """Pearson's, averaged over the outputs. A constant prediction scores 0."""

    def centred(x: Array) -> Array:
        x = x - x[:, jnp.argmax(weight), None]
        return x - dot(x, weight)[:, None] / weight.sum()

    a, b = centred(y), centred(family.mean(eta))
    spread = dot(a * a, weight)
    found = ratio(dot(a * b, weight), root(spread) * root(dot(b * b, weight)))
    return jnp.where(spread > 0, found, jnp.nan).mean()


BY_ROW: dict[str, Callable[..., Array]] = {
    "deviance": _deviance,
    "mse": lambda family, y, eta: jnp.square(y - family.mean(eta)).sum(-2),
    "mae": lambda family, y, eta: jnp.abs(y - family.mean(eta)).sum(-2),
    "misclassification": _misclassification,
}
BY_FOLD = {
    "auc": _auc,
    "concordance": _concordance,
    "correlation": _correlation,
}  # higher is better


def score(name: str, family: Family, y: Array, eta: Array, weight: Array) -> Array:
    """A built-in metric (L,) on weighted rows. NaN if these rows do not define it."""
    if name in BY_FOLD:
        return jax.lax.map(lambda eta: BY_FOLD[name](family, y, eta, weight), eta)
    return _weighted_mean(BY_ROW[name](family, y, eta), weight)


def as_users_hold(family: Family, y: Array, eta: Array) -> tuple[Array, Array]:
    """y (r, ...) with classes as numbers from 0, and the predictions (L, r, ...)."""
    prediction = family.mean(eta)
    y = y.argmax(0) if family.relative else y[0] if len(y) == 1 else y.T
    return y, prediction[:, 0] if eta.shape[1] == 1 else prediction.swapaxes(1, 2)


def own_score(measure: Measure, y: Any, prediction: Any, weight: Any) -> Any:
    """A user's metric (L,). Rows of weight 0 come last, unless the weights are unequal."""
    if not is_tracer(prediction):
        kept = np.asarray(weight) > 0
        y, weight = np.asarray(y)[kept], np.asarray(weight)[kept]
        return np.array([_own(measure, y, x, weight) for x in np.asarray(prediction)[:, kept]])

    def first(r: int) -> Array:
        return jax.vmap(lambda x: _own(measure, y[:r], x[:r], weight[:r]))(prediction)

    return by_size(jnp.max((weight > 0) * jnp.arange(1, len(y) + 1)), measure.sizes, first)


def own_rows(measure: Measure, y: Any, prediction: Any) -> Any:
    """A user's metric (L, r) on each row alone."""
    assert measure.function is not None
    xp, function = jnp if is_tracer(prediction) else np, measure.function
    y, prediction = xp.asarray(y), xp.asarray(prediction)
    if np.ndim(function(y, prediction[0])):
        return xp.stack([function(y, x) for x in prediction])
    if xp is jnp:
        return jax.vmap(jax.vmap(function), (None, 0))(y[:, None], prediction[:, :, None])
    return np.array(
        [list(map(function, y[:, None], x[:, None], strict=True)) for x in prediction], float
    )


def pool(fold_errors: Any, fold_weights: Any, reuse: Any = 1) -> tuple[Any, Any]:
    """The weighted mean of the errors (..., K, L) over the folds, and its standard error.

    Testing the same rows again adds no evidence, so the folds count as `K / reuse`.
    """
    xp = namespace(fold_errors, fold_weights, reuse)
    counted = (fold_weights > 0)[..., None]
    share = (fold_weights / fold_weights.sum(-1, keepdims=True))[..., None]
    fold_errors = xp.where(counted | xp.isfinite(fold_errors**2), fold_errors, 0)
    error = xp.sum(share * fold_errors, -2)
    spread = xp.sum(share * (fold_errors - error[..., None, :]) ** 2, -2)
    variance = spread / xp.maximum(counted.sum(-2, dtype=spread.dtype) / reuse - 1, 1)
    se = xp.where(variance == 0, 0, xp.sqrt(xp.where(variance == 0, 1, variance)))
    return error, xp.where(counted.sum(-2) > 1, se, xp.nan)


def _own(measure: Measure, y: Any, prediction: Any, weight: Any) -> Any:
    assert measure.function is not None
    weights = {"sample_weight": weight} if measure.weighted else {}
    found = namespace(prediction).asarray(measure.function(y, prediction, **weights), weight.dtype)
    if found.shape == weight.shape:
        return _weighted_mean(found, weight)
    if found.shape:
        raise ValueError(f"metric must return one number, or one for each row, not {found.shape}")
    if not (measure.weighted or measure.equal_weights):
        raise ValueError(
            "metric returns one number, and the rows' weights may differ: give it a parameter "
            "sample_weight, or return a number for each row"
        )
    return found


def _weighted_mean(errors: Any, weight: Any) -> Any:
    xp = namespace(errors, weight)
    return (
        xp.sum(xp.where((weight > 0) | xp.isfinite(errors), errors, 0) * weight, -1) / weight.sum()
    )

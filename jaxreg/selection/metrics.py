"""Each row's prediction error, and how the folds' errors are pooled."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import namespace
from jaxreg.model.custom import Loss

METRICS = ("mse", "deviance", "mae")


def row_errors(metric: str, loss: Loss | None, y: Any, eta: Any) -> Array:
    """Each row's error. The deviance is twice the loss, which is the squared error by default."""
    if metric == "deviance" and loss is not None:
        return 2 * loss(y, eta)
    return jnp.abs(y - eta) if metric == "mae" else jnp.square(y - eta)


def pool(fold_errors: Any, fold_weights: Any) -> tuple[Any, Any]:
    """The weighted mean of the errors (..., K, L) over the folds, and its standard error."""
    xp = namespace(fold_errors, fold_weights)
    counted = (fold_weights > 0)[:, None]
    share = (fold_weights / fold_weights.sum())[:, None]
    fold_errors = xp.where(counted | xp.isfinite(fold_errors**2), fold_errors, 0)
    error = xp.sum(share * fold_errors, -2)
    spread = xp.sum(share * (fold_errors - error[..., None, :]) ** 2, -2)
    variance = spread / xp.maximum(counted.sum() - 1, 1)
    se = xp.where(variance == 0, 0, xp.sqrt(xp.where(variance == 0, 1, variance)))
    return error, xp.where(counted.sum() > 1, se, xp.nan)

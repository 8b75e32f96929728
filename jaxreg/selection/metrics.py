"""Each row's prediction error, and how the folds' errors are pooled."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import namespace

METRICS: dict[str, Callable[[Array], Array]] = {
    "mse": jnp.square,
    "deviance": jnp.square,
    "mae": jnp.abs,
}


def pool(fold_errors: Any, fold_weights: Any) -> tuple[Any, Any]:
    """The weighted mean of the errors (..., K, L) over the folds, and its standard error."""
    xp = namespace(fold_errors, fold_weights)
    counted = (fold_weights > 0)[:, None]
    share = (fold_weights / fold_weights.sum())[:, None]
    error = xp.sum(share * xp.where(counted, fold_errors, 0), -2)
    spread = xp.sum(share * xp.where(counted, fold_errors - error[..., None, :], 0) ** 2, -2)
    variance = spread / xp.maximum(counted.sum() - 1, 1)
    se = xp.where(variance == 0, 0, xp.sqrt(xp.where(variance == 0, 1, variance)))
    return error, xp.where(counted.sum() > 1, se, xp.nan)

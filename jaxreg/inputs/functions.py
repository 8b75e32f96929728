"""Checking and capturing a user's own loss and penalty."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.function import capture
from jaxreg.model.custom import CustomLoss, CustomPenalty
from jaxreg.model.groups import GroupLasso
from jaxreg.model.losses import Family
from jaxreg.model.penalties import BuiltIn


def of_regression(
    family: Family, loss: Any, penalties: Sequence[Any], default_grid: bool
) -> Callable[[int, Any], Any]:
    """A function that gives the core's loss and penalties, for p columns and a dtype."""
    built_in = BuiltIn | GroupLasso
    if default_grid and not all(isinstance(x, built_in) for x in penalties):
        raise ValueError(
            "lams must be a list of values, or lam be given, since your own penalty has no grid"
        )

    def parts(p: int, dtype: Any) -> tuple[Family, Any]:
        own = isinstance(family, CustomLoss)
        return (
            CustomLoss(capture(_one_row, loss, dtype, (), ())) if own else family,
            [
                x
                if isinstance(x, built_in)
                else CustomPenalty(capture(prox, x, dtype, (p,), (), (p,)))
                for x in penalties
            ],
        )

    return parts


def check_penalty(penalty: Any) -> None:
    """Refuse anything that is not a penalty."""
    methods = (getattr(penalty, name, None) for name in ("value", "prox"))
    if isinstance(penalty, type) or not all(map(callable, methods)):
        raise ValueError(
            "penalty must be one such as Ridge() or Lasso(), or an object with the methods "
            f"value(c, level) and prox(v, step, level), got {penalty!r}"
        )


def prox(penalty: Any, v: Array, step: Array, level: Array) -> Array:
    """The penalty's proximal map, with its shape checked."""
    c = penalty.prox(v, step, level)
    if jnp.shape(c) != v.shape:
        raise ValueError(f"penalty.prox must keep the shape {v.shape}, but gave {jnp.shape(c)}")
    return c


def _one_row(loss: Any, y: Array, eta: Array) -> Array:
    value = jnp.asarray(loss(y[None], eta[None]))
    if value.size != 1:
        raise ValueError(f"loss must give one number per row, but for one it gave {value.shape}")
    return value.reshape(())

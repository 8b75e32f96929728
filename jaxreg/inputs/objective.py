"""Checking the arguments of `minimize`, and posing them as a problem in one flat vector."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import namespace
from jaxreg.base.function import capture
from jaxreg.inputs import arrays, functions
from jaxreg.inputs.boundary import Boundary, boundary_with
from jaxreg.solvers.objective import Objective


def read_objective(
    fn: Any, penalty: Any, x0: Any, args: Any, factor: Any, *others: Any
) -> tuple[Objective, Boundary, Callable[[Any], Any]]:
    """The problem, the call's boundary, and the map from a flat vector back to the pytree."""
    if not callable(fn):
        raise ValueError(f"fn must be a function, got {fn!r}")
    if not isinstance(args, tuple | list):
        raise ValueError(f"args must be a tuple of further arguments, got a {type(args).__name__}")
    functions.check_penalty(penalty)
    given, tree = jax.tree.flatten(x0)
    leaves = [arrays.finite("x0", arrays.numbers("x0", leaf)) for leaf in given]
    shapes, ends = [x.shape for x in leaves], np.cumsum([x.size for x in leaves], dtype=int)
    if not ends.any():
        raise ValueError("x0 holds no numbers")

    def split(x: Any) -> list[Any]:
        parts = namespace(x).split(x, ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def unflatten(x: Any) -> Any:
        return jax.tree.unflatten(tree, split(x))

    def smooth(bound: Any, x: Array) -> Array:
        value = bound[0](unflatten(x), *bound[1])
        if not jnp.isscalar(value):
            raise ValueError(f"fn must return one number, got {jax.tree.map(jnp.shape, value)}")
        return jnp.asarray(value)

    def total(penalty: Any, x: Array, level: Array) -> Array:
        return jnp.stack(
            [jnp.sum(v) for v in map(penalty.value, split(x), split(level), strict=True)]
        ).sum()

    def prox(penalty: Any, v: Array, step: Array, level: Array) -> Array:
        pairs = zip(split(v), split(level), strict=True)
        return _join([functions.prox(penalty, v, step, level) for v, level in pairs])

    def captured(dtype: Any) -> Objective:
        return Objective(
            capture(smooth, (fn, args), dtype, start.shape),
            capture(total, penalty, dtype, start.shape, start.shape),
            capture(prox, penalty, dtype, start.shape, (), start.shape),
            factors,
            start.astype(dtype),
        )

    start, factors = _join(leaves), _factors(factor, x0)
    edge, objective = boundary_with(captured, given[0], start, args, factors, others)
    return objective, edge, unflatten


def _factors(factor: Any, x0: Any) -> Any:
    """One factor for each entry of x0, from a number, or from a prefix of its tree."""

    def spread(value: Any, subtree: Any) -> list[Any]:
        value = arrays.numbers("penalty_factor", value)
        return [namespace(value).broadcast_to(value, np.shape(x)) for x in jax.tree.leaves(subtree)]

    factor = 1.0 if factor is None else factor
    try:
        one_array = jax.tree_util.treedef_is_leaf(jax.tree.structure(x0))
        spread_out = spread(factor, x0) if one_array else jax.tree.map(spread, factor, x0)
    except ValueError as error:
        raise ValueError(f"penalty_factor must be a number, or match x0: {error}") from None
    return arrays.not_negative("penalty_factor", _join(jax.tree.leaves(spread_out)).astype(float))


def _join(leaves: list[Any]) -> Any:
    return namespace(*leaves).concatenate([x.ravel() for x in leaves])

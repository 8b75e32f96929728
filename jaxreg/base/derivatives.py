"""Tools for giving a value derivatives that do not come from the code that computed it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

Rule = Callable[[Any, Any, Any], Any]


def tangent[T](fn: Callable[[Any], T], primal: Any, dot: Any) -> T:
    """The derivative of fn at the tree `primal` along `dot`. Leaves at rest cost nothing."""
    leaves, tree = jax.tree.flatten(primal)
    moving = {
        i: x
        for i, x in enumerate(jax.tree.leaves(dot))
        if not isinstance(x, SymbolicZero) and x.dtype != jax.dtypes.float0
    }

    def of_moving(some: dict[int, Any]) -> T:
        return fn(jax.tree.unflatten(tree, [some.get(i, x) for i, x in enumerate(leaves)]))

    return jax.jvp(of_moving, ({i: leaves[i] for i in moving},), (moving,))[1]


def with_derivatives[T](value: T, formula: Callable[..., T], *args: Any) -> T:
    """`value`, which equals `formula(*args)` and takes its derivatives from it.

    The formula runs only under differentiation, so the value may come by a quicker or more
    accurate route that has no derivative. The formula must not close over traced values.
    """
    return with_rule(value, lambda _, args, dot: tangent(lambda a: formula(*a), args, dot), args)


def with_rule[T](value: T, rule: Rule, args: Any) -> T:
    """`value`, whose tangent is `rule(value, args, tangents of args)`, to any order."""
    return _value(rule, jax.lax.stop_gradient(value), args)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _value(rule: Rule, value: Any, args: Any) -> Any:
    # JAX 0.10 inlines this body when it differentiates a scan in reverse, and a second derivative
    # would silently lose the rule. A linear solve is never inlined, so one that costs nothing
    # holds a copy: x - s * zero = value, with s = 1.
    def system(z: Array) -> Array:
        return z - z[-1] * jnp.append(ravel_pytree(_zero(rule, value, args))[0], 0)

    def solve(_: Any, rhs: Array) -> Array:
        return rhs

    flat, unflatten = ravel_pytree(value)
    return unflatten(jax.lax.custom_linear_solve(system, jnp.append(flat, 1), solve, solve)[:-1])


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _zero(rule: Rule, value: Any, args: Any) -> Any:
    return jax.tree.map(lambda x: jnp.where(x == x, 0, jnp.zeros_like(x)), value)  # batched as x is


def _jvp(fn: Callable[..., Any], rule: Rule, primals: Any, dots: Any) -> tuple[Any, Any]:
    return fn(rule, *primals), rule(_value(rule, *primals), primals[1], dots[1])


_value.defjvp(partial(_jvp, _value), symbolic_zeros=True)
_zero.defjvp(partial(_jvp, _zero), symbolic_zeros=True)

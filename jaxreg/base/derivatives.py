"""Tools for giving a value derivatives that do not come from the code that computed it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from jaxreg.base.settings import usual_settings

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
    return value


@partial(_value.defjvp, symbolic_zeros=True)
@usual_settings()
def _(rule: Rule, primals: Any, dots: Any) -> tuple[Any, Any]:
    value = _value(rule, *primals)
    return value, rule(value, primals[1], dots[1])

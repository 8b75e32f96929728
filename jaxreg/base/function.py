"""A user's function as a pytree, so that it can be an argument of a jitted program."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy from jax.extend.core import jaxpr_as_fun

from jaxreg.base.tree import Record, static


class _Program:
    """A traced function. Two are equal if they compute the same, and then compile only once."""

    def __init__(self, jaxpr: Any, source: Any) -> None:
        self.jaxpr = jaxpr
        self.key = source, str(jaxpr), tuple(_buried_constants(jaxpr))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Program) and self.key == other.key


class Function(Record):
    """A function from arrays to an array. `arrays` holds all the data that it refers to."""

    arrays: list[Any]
    program: _Program = static()

    def __call__(self, *inputs: Any) -> Array:
        """The value, for inputs of the shapes that it was captured with."""
        jaxpr = self.program.jaxpr
        pairs = zip(map(jnp.asarray, [*self.arrays, *inputs]), jaxpr.in_avals, strict=True)
        values = [x if x.dtype == aval.dtype else x.astype(aval.dtype) for x, aval in pairs]
        return jaxpr_as_fun(jaxpr)(*values)[0]


def capture(fn: Callable[..., Array], bound: Any, dtype: Any, *shapes: tuple[int, ...]) -> Function:
    """Trace `fn(bound, *inputs)`, for inputs of these shapes.

    The arrays and floats in the tree `bound` become leaves, and so do the arrays that fn closes
    over. New values therefore compile nothing, and traced ones get their derivatives.
    """
    leaves, tree = jax.tree.flatten(bound)
    data = {i: x for i, x in enumerate(leaves) if isinstance(x, float | np.ndarray | Array)}

    def spec(x: Any) -> jax.ShapeDtypeStruct:
        real = jnp.issubdtype(jnp.result_type(x), jnp.floating)
        return jax.ShapeDtypeStruct(np.shape(x), dtype if real else jnp.result_type(x))

    def flat(*inputs: Array) -> Array:
        traced = dict(zip(data, inputs, strict=False))
        rebuilt = jax.tree.unflatten(tree, [traced.get(i, x) for i, x in enumerate(leaves)])
        return jnp.asarray(fn(rebuilt, *inputs[len(data) :]), dtype)

    inputs = [*map(spec, data.values()), *(jax.ShapeDtypeStruct(s, dtype) for s in shapes)]
    closed = jax.make_jaxpr(flat)(*inputs)
    # The program outlives this call in JAX's cache, so it must not hold on to the constants.
    opened = jax.make_jaxpr(partial(jax.core.eval_jaxpr, closed.jaxpr))(closed.consts, *inputs)
    source = tuple(getattr(x, "__code__", type(x)) for x in leaves if callable(x))
    return Function([*closed.consts, *data.values()], _Program(opened, source))


def _buried_constants(jaxpr: Any) -> Iterator[bytes]:
    """The data that inner jitted functions close over, which a jaxpr's text leaves out."""
    for equation in jaxpr.eqns:
        for inner in jax.tree.leaves(equation.params):
            if hasattr(inner, "eqns"):
                yield from (np.asarray(x).tobytes() for x in getattr(inner, "consts", ()))
                yield from _buried_constants(inner)

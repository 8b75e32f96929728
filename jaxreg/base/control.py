"""Control flow that reads the same eagerly and under `jit` and `vmap`.

The drivers are plain Python over jitted stages. Run eagerly, they branch on values, so a stage
that is never needed is never compiled. Traced, the same lines become `cond` and `scan`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.devices import for_cpu, on_host
from jaxreg.base.devices import is_tracer as is_tracer
from jaxreg.base.numerics import apart
from jaxreg.base.programs import jit
from jaxreg.base.settings import usual_settings
from jaxreg.base.threads import in_threads


def known(x: Any) -> Any:
    """x as a NumPy array, unless it is a tracer. Arithmetic on it then compiles nothing."""
    return x if is_tracer(x) else on_host(x)


def pick[T](tree: T, i: Any) -> T:
    """Entry i of every leaf."""
    if is_tracer(i):
        return _picked(tree, i)
    return jax.tree.map(lambda x: known(x)[i], tree)


@functools.partial(jit, inline=True)
def _picked(tree: Any, i: Array) -> Any:
    """Under an eager `vmap`, each operation of indexing would be a program of its own."""
    return jax.tree.map(lambda x: x[i], tree)


def in_rows(items: np.ndarray, size: int) -> np.ndarray:
    """The items in rows of one length, which share a program. The first ones fill up the last."""
    return np.resize(items, (-(-len(items) // size), size, *items.shape[1:]))


def namespace(*arrays: Any) -> Any:
    """NumPy for NumPy arrays, which spares a compilation per operation, and JAX otherwise."""
    return jnp if any(isinstance(x, Array) for x in arrays) else np


@jax.custom_batching.custom_vmap
def largest_of_lanes(x: Array) -> Array:
    """The maximum of a scalar over every enclosing `vmap`.

    Branching on it keeps a real branch. A batched predicate would run both sides, and copy the
    shared X for each lane.
    """
    return x


@largest_of_lanes.def_vmap
def _(size: int, batched: Sequence[bool], x: Array) -> tuple[Array, bool]:
    return largest_of_lanes(jnp.max(x)), False


def either[T](chosen: Any, this: T, otherwise: Any) -> T:
    """`jnp.where`, leaf by leaf."""
    return jax.tree.map(functools.partial(jnp.where, chosen), this, otherwise)


def when[T](needed: Any, step: Callable[[T], T], value: T) -> T:
    """`step(value)` if needed, and otherwise `value` at no cost."""
    if not is_tracer(needed):
        return step(value) if needed else value

    def guarded(old: T) -> T:
        return either(needed, step(old), old)

    anywhere = largest_of_lanes(needed)
    if not is_tracer(anywhere):
        return guarded(value) if anywhere else value
    return jax.lax.cond(anywhere, guarded, lambda old: old, value)


def until[T](going: Callable[[T], Any], step: Callable[[T], T], value: T, *, traced: bool) -> T:
    """`step(value)` again and again, until it is no longer `going`."""
    if traced:
        return jax.lax.while_loop(going, step, value)
    while going(value):
        value = step(value)
    return value


def by_size[T](need: Array, sizes: Sequence[int], run: Callable[[int], T]) -> T:
    """`run(size)` for the first of the rising sizes that covers the need, or for the last."""
    if len(sizes) == 1:
        return run(sizes[0])
    return jax.lax.switch(covering(need, sizes), [lambda s=s: run(s) for s in sizes])


def covering(need: Array, sizes: Sequence[int]) -> Array:
    """The place of the size that `by_size` takes, which all lanes share."""
    return largest_of_lanes(jnp.sum(need > np.array(sizes[:-1], np.int32), dtype=jnp.int32))


def each[T](job: Callable[[Any], T], count: int, *, traced: bool, batch: int = 1) -> T:
    """Stack `job(i)` for i < count, `batch` jobs at a time under `vmap`.

    Eagerly, the batches share the machine's cores, and the results are NumPy arrays.
    """
    batch = -(-count // -(-count // batch))
    lanes = np.minimum(np.arange(count + -count % batch), count - 1).reshape(-1, batch)
    if traced and batch == 1:
        return jax.lax.map(job, lanes[:, 0])
    if traced:
        found = jax.lax.map(jax.vmap(job), lanes)
        # Apart from their uses, which can then overwrite them.
        return jax.tree.map(lambda x: apart(x.reshape(lanes.size, *x.shape[2:])[:count]), found)

    def run(some: np.ndarray) -> T:
        if batch == 1:
            return jax.tree.map(lambda x: on_host(x)[None], job(some[0]))
        return jax.tree.map(on_host, jax.vmap(job)(some))

    parts = in_threads([functools.partial(run, some) for some in lanes])
    return jax.tree.map(lambda *x: np.concatenate(x)[:count], *parts)


def in_lanes[T](fn: Callable[..., T], heavy: Any, *light: Any) -> T:
    """`fn(heavy, *light)`, without derivatives, and in bounded memory under `vmap`.

    Where lanes differ in `heavy`, each may need temporaries as large as its largest array. They
    then go through a few at a time. fn must not close over traced values.
    """
    call = jax.custom_batching.custom_vmap(fn)

    @call.def_vmap
    @usual_settings()
    def _(size: int, batched: Sequence[Any], *args: Any) -> tuple[T, Any]:
        axes = jax.tree.map(lambda moving: 0 if moving else None, tuple(batched))
        pairs = list(zip(jax.tree.leaves(args[0]), jax.tree.leaves(batched[0]), strict=True))
        entries = max(x.size // size if moving else x.size for x, moving in pairs)
        on_cpu = min(max(16 * entries, 2**16), 2**19)  # within its caches, and worth a thread
        budget = on_cpu if for_cpu() else 2**26
        batch = max(1, budget // entries) if any(moving for _, moving in pairs) else size
        near = range(batch - batch // 4, min(batch + batch // 4, size) + 1)
        batch = max((x for x in near if size % x == 0), default=batch)  # spares the results a copy

        def lanes(*args: Any) -> T:
            if batch >= size:
                return jax.vmap(fn, axes)(*args)

            def lane(i: Array) -> T:
                return fn(*jax.tree.map(lambda x, on: x[i] if on else x, args, tuple(batched)))

            return each(lane, size, traced=True, batch=batch)

        found = in_lanes(lanes, *args)
        return found, jax.tree.map(lambda _: True, found)

    return call(*jax.lax.stop_gradient((heavy, *light)))


def together(*jobs: Callable[[], Any], traced: bool, shares: Sequence[float] = ()) -> list[Any]:
    """The results of independent jobs, which run side by side if they can."""
    return [job() for job in jobs] if traced else in_threads(jobs, shares)

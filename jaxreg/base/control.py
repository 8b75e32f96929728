"""Control flow that reads the same eagerly and under `jit` and `vmap`.

The drivers are plain Python over jitted stages. Run eagerly, they branch on values, so a stage
that is never needed is never compiled. Traced, the same lines become `cond` and `scan`.
"""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")


def is_tracer(x: Any) -> bool:
    """Whether x stands for a value that is not known yet."""
    return isinstance(x, jax.core.Tracer)


def known(x: Any) -> Any:
    """x as a NumPy array, unless it is a tracer. Arithmetic on it then compiles nothing."""
    return x if is_tracer(x) else np.asarray(x)


def pick(tree: T, i: Any) -> T:
    """Entry i of every leaf."""
    if is_tracer(i):
        return jax.tree.map(lambda x: jnp.asarray(x)[i], tree)
    return jax.tree.map(lambda x: known(x)[i], tree)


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


def when(needed: Any, step: Callable[[T], T], value: T) -> T:
    """`step(value)` if needed, and otherwise `value` at no cost."""
    if not is_tracer(needed):
        return step(value) if needed else value

    def guarded(old: T) -> T:
        return jax.tree.map(lambda new, old: jnp.where(needed, new, old), step(old), old)

    anywhere = largest_of_lanes(needed)
    if not is_tracer(anywhere):
        return guarded(value) if anywhere else value
    return jax.lax.cond(anywhere, guarded, lambda old: old, value)


def by_size(need: Array, sizes: Sequence[int], run: Callable[[int], T]) -> T:
    """`run(size)` for the first of the rising sizes that covers the need, or for the last."""
    if len(sizes) == 1:
        return run(sizes[0])
    choice = sum((need > size).astype(jnp.int32) for size in sizes[:-1])
    return jax.lax.switch(largest_of_lanes(choice), [lambda s=s: run(s) for s in sizes])


def each(
    job: Callable[[Any], T],
    count: int,
    *,
    traced: bool,
    batch: int = 1,
    progress: bool | None = False,
) -> T:
    """Stack `job(i)` for i < count, `batch` jobs at a time under `vmap`.

    Eagerly, the batches share the machine's cores, and the results are NumPy arrays.
    """
    if traced:
        return jax.lax.map(job, jnp.arange(count), batch_size=batch if batch > 1 else None)

    def run(first: int) -> T:
        if batch == 1:
            return jax.tree.map(lambda x: np.asarray(x)[None], job(np.int64(first)))
        lanes = np.minimum(np.arange(first, first + batch), count - 1)  # one shape for all
        return jax.tree.map(lambda x: np.asarray(x)[: count - first], jax.vmap(job)(lanes))

    batch = -(-count // -(-count // batch))
    parts = _in_threads([lambda i=i: run(i) for i in range(0, count, batch)], progress)
    return jax.tree.map(lambda *x: np.concatenate(x), *parts)


def together(*jobs: Callable[[], Any], traced: bool) -> list[Any]:
    """The results of independent jobs, which run side by side if they can."""
    return [job() for job in jobs] if traced else _in_threads(jobs, False)


def _in_threads(jobs: Sequence[Callable[[], T]], progress: bool | None) -> list[T]:
    if len(jobs) == 1:
        return [jobs[0]()]
    x64, device = jax.enable_x64.value, jax.default_device.value

    def run(job: Callable[[], T]) -> T:
        with jax.enable_x64(x64), jax.default_device(device):  # both scopes are per thread
            return job()

    # LAPACK's own threads would spin against ours, which costs a factor of three.
    with (
        _native_pools().limit(limits=1, user_api="blas"),
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        results: Iterable[T] = pool.map(run, jobs)
        if progress is not False:
            hidden = None if progress is None else False
            results = tqdm(results, total=len(jobs), delay=2, leave=False, disable=hidden)
        return list(results)


@functools.cache
def _native_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the LAPACK that JAX will call)

    return ThreadpoolController()

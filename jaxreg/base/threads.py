"""Sharing the machine's cores between independent eager jobs."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar

import jax
lazy from threadpoolctl import ThreadpoolController

from jaxreg.base import progress
from jaxreg.base.settings import usual_settings

_limited = threading.Lock()
_in_order = ContextVar("in order", default=False)


def in_threads[T](jobs: Sequence[Callable[[], T]], shares: Sequence[float] = ()) -> list[T]:
    """The jobs' results. `shares` says how long each should take, if they are not alike.

    After an error or a Ctrl-C, it does not wait for the jobs that are under way.
    """
    if len(jobs) == 1:
        return [jobs[0]()]
    x64, device = jax.enable_x64.value, jax.default_device.value

    @usual_settings()
    def run(job: Callable[[], T], task: progress.Task) -> T:
        with jax.enable_x64(x64), jax.default_device(device), task.running():  # all per thread
            return job()

    tasks = progress.split(shares or [1] * len(jobs))
    if _in_order.get():
        return list(map(run, jobs, tasks, strict=True))
    pool = ThreadPoolExecutor(os.process_cpu_count(), "jaxreg")
    try:
        with one_blas_thread():
            futures = [pool.submit(run, *pair) for pair in zip(jobs, tasks, strict=True)]
            # An endless wait would miss Ctrl-C on Windows, and once polars has been imported.
            while wait(futures, 0.1, FIRST_EXCEPTION).not_done:
                for future in filter(Future.done, futures):
                    future.result()
            return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def in_order() -> Iterator[None]:
    """A scope without threads. Devices that exchange data must all run programs in one order."""
    token = _in_order.set(True)
    try:
        yield
    finally:
        _in_order.reset(token)


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """A scope without LAPACK's own threads, which spin against others at many times the cost.

    The limit is the whole process's. A scope that opens within another leaves it alone, or it
    would put back that other's limit for good.
    """
    with contextlib.ExitStack() as stack:
        if _limited.acquire(blocking=False):
            stack.callback(_limited.release)
            stack.enter_context(_native_pools().limit(limits=1, user_api="blas"))
        yield


@functools.cache
def _native_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the LAPACK that JAX will call)

    return ThreadpoolController()

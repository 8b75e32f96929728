"""The package's compiled programs, which must not pile up in a loop over many shapes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
lazy import psutil

# Programs are kept while there are fewer, or the process is smaller. Some 3 GB of small ones would
# use up the memory maps that Linux allows a process.
_FEW, _BYTES = 300, 2**31
_functions: list[Any] = []
_traces = 0


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, with programs that `trim` can drop."""

    @functools.wraps(function)
    def counted(*args: Any, **keywords: Any) -> Any:
        global _traces
        _traces += 1
        return function(*args, **keywords)

    _functions.append(compiled := jax.jit(counted, **options))
    return compiled


def trim() -> None:
    """Drop the programs, if they are many and the process is large. The user's own are kept."""
    global _traces
    if _traces < _FEW:
        return
    if psutil.Process().memory_info().rss > min(_BYTES, psutil.virtual_memory().total / 4):
        _traces = 0
        for function in _functions:
            function.clear_cache()

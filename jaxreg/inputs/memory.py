"""Refusing, before any work, what cannot fit in memory."""

from typing import Any

lazy import psutil


def capacity(device: Any = None) -> int:
    """The bytes that an accelerator lets JAX use, or else the host's memory."""
    stats = device.memory_stats() if device is not None else None
    return stats["bytes_limit"] if stats else psutil.virtual_memory().total


def check(size: float, what: str, advice: str, device: Any = None) -> None:
    """Refuse so many bytes, unless they fit."""
    if size > 2**24 and size > (limit := capacity(device)):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, and there are {limit / 1e9:,.1f} GB: {advice}"
        )

"""Plain-text tables and phrases for summaries."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Text(str):
    """A string that shows itself unquoted at a prompt or in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def cell(value: Any) -> str:
    """A value in few digits. An array, which has an entry per target, shows as its range."""
    if isinstance(value, str):
        return value
    values = np.asarray(value)
    ends = [
        f"{x:.5g}" if values.dtype.kind == "f" else str(x) for x in (values.min(), values.max())
    ]
    return " to ".join(dict.fromkeys(ends))


def table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns: the first to the left, and the others to the right."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def status(gap: Any, converged: Any) -> str:
    """Whether the answers are certified. Those that were never computed have a NaN gap."""
    gap, converged = np.asarray(gap), np.asarray(converged)
    failed = np.count_nonzero(~converged & ~np.isnan(gap))
    worst = f"gap {np.max(gap, where=~np.isnan(gap), initial=0):.1e}"
    if converged.any() and not failed:
        return f"converged, {worst}"
    return f"NOT CONVERGED, {worst}" if gap.size == 1 else f"{failed} NOT CONVERGED, {worst}"

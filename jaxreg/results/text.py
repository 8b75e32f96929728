"""Tables and phrases for summaries, as plain text and as HTML."""

import html
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np


class Summary(str):
    """A title, a table and notes: a string that shows unquoted, and as a table in a notebook."""

    markup: str

    @classmethod
    def of(
        cls,
        title: str,
        header: Sequence[str],
        rows: Iterable[Sequence[Any]],
        notes: Iterable[str] = (),
    ) -> Self:
        """The summary. Empty notes are left out."""
        lines = [list(header), *([cell(value) for value in row] for row in rows)]
        notes = list(filter(None, notes))
        summary = cls("\n".join([title, *_aligned(lines), *notes]))
        summary.markup = _markup(title, lines, notes)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.markup


def cell(value: Any) -> str:
    """A value in few digits. An array, which has an entry per target, shows as its range."""
    if isinstance(value, str):
        return value
    values = np.asarray(value)
    ends = [
        f"{x:.5g}" if values.dtype.kind == "f" else str(x) for x in (values.min(), values.max())
    ]
    return " to ".join(dict.fromkeys(ends))


def more(count: int, things: str) -> str:
    """A note on what a table leaves out, if anything."""
    return f"... and {count} {things}" if count > 0 else ""


def spaced(count: int, most: int) -> np.ndarray:
    """Evenly spaced indices, with both ends."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def status(gap: Any, converged: Any) -> str:
    """Whether the answers are certified. Those that were never computed have a NaN gap."""
    gap, converged = np.asarray(gap), np.asarray(converged)
    failed = np.count_nonzero(~converged & ~np.isnan(gap))
    worst = f"gap {np.fmax.reduce(gap, None):.1e}"
    if converged.any() and not failed:
        return f"converged, {worst}"
    return f"NOT CONVERGED, {worst}" if gap.size == 1 else f"{failed} NOT CONVERGED, {worst}"


def _aligned(lines: list[list[str]]) -> list[str]:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:], strict=True)]
        ).rstrip()
        for line in lines
    ]


def _markup(title: str, lines: list[list[str]], notes: list[str]) -> str:
    def row(tag: str, line: list[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{"right" if i else "left"}">{html.escape(text)}</{tag}>'
            for i, text in enumerate(line)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", line) for line in lines[1:])
    return (  # the classes keep MathJax from reading dollar signs in names
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(title)}</b></p>'
        f"<table><thead>{row('th', lines[0])}</thead><tbody>{body}</tbody></table>"
        + "".join(f"<p><small>{html.escape(note)}</small></p>" for note in notes)
        + "</div>"
    )

"""The arguments that name columns, or terms of several columns."""

from typing import Any

import numpy as np

from jaxreg.inputs import arrays
from jaxreg.inputs.encoding import Encoding, members
from jaxreg.selection.stepwise import Search


def read_terms(encoding: Encoding, groups: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Each column's term, and the terms' names in the order of their first columns."""
    if groups is None:
        return encoding.term, tuple(encoding.terms)
    groups = encoding.spread("groups", groups)
    ids = arrays.labels("groups", groups, len(encoding.labels), "columns")
    first = np.unique(ids, return_index=True)[1]
    return np.argsort(np.argsort(first))[ids], tuple(np.ravel(groups)[np.sort(first)].tolist())


def read_search(
    term: np.ndarray,
    names: tuple[Any, ...],
    direction: Any,
    start: Any,
    scope: tuple[Any, Any],
    criterion: Any,
    sigma2: Any,
    max_steps: Any,
) -> Search:
    """The checked arguments of `stepwise`."""
    arrays.choice("direction", direction, ["both", "forward", "backward"])
    lower = members("lower", () if scope[0] is None else scope[0], names)
    upper = np.ones_like(lower) if scope[1] is None else members("upper", scope[1], names)
    if np.any(lower & ~upper):
        raise ValueError(
            f"lower has {names[np.argmax(lower & ~upper)]!r}, so upper must have it too"
        )
    fallback = lower if start is None and direction == "both" else None
    start = ("null" if direction == "forward" else "full") if start is None else start
    if isinstance(start, str) and start in ("null", "full"):
        start = lower if start == "null" else upper
    else:
        start = members("start", start, names, "'null', 'full' or ") | lower
    if np.any(start & ~upper):
        raise ValueError(
            f"start has {names[np.argmax(start & ~upper)]!r}, so upper must have it too"
        )
    if isinstance(criterion, str):
        arrays.choice("criterion", criterion, ["aic", "bic"], "a cost per df, or ")
        cost = 2.0 if criterion == "aic" else None
    else:
        cost = arrays.amount("criterion, as a cost per df,", criterion)
    return Search(
        term=term,
        start=start,
        addable=upper & (direction != "backward"),
        droppable=~lower & (direction != "forward"),
        cost=cost,
        sigma2=None if sigma2 is None else arrays.amount("sigma2", sigma2, positive=True),
        fallback=fallback,
        max_steps=arrays.limit("max_steps", max_steps, 0),
    )

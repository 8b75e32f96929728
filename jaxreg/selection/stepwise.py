"""Stepwise selection: at each step, the one move of a term that lowers the criterion most."""

from typing import Any

import numpy as np

from jaxreg.base.tree import Record
from jaxreg.selection import least_squares, paths, rules
from jaxreg.selection.least_squares import Reduced, Sweeps
from jaxreg.selection.model import Job

_TIE = 1e-9  # criteria that are closer than this are equal


class Search(Record):
    """What may move, over T terms.

    Attributes:
        term: (p,), each column's term.
        start, addable, droppable: (T,) masks.
        cost: per degree of freedom. None for BIC's log n.
        fallback: the start to use if that one would be saturated. None if there is no other.
    """

    term: Any
    start: Any
    addable: Any
    droppable: Any
    cost: float | None
    sigma2: float | None
    fallback: Any
    max_steps: int


class Table(Record):
    """The moves from one model, from the best to the worst. Staying is the move of term -1.

    Attributes:
        model: (T,), the terms that are in.
        df, sum_of_squares: how much the move changes the rank and the RSS.
        rss, criterion: after the move.
    """

    model: Any
    term: Any
    df: Any
    sum_of_squares: Any
    rss: Any
    criterion: Any


class Outcome(Record):
    """The search's record. `aliased` (p,) marks the columns that add nothing to the last model."""

    tables: list[Table]
    aliased: Any
    saturated: Any
    fit: tuple[paths.Estimates, paths.Overall]


def stepwise(job: Job, search: Search) -> Outcome:
    """Run the search."""
    data = least_squares.reduce(job)
    model, fit = _start(data, search), Sweeps(data)
    tables: list[Table] = []
    protected_first = np.argsort(search.droppable[search.term], kind="stable")
    aliased = np.zeros(len(data.Z), bool)
    while True:
        fit.move_to(protected_first[model[search.term[protected_first]]])
        if not tables:  # a term with nothing of its own does not start
            aliased = model[search.term] & ~fit.active
            model &= ~search.droppable | (np.bincount(search.term, fit.active) > 0)
        table, saturated = _table(fit, search, model)
        tables.append(table)
        if table.term[0] < 0 or len(tables) > search.max_steps:
            break
        model = model ^ (np.arange(len(model)) == table.term[0])
    aliased = ~fit.active & (aliased | ~fit.changes()[0])
    found = least_squares.refit(data, [np.flatnonzero(fit.active).tolist()], criteria=False)
    return Outcome(tables, aliased, saturated, found)


def _start(data: Reduced, search: Search) -> np.ndarray:
    columns = np.sum(search.start[search.term] & data.Z.any(1))
    if columns < data.room or not columns:
        return search.start.copy()
    if search.fallback is not None:
        return _start(data, search.replace(start=search.fallback, fallback=None))
    raise ValueError(
        f"start has {columns} columns, which can fit the {data.n} rows exactly, so the criterion "
        "has no value there: use direction='forward', or start from fewer terms"
    )


def _table(fit: Sweeps, search: Search, model: np.ndarray) -> tuple[Table, bool]:
    """The table, and whether it leaves out a move that would have saturated the model."""
    data, term, rank = fit.data, search.term, fit.active.sum()
    df, change = (np.bincount(term, x) for x in fit.changes())
    idle = model[term] & ~fit.active
    movable = np.where(model, search.droppable, search.addable)
    for t in np.flatnonzero(movable & ((np.bincount(term) > 1) | (model & idle.any()))):
        if model[t] and not fit.active[term == t].any():
            df[t] = change[t] = 0
        else:
            df[t], change[t] = fit.change(
                np.flatnonzero(term == t), np.flatnonzero(idle & (term != t))
            )
    too_many = movable & ~model & (df > 0) & (rank + df >= data.room)
    moves = np.flatnonzero(movable & ~too_many)
    dropping: np.ndarray = model[moves]
    sign = np.append(0, 1 - 2 * dropping)
    moves, df, change = np.append(-1, moves), np.append(0, df[moves]), np.append(0, change[moves])

    rss = np.maximum(fit.rss - sign * change, 0)
    cost = np.log(data.n) if search.cost is None else search.cost
    score = rules.misfit(np.maximum(rss, data.least_rss), data.n, search.sigma2)
    score += cost * (rank + sign * df + data.n - data.room)
    # Among ties, dropping a term that has no df comes first, then staying, then the first term.
    tied = score <= score.min() + _TIE
    order = np.lexsort((~((sign < 0) & (df == 0)), np.where(tied, -np.inf, score)))
    columns = moves, df.astype(int), change, rss, score
    return Table(model, *(x[order] for x in columns)), bool(too_many.any())

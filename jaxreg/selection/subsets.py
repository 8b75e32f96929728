"""The best subset of each size, by branch and bound.

A node holds some fixed columns and a list of open ones, ranked by how much they matter. Its child
i fixes the first i open columns and discards the next. One QR decomposition gives a node the RSS
of each leading subset with any one later column added. Its inverse gives the cost of discarding
each column and each pair, which ranks every child's list and bounds what the child can reach.
Nodes of one shape are decomposed together.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxreg.base import progress
from jaxreg.base.numerics import triangular
from jaxreg.base.tree import Record
from jaxreg.selection import least_squares, paths
from jaxreg.selection.least_squares import Reduced, Sweeps
from jaxreg.selection.model import Job

_BATCH_ENTRIES = 2**17


class _Nodes(Record):
    """B nodes with m open columns each, in a search for subsets of up to K columns.

    Attributes:
        matrix: (B, r, m + 1), the open columns and y, less what the fixed columns fit.
        open: (B, m), their numbers.
        fixed, count: (B, K) and (B,), the fixed columns and how many there are.
        bound: (B, K + 1), the least RSS that the node could reach at each size, by adding two
            or more columns.
    """

    matrix: Any
    open: Any
    fixed: Any
    count: Any
    bound: Any

    def some(self, rows: Any) -> _Nodes:
        return _Nodes(*(x[rows] for x in vars(self).values()))


class _Best:
    """The best subset so far, and its RSS, for each size from 0 to K."""

    def __init__(self, most: int, least_rss: float) -> None:
        self.rss, self.least_rss = np.full(most + 1, np.inf), least_rss
        self.subsets: list[list[int]] = [[] for _ in self.rss]

    def beaten_by(self, rss: np.ndarray) -> np.ndarray:
        """Where these RSS (..., K + 1) are lower by more than rounding."""
        return rss < self.rss * (1 - 1e-11) - self.least_rss


def best_subsets(
    job: Job, force: tuple[int, ...], max_size: int | None, time_limit: float
) -> tuple[list[np.ndarray], np.ndarray, tuple[paths.Estimates, paths.Overall]]:
    """The subsets from the size of `force` up, whether each is proven best, and their fits."""
    deadline, data = time.monotonic() + time_limit, least_squares.reduce(job)
    p, largest = len(data.Z), max(data.room, len(force), 1)
    if max_size is not None and max_size > largest:
        raise ValueError(f"max_size is {max_size}, but {largest} columns can fit the rows exactly")
    most = (min(p, max(largest - 1, len(force), 1)) if max_size is None else max_size) - len(force)
    best, proven = _Best(most, data.least_rss), np.ones(most + 1, bool)
    if most:
        for left in _search(_root(data, force, most), best, data.tol, deadline):
            proven &= ~best.beaten_by(left.bound).any(0)
    subsets = [list(force)]
    for found, rss in zip(best.subsets[1:], best.rss[1:], strict=True):
        # Past the rank of X, any column is as good as another.
        spare = [min(set(range(p)) - set(subsets[-1]))]
        subsets.append([*force, *found] if rss < np.inf else subsets[-1] + spare)
    subsets, proven = (subsets, proven) if force else (subsets[1:], proven[1:])
    return list(map(np.sort, subsets)), proven, least_squares.refit(data, subsets, criteria=True)


def _root(data: Reduced, force: tuple[int, ...], most: int) -> _Nodes:
    """All the columns that are not forced, in the order of forward selection."""
    fit, order = Sweeps(data), list(force)
    for j in force:
        fit.sweep(j)
    columns = np.vstack([fit.vectors, fit.residual])
    while len(order) < len(data.Z):
        able, gain = fit.changes()
        gain = np.where(able, gain, -1)
        gain[order] = -2
        ranked = np.argsort(-gain, kind="stable")[: len(data.Z) - len(order)]
        order += ranked[: 1 if len(order) < len(force) + most else None].tolist()
        fit.sweep(ranked[0])
    order = order[len(force) :]
    fixed, bound = np.zeros((1, most), int), np.where(np.arange(most + 1) < 2, np.inf, 0)
    matrix = columns[[*order, -1]].T
    return _Nodes(matrix[None], np.array([order]), fixed, np.zeros(1, int), bound[None])


def _search(root: _Nodes, best: _Best, tol: float, deadline: float) -> list[_Nodes]:
    """Explore until the deadline, and return the nodes that are not finished.

    The widest nodes go first, so that batches fill. But a full batch goes before any more children
    are made, which bounds the memory.
    """
    waiting: dict[tuple[int, ...], list[_Nodes]] = defaultdict(list)
    entries: dict[tuple[int, ...], int] = defaultdict(int)
    parents: list[tuple[_Nodes, Iterator[_Nodes], _Nodes]] = []

    def resume(nodes: _Nodes, children: Iterator[_Nodes]) -> None:
        if (upcoming := next(children, None)) is not None:
            parents.append((nodes, children, upcoming))

    resume(root, _expand(root, best, tol))
    start = time.monotonic()
    while (waiting or parents) and (now := time.monotonic()) < deadline:
        progress.reach((now - start) / (deadline - start))
        full = [shape for shape in waiting if entries[shape] >= _BATCH_ENTRIES]
        if parents and not full:
            nodes, children, upcoming = parents.pop()
            shape = upcoming.matrix.shape[:0:-1]
            waiting[shape].append(upcoming)
            entries[shape] += upcoming.matrix.size
            resume(nodes, children)
            continue
        shape = min(full) if full else max(waiting)
        del entries[shape]
        nodes = jax.tree.map(lambda *x: np.concatenate(x), *waiting.pop(shape))
        if (hopeful := best.beaten_by(nodes.bound).any(1)).any():
            nodes = nodes.some(hopeful)
            resume(nodes, _expand(nodes, best, tol))
    return [*(nodes for nodes, _, _ in parents), *itertools.chain(*waiting.values())]


def _expand(nodes: _Nodes, best: _Best, tol: float) -> Iterator[_Nodes]:
    """Score the nodes' own subsets, and give the children that might do better."""
    R, most = triangular(nodes.matrix), len(best.rss) - 1
    m = nodes.open.shape[1]
    depth = min(m, R.shape[1], most - nodes.count.min())
    sound = np.abs(np.diagonal(R[:, :, :m], 0, 1, 2)) > tol
    independent = np.logical_and.accumulate(np.insert(sound, 0, True, 1), 1)
    _score(nodes, R, independent[:, :depth], best, tol)

    floor, cost = _bounds(R, sound, min(depth, m - 2))
    sizes = np.arange(most + 1)
    for i in reversed(range(min(depth - 1, m - 2))):
        count, left = nodes.count + i, m - i - 1
        rows = np.flatnonzero(independent[:, i] & (count + 2 <= most))
        rows = rows[floor[rows, i] < best.rss[count[rows] + 2]]
        if not rows.size:
            continue
        # Discarding d columns costs at least what the dearest of them costs alone.
        own = np.zeros((len(rows), left)) if cost is None else cost[rows, i, i + 1 :]
        order = np.argsort(-own, 1, kind="stable")
        extra = np.pad(np.take_along_axis(own, order, 1), ((0, 0), (0, 1)))
        kept = sizes - count[rows, None]
        bound = floor[rows, i, None] + np.take_along_axis(extra, kept.clip(0, left), 1)
        bound = np.where((kept < 2) | (kept > left), np.inf, np.maximum(bound, nodes.bound[rows]))
        hopeful = best.beaten_by(bound).any(1)
        if hopeful.any():
            rows, order = rows[hopeful], order[hopeful] + i + 1
            picked = np.insert(order, left, m, 1)
            fixed = nodes.fixed[rows]
            np.put_along_axis(
                fixed, nodes.count[rows, None] + np.arange(i), nodes.open[rows, :i], 1
            )
            matrix = R[rows[:, None], i:, picked].mT
            yield _Nodes(
                matrix, nodes.open[rows[:, None], order], fixed, count[rows], bound[hopeful]
            )


def _score(nodes: _Nodes, R: np.ndarray, independent: np.ndarray, best: _Best, tol: float) -> None:
    """Try each node's first i open columns with any later one, for each i that is independent."""
    depth, most = independent.shape[1], len(best.rss) - 1
    below: np.ndarray = np.triu(np.ones((depth, R.shape[1])))
    square, cross = below @ R**2, below @ (R[:, :, :-1] * R[:, :, -1:])
    able = independent[:, :, None] & (square[:, :, :-1] > tol**2)
    gain = np.where(able, cross**2 / np.maximum(square[:, :, :-1], tol**2), -np.inf)
    size = nodes.count[:, None] + np.arange(1, depth + 1)
    rss = np.where(size <= most, np.maximum(square[:, :, -1] - gain.max(2), 0), np.inf)
    for s in np.unique(size[rss < best.rss[size.clip(0, most)]]):
        node, i = np.unravel_index(np.where(size == s, rss, np.inf).argmin(), rss.shape)
        chosen = nodes.open[node, [*range(i), gain[node, i].argmax()]]
        best.subsets[s] = [*nodes.fixed[node, : nodes.count[node]], *chosen]
        best.rss[s] = rss[node, i]


def _bounds(R: np.ndarray, sound: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The RSS without open column i (B, depth), and what j then adds to it (B, depth, m).

    Where the open columns are dependent, the second is zero. Where they outnumber the rows, so is
    the first.
    """
    m = R.shape[2] - 1
    if R.shape[1] <= m:
        return np.zeros((len(R), max(depth, 0))), None
    regular = np.reshape(sound.all(1), (-1, 1))
    triangle: np.ndarray = np.where(regular[:, None], R[:, :m, :m], np.eye(m))
    inverse = np.linalg.inv(triangle)
    coef, H = (inverse @ R[:, :m, m:])[:, :, 0] * regular, inverse @ inverse.mT
    diagonal = np.diagonal(H, 0, 1, 2)
    share = H[:, :depth] / diagonal[:, :depth, None]
    left = diagonal[:, None] - share * H[:, :depth] + 1e-12 * diagonal[:, None]
    cost = (coef[:, None] - share * coef[:, :depth, None]) ** 2 / left
    return R[:, m, m:] ** 2 + (coef**2 / diagonal)[:, :depth], cost

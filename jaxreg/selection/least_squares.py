"""Least squares on subsets of the columns: what stepwise and best-subset search share.

These searches branch at every step on small matrices of changing size, so they run in NumPy. They
work on a square root of Z'Z, which keeps twice the digits of Z'Z itself.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy.linalg.blas import dger

from jaxreg.base.numerics import triangular
from jaxreg.base.tree import Record
from jaxreg.design import moments
from jaxreg.design.forms import Rows
from jaxreg.design.training import training_set
from jaxreg.selection import paths
from jaxreg.selection.model import Job, Model
from jaxreg.solvers.problem import Solution

_ALIASED = 1e-7  # a column of length 1 with less than this to call its own adds nothing


class Reduced(Record):
    """Vectors with the inner products of Z's columns and y, in at most p + 1 dimensions.

    Attributes:
        Z, y: (p, m) and (m,). `y @ y` is the null model's RSS.
        n: the rows with positive weight.
        room: the rank that would fit the rows exactly.
        tol: the length under which a column's residual counts as zero.
    """

    model: Model
    Z: np.ndarray
    y: np.ndarray
    n: int
    room: int
    tol: float

    @property
    def least_rss(self) -> float:
        """An RSS below this is rounding error."""
        return max(1e-24 * float(self.y @ self.y), 1e-300)


def reduce(job: Job) -> Reduced:
    """The job's data, by QR decompositions of blocks of rows."""
    training = training_set(job.data, moments.summarize(job.data, False))
    rows, room = training.design, int(training.scaling.rank_limit)
    assert isinstance(rows, Rows)
    X, weight, centre, unit = map(np.asarray, (rows.X, rows.weight, rows.centre, rows.unit))
    y, blur = np.asarray(training.response.y), np.asarray(training.scaling.blur)
    n, (height, p) = room + job.data.layout.intercept, X.shape
    R, size = np.empty((0, p + 1)), max(4 * p, 2**18 // p)
    for block in (slice(i, i + size) for i in range(0, height, size)):
        more = np.column_stack([(X[block] - centre) * unit, y[block] * n**0.5])
        R = np.vstack([R, np.sqrt(weight[block, None]) * more])
        R = triangular(R) if len(R) > p + 1 else R
    tol = max(_ALIASED, min(4 * blur.max(), 1e-4))
    return Reduced(Model(job, training, None), R.T[:p].copy(), R[:, p].copy(), n, room, tol)


def refit(
    data: Reduced, subsets: Sequence[Sequence[int]], criteria: bool
) -> tuple[paths.Estimates, paths.Overall]:
    """The least-squares fit on each subset. An aliased column gets 0."""
    used = np.unique(np.concatenate([[0], *subsets]).astype(int))
    Z, y = data.Z[used], data.y
    fit = Sweeps(data.replace(Z=Z))
    coef, (rank, gap, rss) = np.zeros((len(subsets), len(data.Z))), np.zeros((3, len(subsets)))
    for i, subset in enumerate(subsets):
        fit.move_to(np.searchsorted(used, subset))
        columns, duals = Z[fit.active], fit.vectors[fit.active]
        b = duals @ y
        b += duals @ (y - b @ columns)
        residual = y - b @ columns
        coef[i, used[fit.active]], rank[i], rss[i] = b, len(b), residual @ residual
        gap[i] = np.abs(columns @ residual).max(initial=0) / (np.linalg.norm(y) or 1)
    model = data.model.with_lams(np.zeros_like(rank))
    found: Any = coef / data.n**0.5, rss / data.n, gap, np.zeros(len(rank), np.int32), rank
    return paths.report(model, Solution(*found)), paths.overall(model, criteria)


class Sweeps:
    """A least-squares fit that columns enter and leave, each by one rank-one sweep.

    An inactive column is held as its residual on the active ones. An active column is held as the
    vector whose product with y is its coefficient. Either way, the change in RSS when it changes
    sides is the square of y's component along that vector.
    """

    def __init__(self, data: Reduced) -> None:
        self.data, self.vectors, self.residual = data, data.Z.copy(), data.y.copy()
        self.active = np.zeros(len(data.Z), bool)

    @property
    def rss(self) -> float:
        """The residual sum of squares."""
        return float(self.residual @ self.residual)

    def changes(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column, whether it can change sides, and the change in RSS if it does."""
        square, along = np.vecdot(self.vectors, self.vectors), self.vectors @ self.residual
        along[self.active] = self.vectors[self.active] @ self.data.y
        able = self.active | (square > self.data.tol**2)
        return able, np.where(able, along**2 / np.where(able, square, 1), 0)

    def change(self, columns: np.ndarray, idle: np.ndarray) -> tuple[int, float]:
        """The change in rank and in RSS if these columns change sides together.

        If they leave, the aliased columns `idle` take over what they can.
        """
        leaving, tol = self.active[columns], self.data.tol
        if not leaving.any():
            _, d, basis = np.linalg.svd(self.vectors[columns], full_matrices=False)
            return int(np.sum(d > tol)), float(np.sum((basis[d > tol] @ self.residual) ** 2))
        vectors: np.ndarray = self.vectors[columns[leaving]]
        basis = np.linalg.qr(vectors.T)[0].T
        if idle.size:
            _, d, turn = np.linalg.svd(self.data.Z[idle] @ basis.T)
            basis = turn[np.sum(d > tol) :] @ basis
        return len(basis), float(np.sum((basis @ self.data.y) ** 2))

    def move_to(self, columns: np.ndarray) -> None:
        """Make these the active columns, less each that is aliased with those before it."""
        for j in np.setdiff1d(np.flatnonzero(self.active), columns):
            self.sweep(j)
        for j in columns[~self.active[columns]]:
            self.sweep(j)

    def sweep(self, j: int | np.integer) -> None:
        """Move column j to the other side, unless it is inactive and aliased."""
        Z, vectors, active = self.data.Z, self.vectors, self.active
        own = vectors[j].copy()
        square = own @ own
        if active[j]:
            share = np.where(active, vectors @ own, -(Z @ own))
            self.residual += own * (own @ self.data.y / square)
        elif square > self.data.tol**2:
            share = vectors @ own
            share[active] = vectors[active] @ Z[j]
            self.residual -= own * (own @ self.residual / square)
        else:
            return
        dger(-1 / square, own, share, a=vectors.T, overwrite_a=True)
        vectors[j], active[j] = own / square, ~active[j]

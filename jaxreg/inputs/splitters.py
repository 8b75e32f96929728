"""Folds for rows that are not exchangeable. They are also splitters in scikit-learn's sense."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxreg.base.control import is_tracer
from jaxreg.inputs import arrays
from jaxreg.selection import folds

Split = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Splitter:
    """A way to make `k` folds, perhaps several times over."""

    k: int
    repeats: int

    def splits(self, n: int, seed: int, strata: Any) -> Iterator[Split]:
        """The training rows and the test rows of each fold. `strata` are those of the loss."""
        raise NotImplementedError

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """The same for scikit-learn, with a seed of 0."""
        return self.splits(np.shape(X)[0], 0, None)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds in all."""
        return self.k * self.repeats

    def _check(self, count: int, things: str) -> None:
        if self.k > count:
            raise ValueError(f"folds has k={self.k}, which is more than the {count} {things}")


@dataclasses.dataclass(frozen=True, eq=False)
class _Shuffled(Splitter):
    groups: Any = dataclasses.field(repr=False)
    strata: Any = dataclasses.field(repr=False)

    def splits(self, n: int, seed: int, strata: Any) -> Iterator[Split]:
        if self.strata is not None:
            strata = arrays.labels("strata", self.strata, n, "rows")
        strata = None if is_tracer(strata) else strata
        groups = None if self.groups is None else arrays.labels("groups", self.groups, n, "rows")
        self._check(*((n, "rows") if groups is None else (groups.max() + 1, "groups")))
        for repeat in range(self.repeats):
            own = [seed, repeat] if repeat else seed
            if groups is None:
                found = folds.shuffled(n, self.k, own, strata)
            else:
                found = folds.grouped(groups, self.k, own, strata)
            yield from found.splits(n)


@dataclasses.dataclass(frozen=True, eq=False)
class _Blocked(Splitter):
    gap: int

    def splits(self, n: int, seed: int, strata: Any) -> Iterator[Split]:
        self._check(n, "rows")
        rows = np.arange(n)
        for test in np.array_split(rows, self.k):
            train = rows[(rows < test[0] - self.gap) | (rows > test[-1] + self.gap)]
            if not len(train):
                raise ValueError(f"gap is {self.gap}, which leaves a fold no training rows of {n}")
            yield train, test


def kfold(k: int = 10, *, groups: Any = None, strata: Any = None, repeats: int = 1) -> Splitter:
    """Random folds, for the `folds` of `cv`, `tune` and `assess`, whose `seed` shuffles them.

    Args:
        k: the number of folds.
        groups: a label for each row. Rows with one label, such as a patient's, stay in one fold.
        strata: a label for each row, of which every fold gets about the same share. By default,
            the classes or the events.
        repeats: how many times to draw the k folds.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> folds = jaxreg.kfold(5, groups=X[:, 0], repeats=2)
        >>> jaxreg.cv(X, y, jaxreg.Lasso(), folds=folds).fold_errors.shape
        (10, 100)
    """
    k, repeats = arrays.whole_number("k", k, 2), arrays.whole_number("repeats", repeats, 1)
    return _Shuffled(k, repeats, groups, strata)


def blocked(k: int = 10, *, gap: int = 0) -> Splitter:
    """Folds of consecutive rows, for a time series.

    Args:
        k: the number of blocks.
        gap: how many rows on each side of a test block are left out of its training set.

    Examples:
        >>> import jaxreg
        >>> [x.tolist() for x in list(jaxreg.blocked(3, gap=1).split(range(9)))[1]]
        [[0, 1, 7, 8], [3, 4, 5]]
    """
    return _Blocked(arrays.whole_number("k", k, 2), 1, arrays.whole_number("gap", gap, 0))

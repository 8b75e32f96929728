"""Folds: which rows each one tests on, and how much each row counts in its training set."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import known, namespace
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record


class Folds(Record):
    """K splits of n rows.

    Attributes:
        test: (K, m), each fold's test rows, padded with n.
        train: (K, n), how often each row counts in each training set. None if the test sets
            partition the rows and each fold trains on all the others.
        reuse: how many folds test a tested row, on average.
    """

    test: Any
    train: Any = None
    reuse: Any = 1.0

    def __len__(self) -> int:
        return len(self.test)

    def splits(self, n: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each fold's training rows and test rows."""
        for k, padded in enumerate(self.test):
            test = padded[padded < n]
            counts = np.bincount(test, minlength=n) == 0 if self.train is None else self.train[k]
            yield np.repeat(np.arange(n), counts), test

    @jit
    def training_weight(self, weight: Array, k: Array) -> Array:
        """The row weights of fold k's training set."""
        if self.train is None:
            return weight.at[self.test[k]].set(0, mode="drop")
        return weight * self.train[k]

    def totals(self, weight: Any) -> Any:
        """The weight of each fold's test rows."""
        weight, test = known(weight), known(self.test)
        return namespace(weight, test).pad(weight, (0, 1))[test].sum(1)

    @jit
    def by_row(self, values: Array, rows: Array) -> Array:
        """Each of the rows' mean over the values (K, m, ...) of the folds that test it, or NaN."""
        totals = jax.ops.segment_sum(jnp.concatenate(values), self.test.ravel(), len(rows))
        return (totals.T / jnp.bincount(self.test.ravel(), length=len(rows) + 1)[:-1]).T

    def without(self, weight: Array, apart: Array) -> Array:
        """The row weights, with 0 for the test rows of the folds that `apart` (K,) marks."""
        return weight.at[jnp.where(apart[:, None], self.test, len(weight))].set(0, mode="drop")


def shuffled(n: int, count: int, seed: Any, strata: Any = None) -> Folds:
    """`count` random folds whose sizes, and shares of each stratum, differ by one at most."""
    if strata is None:
        return from_ids(shuffled_ids(n, count, seed), count)
    xp, places = namespace(strata), np.random.default_rng(seed).permutation(n)
    dealt = xp.pad(xp.lexsort((places, strata)), (0, -n % count), constant_values=n)
    return Folds(dealt.reshape(-1, count).T)


def grouped(groups: np.ndarray, count: int, seed: Any, strata: Any = None) -> Folds:
    """Random folds of whole groups, dealt in rounds of groups alike in stratum and size."""
    rng, sizes = np.random.default_rng(seed), np.bincount(groups)
    kind = np.zeros(len(sizes))
    if strata is not None:  # the median of each group's
        kind = strata[np.lexsort((strata, groups))][np.cumsum(sizes) - (sizes + 1) // 2]
    rounds = rng.permuted(np.tile(np.arange(count), (-(-len(sizes) // count), 1)), axis=1)
    ids = np.empty(len(sizes), int)
    ids[np.lexsort((rng.random(len(sizes)), -sizes, kind))] = rounds.flat[: len(sizes)]
    return from_ids(ids[groups], count)


def shuffled_ids(n: int, count: int, seed: Any) -> np.ndarray:
    """Each row's fold among those, without strata, in the fewest bytes."""
    ids = np.resize(np.arange(count, dtype=np.min_scalar_type(count)), n)
    np.random.default_rng(seed).shuffle(ids)
    return ids


def from_ids(ids: Any, count: int) -> Folds:
    """The folds given by an id from 0 to `count - 1` for each row."""
    n = len(ids)
    if isinstance(ids, Array):  # the sizes are not known, so any fold may hold any row
        return Folds(jnp.where(ids == jnp.arange(count)[:, None], jnp.arange(n), n))
    sizes = np.bincount(ids, minlength=count)
    test = np.full((count, sizes.max()), n)
    test[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(ids, kind="stable")
    return Folds(test)


def from_splits(n: int, splits: Sequence[tuple[np.ndarray, np.ndarray]]) -> Folds:
    """The folds given by (training rows, test rows) pairs, which may be any sets at all."""
    test = np.full((len(splits), max(len(rows) for _, rows in splits)), n)
    for k, (_, rows) in enumerate(splits):
        test[k, : len(rows)] = rows

    def covers_once(*parts: np.ndarray) -> bool:
        return bool(np.all(np.bincount(np.concatenate(parts), minlength=n) == 1))

    if covers_once(test[test < n]) and all(covers_once(*split) for split in splits):
        return Folds(test)
    train = np.stack([np.bincount(rows, minlength=n) for rows, _ in splits])
    return Folds(test, train, np.sum(test < n) / len(np.unique(test[test < n])))

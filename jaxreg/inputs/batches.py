"""One pass over rows that come in batches, in memory that does not grow with their number."""

import contextlib
import functools
import mmap
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals.stable.v2 as nw

from jaxreg.base import progress
from jaxreg.base.threads import in_threads
from jaxreg.design import sketch
from jaxreg.inputs import arrays, frames, memory
from jaxreg.inputs.data import read_design, read_new_rows
from jaxreg.inputs.encoding import Encoding
from jaxreg.inputs.moments import Moments
from jaxreg.inputs.response import offsets

_CHUNK_ENTRIES = 2**22
_PER_ROW = ("y", "sample_weight", "offset", "folds")


class Batch(NamedTuple):
    """Some rows, as the caller gave them. `folds` is an id for each."""

    X: Any
    y: Any
    sample_weight: Any = None
    offset: Any = None
    folds: Any = None


def of_items(items: Iterable[Any], columns: Batch) -> Iterator[Batch]:
    """Tuples as they are, and frames split by the column names in `columns`."""
    named = {name: x for name in _PER_ROW if (x := getattr(columns, name)) is not None}
    for name, value in named.items():
        if not names(value):
            raise ValueError(
                f"{name} must be None or a column's name, since X comes in batches. A batch may "
                "also be a tuple (X, y) or (X, y, sample_weight)"
            )
    for number, item in enumerate(items):
        with _numbered(number):
            batch = _split(item, named)
        yield batch


def of_array(whole: Batch) -> Iterator[Batch]:
    """Slices of arrays. A memory-mapped X lets go of each slice's pages after it."""
    n = len(whole.X)
    step = max(1, _CHUNK_ENTRIES // whole.X[0].size)
    for start in progress.track(range(0, n, step), -(-n // step)):
        yield Batch(*(x if x is None else x[start : start + step] for x in whole))
        mapping = getattr(whole.X, "_mmap", None)
        if mapping is not None and whole.X.mode != "c" and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)


def reduce(batches: Iterable[Batch], count: int, seed: int, intercept: bool) -> Moments:
    """The moments. Rows without fold ids are dealt into `count` folds."""
    total = None
    for number, batch in enumerate(batches):
        with _numbered(number):
            if len(batch.X):
                total = total or _Total(batch, count, seed, intercept)
                total.add(batch)
    if total is None:
        raise ValueError("X has no rows. If it is an iterator, it may have been used up")
    total.flush()
    return total.moments


def dealt(rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row's fold. Every run of `count` rows goes to all of them, from a random first one."""
    state = (rows // count).astype(np.uint64) + np.uint64(seed * 0x9E3779B97F4A7C15 % 2**64)
    for multiplier in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:  # SplitMix64's
        state = (state ^ state >> 30) * np.uint64(multiplier)
    return (rows + (state >> 33).astype(int)) % count


class _Total:
    """The moments so far. Rows wait for a full chunk, so that batch sizes change nothing."""

    def __init__(self, first: Batch, count: int, seed: int, intercept: bool) -> None:
        X, encoding = read_design(first.X, intercept, partial=True)
        labels = frames.column_names("y", first.y)
        dtype = np.dtype(np.float32 if X.dtype == np.float32 else float)
        self.moments = Moments({}, encoding, labels, dtype, first.offset is not None)
        self.count, self.seed, self.seen, self.held = count, seed, 0, 0
        d = X.shape[1] + _response(first, len(X)).shape[1]
        memory.check(
            3 * 8 * count * d * d, f"the moments of {d} columns", "use fewer, or fewer folds"
        )
        size = max(_CHUNK_ENTRIES // d, count * d)
        self.rows, self.weight, self.ids = np.empty((size, d)), np.empty(size), np.empty(size, int)
        self.labels: dict[Any, int] = {k: k for k in range(count)} if first.folds is None else {}

    def add(self, batch: Batch) -> None:
        frames.check_aligned(batch.X, y=batch.y, sample_weight=batch.sample_weight)
        frames.check_targets(self.moments.target_names, y=batch.y)
        X = _matrix(batch.X, self.moments.encoding)
        (n, p), y = X.shape, _response(batch, len(X))
        if y.shape[1] != self.rows.shape[1] - p:
            raise ValueError(f"y has {y.shape[1]} targets, unlike the first batch's")
        weight = 1.0 if batch.sample_weight is None else batch.sample_weight
        weight = arrays.vector("sample_weight", weight, n, "rows", scalar=True)
        arrays.not_negative("sample_weight", arrays.finite("sample_weight", weight))
        ids, start = self._ids(batch.folds, n), 0
        while start < n:
            size = min(n - start, len(self.rows) - self.held)
            here, there = slice(start, start + size), slice(self.held, self.held + size)
            self.rows[there, :p], self.rows[there, p:] = X[here], y[here]
            self.weight[there], self.ids[there] = weight[here], ids[here]
            start, self.held = start + size, self.held + size
            if self.held == len(self.rows):
                self.flush()
        self.seen += n

    def flush(self) -> None:
        ids, folds = np.where(self.weight > 0, self.ids, -1)[: self.held], self.moments.folds

        def absorb(label: Any, k: int) -> None:
            if len(rows := np.flatnonzero(ids == k)):
                earlier = [folds[label]] if label in folds else []
                more = sketch.of_rows(self.rows.take(rows, 0), self.weight[rows])
                folds[label] = sketch.merge(*earlier, more)

        in_threads([functools.partial(absorb, *pair) for pair in self.labels.items()])
        self.held = 0

    def _ids(self, given: Any, n: int) -> np.ndarray:
        if given is None:
            return dealt(self.seen + np.arange(n), self.count, self.seed)
        labels, ids = arrays.distinct("folds", np.asarray(given), "ids")
        places = [self.labels.setdefault(x, len(self.labels)) for x in labels.tolist()]
        memory.check(
            3 * 8 * len(self.labels) * self.rows.shape[1] ** 2, "the folds' moments", "use fewer"
        )
        return np.array(places)[ids]


@contextlib.contextmanager
def _numbered(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in batch {number}, counting from 0: {error}") from None


def names(value: Any) -> list[str]:
    """The column names that the value gives, if that is what it is."""
    listed = list(value) if isinstance(value, list | tuple) else [value]
    return listed if all(isinstance(x, str) for x in listed) else []


def _split(item: Any, named: dict[str, Any]) -> Batch:
    if (
        isinstance(item, tuple | list)
        and len(item) in (2, 3)
        and isinstance(item[0], Sized)
        and not named
    ):
        return Batch(_table(item[0]), *item[1:])
    frame = frames.as_frame("X", _table(item))
    if frame is None or "y" not in named:
        raise ValueError(
            "a batch must be a tuple (X, y) or (X, y, sample_weight), with y=None in the call, or "
            f"a data frame, with y its column's name. This one is a {type(item).__name__}"
        )
    for name, value in named.items():
        if missing := [x for x in names(value) if x not in frame.columns]:
            raise ValueError(f"{name} names the column {missing[0]!r}, which the frame lacks")
    X = frame.drop([x for value in named.values() for x in names(value)])
    return Batch(X.to_native(), **{name: frame[x].to_native() for name, x in named.items()})


def _table(item: Any) -> Any:
    """Arrow's record batches, which Parquet readers give, as tables."""
    if type(item).__name__ == "RecordBatch":
        return nw.from_arrow(item, backend="pyarrow").to_native()
    return item


def _matrix(X: Any, encoding: Encoding) -> np.ndarray:
    frame = frames.as_frame("X", X)
    if frame is not None and len(frame.columns) > len(encoding.terms):
        raise ValueError(f"X has {len(frame.columns)} columns, more than the first batch")
    return read_new_rows(X, encoding, arrays.SQUARABLE)


def _response(batch: Batch, n: int) -> np.ndarray:
    y = arrays.finite("y", arrays.numbers("y", batch.y), most=arrays.SQUARABLE)
    if y.ndim not in (1, 2) or len(y) != n:
        raise ValueError(f"y has shape {y.shape}, but X has {n} rows")
    y = y.reshape(n, -1)
    return y if batch.offset is None else y - offsets(batch.offset, y.shape)

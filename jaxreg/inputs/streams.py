"""Which calls read X in one pass, and what they then fit."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxreg.base import progress
from jaxreg.base.control import is_tracer
from jaxreg.inputs import arrays, batches, frames
from jaxreg.inputs.batches import Batch
from jaxreg.inputs.boundary import wants_bar
from jaxreg.inputs.moments import Moments
from jaxreg.inputs.options import Options
from jaxreg.inputs.response import offsets
from jaxreg.selection.folds import shuffled_ids


class Folding(NamedTuple):
    """The arguments of `cv` that must be known before X is read. A `verb` needs the rows."""

    folds: Any = None
    seed: Any = 0
    metric: Any = None
    keep_predictions: Any = False
    keep_path: Any = False
    verb: str | None = None


def streamed(X: Any, y: Any, gaussian: bool, options: Options, how: Folding) -> Moments | None:
    """The moments, unless the call needs, or is better off with, the rows in memory."""
    if isinstance(X, np.memmap):
        worthwhile = X.ndim == 2 and len(X) > 20 * X.shape[1] and np.size(y) < 20 * len(X)
        traced = any(map(is_tracer, (y, how.folds, *options.values())))
        if not worthwhile or traced or _obstacle(gaussian, how) or not _few(how.folds, len(X)):
            return None
    elif not (isinstance(X, Moments) or in_batches(X, y)):
        return None
    elif obstacle := _obstacle(gaussian, how):
        raise ValueError(f"{obstacle} needs the rows in memory, but X gives only their moments")
    if not isinstance(X, Moments):
        X = read_moments(X, y, options, how)
    elif y is not None or any(options.get(x) is not None for x in ("sample_weight", "offset")):
        raise ValueError("y, sample_weight and offset must be None, since X's moments hold them")
    elif how.folds is not None and not (_is_count(how.folds) and how.folds in (10, len(X.folds))):
        raise ValueError(f"folds is fixed by the moments, which have {len(X.folds)}: leave it out")
    if how.folds is not None and len(X.folds) < 2:
        raise ValueError("folds must put rows in two or more folds: pass it to jaxreg.moments too")
    return X


def in_batches(X: Any, y: Any) -> bool:
    """Whether X is a source of batches, and not a matrix."""
    if isinstance(X, Iterator):
        return True
    listed = isinstance(X, Iterable) and not hasattr(X, "shape")
    return listed and (y is None or isinstance(y, str))


def read_moments(X: Any, y: Any, options: Options, how: Folding) -> Moments:
    """One pass over X, whatever its form."""
    count = arrays.whole_number("folds", how.folds, 2) if _is_count(how.folds) else 1
    seed, ids = arrays.whole_number("seed", how.seed, 0), None if count > 1 else how.folds
    given = Batch(X, y, options.get("sample_weight"), options.get("offset"), ids)
    source: Iterable[Batch]
    if in_batches(X, y):
        source = batches.of_items(X, given)
    elif batches.names(y):
        source = batches.of_items([X], given)
    else:
        frames.check_aligned(X, **dict(zip(given._fields[1:], given[1:], strict=True)))
        given = _checked(given, count, seed)
        source = batches.of_array(given) if isinstance(X, np.memmap) else [given]
    with progress.watched(wants_bar(options.get("progress"))):
        return batches.reduce(source, count, seed, options.get("fit_intercept", True))


def _checked(given: Batch, count: int, seed: int) -> Batch:
    """Whole arrays with an entry for each row, and the folds that `cv` would give them."""
    X, y, weight, offset, ids = given
    n = len(X)
    if count > n:
        raise ValueError(f"folds is {count}, which is more than the {n} rows of X")
    shape = np.shape(arrays.numbers("y", y))
    if shape[:1] != (n,):
        raise ValueError(f"y has shape {shape}, but X has {n} rows")
    if ids is not None:
        arrays.labels("folds", ids, n, "rows")
    return Batch(
        X,
        y,
        None if weight is None else arrays.vector("sample_weight", weight, n, "rows"),
        None if offset is None else offsets(offset, shape),
        shuffled_ids(n, count, seed) if count > 1 else None if ids is None else np.ravel(ids),
    )


def _few(folds: Any, n: int) -> bool:
    """Whether the folds partition the rows, and are few enough to keep moments for each."""
    if hasattr(folds, "__array__"):
        return arrays.labels("folds", folds, n, "rows").max() < 100
    return folds is None or (_is_count(folds) and folds <= 100)


def _is_count(folds: Any) -> bool:
    return isinstance(folds, int | np.integer)


def _obstacle(gaussian: bool, how: Folding) -> str | None:
    if how.verb or not gaussian:
        return how.verb or "a loss other than 'gaussian'"
    if isinstance(how.folds, str) and how.folds in ("loo", "alo"):
        return f"folds={how.folds!r}"
    if how.metric not in (None, "mse", "deviance"):
        return "a metric other than 'mse'"
    return "keep_predictions" if how.keep_predictions else None

"""The arguments that say how to cross-validate."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxreg.base.control import is_tracer
from jaxreg.inputs import arrays
from jaxreg.selection import folds
from jaxreg.selection.cross_validation import Scheme
from jaxreg.selection.folds import Folds
from jaxreg.selection.metrics import METRICS
from jaxreg.selection.model import Job

_FORMS = "a count, 'loo', an id for each row, a splitter, or (train, test) pairs"


def read_scheme(
    job: Job, X: Any, y: Any, folds: Any, metric: Any, seed: Any, n_folds: Any, keep_path: bool
) -> Scheme:
    """The checked scheme. X and y are only passed on to a splitter."""
    weight, default = job.data.weight, "mse" if job.loss is None else "deviance"
    return Scheme(
        folds=_folds(folds, X, y, weight, n_folds, seed),
        metric=arrays.choice("metric", default if metric is None else metric, METRICS),
        by_leverage=isinstance(folds, str) and job.plan.closed_form,
        equal_weights=not is_tracer(weight) and bool(np.all(weight == weight[0])),
        keep_path=bool(keep_path) or job.data.y.ndim == 1 or job.blends is not None,
    )


def _folds(value: Any, X: Any, y: Any, weight: Any, n_folds: Any, seed: Any) -> Folds:
    n, seed = len(weight), arrays.whole_number("seed", seed, 0)
    if is_tracer(value):
        if n_folds is None:
            raise ValueError("n_folds is needed when the fold ids are traced")
        ids = arrays.vector("folds", value, n, "rows")
        return folds.from_ids(ids, arrays.whole_number("n_folds", n_folds, 2))
    found = _parse(value, X, y, n, seed)
    if n_folds is not None and n_folds != len(found):
        raise ValueError(f"n_folds is {n_folds}, but folds gives {len(found)}")
    if not is_tracer(weight):
        tested = found.totals(weight > 0)
        trained = np.count_nonzero(weight) - tested if found.train is None else found.train @ weight
        if not trained.all():
            k = np.argmin(trained)
            raise ValueError(f"folds leaves fold {k} no training rows with positive weight")
        if not tested.any():
            raise ValueError("folds has no test rows with positive weight")
    return found


def _parse(value: Any, X: Any, y: Any, n: int, seed: int) -> Folds:
    if isinstance(value, str):
        if value != "loo":
            raise ValueError(f"folds must be {_FORMS}, got {value!r}{arrays.hint(value, ['loo'])}")
        return folds.from_ids(np.arange(n), n)
    if not isinstance(value, Iterable) and not hasattr(value, "split"):
        count = arrays.whole_number("folds", value, 2)
        if count > n:
            raise ValueError(f"folds is {count}, which is more than the {n} rows of X")
        return folds.shuffled(n, count, seed)
    if hasattr(value, "split"):
        value = value.split(
            np.empty(X.shape, "V0") if is_tracer(X) else X, None if is_tracer(y) else y
        )
    if not hasattr(value, "__array__"):
        value = list(value)
        if value and all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in value):
            return folds.from_splits(n, [(_rows(a, n), _rows(b, n)) for a, b in value])
    ids = arrays.labels("folds", value, n, "rows")
    if not ids.any():
        raise ValueError("folds gives every row the same id: at least two folds are needed")
    return folds.from_ids(ids, ids.max() + 1)


def _rows(value: Any, n: int) -> np.ndarray:
    rows = np.asarray(value)
    if rows.dtype == bool and rows.shape == (n,):
        rows = np.flatnonzero(rows)
    if (
        rows.ndim != 1
        or not rows.size
        or rows.dtype.kind not in "iu"
        or not 0 <= rows.min() <= rows.max() < n
    ):
        raise ValueError(f"folds has a split that is not a list of row numbers from 0 to {n - 1}")
    return rows

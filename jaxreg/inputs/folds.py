"""The arguments that say how to cross-validate."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxreg.base.control import is_tracer
from jaxreg.inputs import arrays, frames, memory
from jaxreg.inputs.metric import read_metric
from jaxreg.inputs.request import Request
from jaxreg.inputs.response import essentials, strata
from jaxreg.inputs.splitters import Splitter
from jaxreg.selection import folds
from jaxreg.selection.folds import Folds
from jaxreg.selection.model import Job
from jaxreg.selection.scheme import Scheme

_NAMES = ("loo", "alo")
_FORMS = "a count, 'loo', 'alo', an id for each row, a splitter, or (train, test) pairs"


def read_scheme(
    call: Request,
    X: Any,
    y: Any,
    folds: Any,
    metric: Any,
    seed: Any,
    n_folds: Any = None,
    keep_path: bool = True,
    keep_predictions: bool = False,
) -> Scheme:
    """The checked scheme. X and y are only passed on to a splitter."""
    job, weight = call.job, call.job.data.weight
    approximate = isinstance(folds, str) and folds == "alo" and not job.plan.closed_form
    if approximate:
        _check_approximable(job)
    frames.check_aligned(X, folds=folds, **(vars(folds) if isinstance(folds, Splitter) else {}))
    found = _folds(folds if call.fold_ids is None else call.fold_ids, X, y, call, n_folds, seed)
    rows = len(found) + len(weight) * bool(keep_predictions) * (job.data.outputs or 1)
    size = 3 * 8 * rows * job.count * (call.targets or 1)
    memory.check(size, "the folds' errors and predictions", "use fewer folds, lams or targets")
    by_leverage = isinstance(folds, str) and folds in _NAMES and job.plan.closed_form
    if by_leverage and job.plan.sparse:
        size = 3 * 8 * len(weight) * job.data.X.shape[1]
        memory.check(size, "the leverages of a sparse X", "use a count of folds")
    return Scheme(
        folds=found,
        metric=read_metric(metric, job, found),
        by_leverage=by_leverage,
        approximate=approximate,
        equal_weights=not is_tracer(weight) and bool(np.all(weight == weight[0])),
        keep_path=bool(keep_path) or call.targets is None or job.blends is not None or approximate,
        keep_predictions=bool(arrays.choice("keep_predictions", keep_predictions, [True, False])),
    )


def _check_approximable(job: Job) -> None:
    if not job.loss.has_level:
        raise ValueError(
            "folds='alo' cannot take Cox's loss, whose rows share risk sets: use a count"
        )
    if job.plan.sparse:
        raise ValueError("folds='alo' needs a dense X: use a count")
    if job.plan.kind in ("custom", "concave") or job.blends is not None:
        raise ValueError("folds='alo' needs a built-in convex penalty and no blend: use a count")


def _folds(value: Any, X: Any, y: Any, call: Request, n_folds: Any, seed: Any) -> Folds:
    family, data = call.job.loss, call.job.data
    weight, n, seed = data.weight, len(data.weight), arrays.whole_number("seed", seed, 0)
    if n == 1:
        raise ValueError("X has one sample, and cross-validation needs two or more")
    if is_tracer(value):
        if n_folds is None:
            raise ValueError("n_folds is needed when the fold ids are traced")
        ids = arrays.vector("folds", value, n, "rows")
        return folds.from_ids(ids, arrays.whole_number("n_folds", n_folds, 2))
    found = _parse(value, X, y, n, seed, strata(family, data.y))
    if n_folds is not None and n_folds != len(found):
        raise ValueError(f"n_folds is {n_folds}, but folds gives {len(found)}")
    if not (is_tracer(weight) or is_tracer(found.test)):
        _check_filled(found, weight > 0, essentials(family, data.y, call.classes))
    return found


def _check_filled(found: Folds, counted: Any, kinds: dict[str, np.ndarray]) -> None:
    """Every training set needs rows that count, of each kind, for each target."""
    for kind, masks in ({"with positive weight": counted} | kinds).items():
        for rows in np.atleast_2d(masks & counted):
            left = rows.sum() - found.totals(rows) if found.train is None else found.train @ rows
            if not left.all():
                raise ValueError(
                    f"folds leaves fold {np.argmin(left)} no training rows {kind}: there are "
                    f"{rows.sum()} in all"
                )
    if not found.totals(counted).any():
        raise ValueError("folds has no test rows with positive weight")


def _parse(value: Any, X: Any, y: Any, n: int, seed: int, kinds: Any) -> Folds:
    if isinstance(value, str):
        if value not in _NAMES:
            raise ValueError(f"folds must be {_FORMS}, got {value!r}{arrays.hint(value, _NAMES)}")
        return folds.from_ids(np.arange(n), n)
    if isinstance(value, Folds):
        return value
    if isinstance(value, Splitter):
        return folds.from_splits(n, list(value.splits(n, seed, kinds)))
    if not isinstance(value, Iterable) and not hasattr(value, "split"):
        count = arrays.whole_number("folds", value, 2)
        if count > n:
            raise ValueError(f"folds is {count}, which is more than the {n} rows of X")
        return folds.shuffled(n, count, seed, kinds)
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

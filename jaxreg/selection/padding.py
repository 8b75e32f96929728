"""Rows without weight, which bring small data sets to a few sizes that share their programs."""

from typing import Any

import numpy as np

from jaxreg.base.control import known
from jaxreg.selection.model import Job
from jaxreg.selection.scheme import Scheme


def padded(job: Job) -> Job:
    """The job with a round number of rows, if it goes by second moments that are quick to form."""
    data, (n, p) = job.data, job.data.X.shape
    width = p + data.y.size // n
    cheap = job.tall and n > p + 1 and n * width <= 2**17 and width <= 512
    if not cheap or job.plan.traced or data.sparse or data.sharded:
        return job
    size = n + -n % (512 if width <= 64 else 128 if width <= 128 else 16)
    rows = {name: getattr(data, name) for name in ("y", "weight", "offset", "counts")}
    longer = {name: _extended(x, size, -1) for name, x in rows.items() if x is not None}
    return job.replace(data=data.replace(X=_extended(data.X, size, 0), **longer))


def padded_with(job: Job, scheme: Scheme) -> tuple[Job, Scheme]:
    """The same for cross-validation, unless something has to be given for each row."""
    folds, n = scheme.folds, len(job.data.weight)
    by_row = scheme.by_leverage or scheme.approximate or scheme.keep_predictions
    if by_row or scheme.metric.function or folds.train is not None:
        return job, scheme
    if (longer := padded(job)) is job:
        return job, scheme
    size, test = len(longer.data.weight), known(folds.test)
    most, even = test.shape[1], -(-size // len(folds))
    test = _extended(np.where(test < n, test, size), most + -most % even, 1, size)
    return longer, scheme.replace(folds=folds.replace(test=test))


def _extended(x: Any, size: int, axis: int, fill: int = 0) -> np.ndarray:
    return np.pad(known(x), {axis: (0, size - x.shape[axis])}, constant_values=fill)

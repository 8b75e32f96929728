"""Rows without weight and columns of zeros, which bring small data sets to a few shapes.

A small job takes a thousand times as long to compile as to run. So one with another column, or a
few rows less, should find its programs ready. `api.assemble` cuts the answers back to size.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg.base.control import known
from jaxreg.design.data import Data
from jaxreg.inputs import arrays
from jaxreg.model.custom import CustomLoss
from jaxreg.model.penalties import BuiltIn
from jaxreg.model.term import Columns
from jaxreg.selection.model import Job
from jaxreg.selection.scheme import Scheme

_MOST = 400_000  # entries of X and y, beyond which padding would slow a job noticeably
_MOST_SPARSE = 2**26  # the same for a sparse X, which needs no copy: its entries times the lambdas
_SLACK, _SLACK_OF_MOMENTS = 2**11, 2**15  # entries that cost next to nothing


def padded(*jobs: Job) -> list[Job]:
    """Jobs on one data set, at a round shape."""
    if not _worthwhile(jobs[0]) or (shape := _shape(jobs)) == jobs[0].data.X.shape:
        return list(jobs)
    n, p = shape
    data = _padded_data(jobs[0].data, n, p)
    return [job.replace(data=data, penalty=_widened(job.penalty, p)) for job in jobs]


def padded_from(job: Job, init: Any) -> tuple[Job, Any]:
    """One job, and its warm start (..., p) if it has one."""
    [job] = padded(job)
    return job, _extended(init, job.data.X.shape[1])


def padded_scheme(scheme: Scheme, job: Job, size: int) -> Scheme:
    """The job's scheme, for when it has been padded to so many rows."""
    if not _worthwhile(job):
        return scheme
    n, folds = len(job.data.weight), scheme.folds
    most, even = folds.test.shape[1], -(-size // len(folds))
    test = _extended(np.where(folds.test < n, folds.test, size), most + -most % even, size)
    return scheme.replace(folds=folds.replace(test=test, train=_extended(folds.train, size)))


def _extended(x: Any, size: int, fill: Any = 0) -> Any:
    """x, if any, filled up to this size along its last axis."""
    if x is None or x.shape[-1] == size:
        return x
    longer = np.full((*x.shape[:-1], size), fill, x.dtype)
    longer[..., : x.shape[-1]] = x
    return longer


def _worthwhile(job: Job) -> bool:
    data = job.data
    if job.plan.traced or data.sharded:
        return False
    if not data.sparse:
        return data.X.size + data.y.size <= _MOST
    brief = data.X.columns.value.size * job.count <= _MOST_SPARSE and data.y.size <= _MOST
    return brief and not isinstance(job.loss, CustomLoss)  # which may be undefined at an empty row


def _shape(jobs: Sequence[Job]) -> tuple[int, int]:
    """A tall X stays tall. The rows of a wide one are dear, so it gains only a few."""
    data, (n, p) = jobs[0].data, jobs[0].data.X.shape
    slack = _SLACK_OF_MOMENTS if all(job.tall for job in jobs) else _SLACK // (data.outputs or 1)
    own = any(job.plan.general for job in jobs)  # a user's penalty may count its columns
    width = p if own else _rounded(p, min(2 * slack // n, 16 if p <= 32 else 8))
    free = slack // max(width, data.y.size // n)
    rows = _rounded(max(n, width), min(free, 512)) if n >= p else _rounded(n, min(free, 8))
    return rows, width


def _rounded(size: int, free: int) -> int:
    """Up to a multiple of a power of 2, which is at most a sixteenth of the size, or is free."""
    step = 1 << max(size // 16, free, 1).bit_length() - 1
    return size + -size % step


def _padded_data(data: Data, n: int, p: int) -> Data:
    """New dense rows repeat a real one, since a user's loss might be undefined elsewhere."""
    i = known(data.weight).argmax()
    X = data.X.extended(n, p) if data.sparse else _padded_matrix(data.X, n, p, i)
    y, offset = (
        x if x is None else _extended(x, n, known(x)[..., i, None]) for x in (data.y, data.offset)
    )
    layout = data.layout
    layout = layout.replace(
        x_shift=_extended(layout.x_shift, p), columns=_padded_columns(layout.columns, p)
    )
    weight, counts = _extended(data.weight, n), _extended(data.counts, n)
    return data.replace(X=X, y=y, offset=offset, weight=weight, counts=counts, layout=layout)


def _padded_matrix(X: Any, n: int, p: int, repeated: int) -> np.ndarray:
    (rows, width), larger = X.shape, arrays.aligned((n, p), X.dtype)
    larger[:rows, :width], larger[:rows, width:] = X, 0
    larger[rows:] = larger[repeated]
    return larger


def _widened(penalty: Any, p: int) -> Any:
    return penalty.widened(p) if isinstance(penalty, BuiltIn) else penalty


def _padded_columns(columns: Columns, p: int) -> Columns:
    all_free = columns.free is not None and len(columns.free) == len(columns.factor)
    return columns.replace(
        factor=_extended(columns.factor, p, np.inf),
        lower=_extended(columns.lower, p, -np.inf),
        upper=_extended(columns.upper, p, np.inf),
        free=np.arange(p) if all_free else columns.free,
    )

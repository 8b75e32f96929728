"""The rows to fit: the caller's own, or stand-ins for those that came in one pass."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.inputs import frames, memory
from jaxreg.inputs.data import read_design
from jaxreg.inputs.encoding import Encoding
from jaxreg.inputs.options import Options
from jaxreg.inputs.streams import Folding, streamed


class Source(NamedTuple):
    """A checked X, and what goes with its rows, which is not checked yet.

    Attributes:
        given, like: X as it was passed, and an array of its dtype. They decide the boundary.
        counts, fold_ids: for stand-in rows only.
    """

    given: Any
    like: Any
    X: Any
    y: Any
    weight: Any
    offset: Any
    encoding: Encoding
    target_names: tuple[str, ...] | None
    has_offset: bool
    counts: Any = None
    fold_ids: Any = None


def read_source(
    X: Any, y: Any, gaussian: bool, intercept: bool, options: Options, folding: Folding
) -> Source:
    """The source."""
    if (found := streamed(X, y, gaussian, options, folding)) is not None:
        rows = found._stand_ins(by_fold=folding.folds is not None)
        labels = found.encoding, found.target_names, found.has_offset
        like, ids = np.empty(0, found.dtype), rows.folds
        return Source(None, like, rows.X, rows.y, rows.weight, None, *labels, rows.counts, ids)
    weight, offset = options.get("sample_weight"), options.get("offset")
    frames.check_aligned(X, y=y, sample_weight=weight, offset=offset)
    if isinstance(X, np.ndarray):
        advice = "the Gaussian loss can read it in one pass, from batches or a memory map"
        memory.check(8 * X.size, "a working copy of X", f"{advice}. Otherwise use fewer rows")
    matrix, encoding = read_design(X, intercept)
    names = frames.column_names("y", y)
    frames.check_targets(names, offset=offset)
    return Source(X, matrix, matrix, y, weight, offset, encoding, names, offset is not None)

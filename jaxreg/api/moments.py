"""`moments`: one pass over the rows, for fitting later or merging with others."""

from typing import Any

from jaxreg.inputs.moments import Moments
from jaxreg.inputs.streams import Folding, read_moments


def moments(
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    folds: Any = 10,
    seed: int = 0,
    progress: bool | None = None,
) -> Moments:
    """Reduce rows to what the Gaussian loss needs of them. The results of different rows add up.

    Args:
        X: an array, a data frame, a memory-mapped array, or an iterable of batches. A batch is
            `(X, y)`, `(X, y, sample_weight)`, or a data frame.
        y, sample_weight, offset: as for `fit`. For data frames, they may be names of columns.
        folds: a count, an id for each row, a column's name, or None if `cv` will not be needed.
        seed: decides which rows go to which fold, when `folds` is a count.
        progress: see `Options`.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> total = jaxreg.moments(X[:200], y[:200]) + jaxreg.moments(X[200:], y[200:])
        >>> total, int(jaxreg.fit(total, None, jaxreg.Lasso(), 5.0).n_nonzero)
        (Moments(442 rows, 10 columns, 10 folds), 5)
    """
    given: Any = {"sample_weight": sample_weight, "offset": offset, "progress": progress}
    return read_moments(X, y, given, Folding(folds, seed))

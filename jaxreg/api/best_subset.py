"""`best_subset`: the columns with the least RSS, for each size."""

from typing import Any, Unpack

import numpy as np

from jaxreg.api.assemble import build_path
from jaxreg.base.threads import one_blas_thread
from jaxreg.inputs import arrays
from jaxreg.inputs.options import Options
from jaxreg.inputs.request import least_squares_request
from jaxreg.results.subsets import Subsets
from jaxreg.selection.subsets import best_subsets


def best_subset(
    X: Any,
    y: Any,
    max_size: int | None = None,
    *,
    force: Any = (),
    time_limit: float = 20.0,
    **options: Unpack[Options],
) -> Subsets:
    """Find the subset of each size with the least residual sum of squares, by branch and bound.

    Args:
        X, y: as for `fit`, with one target.
        max_size: the most columns. By default all, or as many as leave a residual.
        force: the columns that every subset has, by name or index. They count towards its size.
        time_limit: the seconds after which the search gives the best that it has found. Sizes that
            it has not settled by then have `proven=False`, and are no worse than forward selection.
        **options: `sample_weight`, `offset`, `fit_intercept` and `progress`. See `Options`.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> best = jaxreg.best_subset(X, y, max_size=3)
        >>> best.subsets, bool(best.proven.all())
        (((2,), (2, 8), (2, 3, 8)), True)
    """
    call = least_squares_request("best_subset", X, y, options)
    forced = tuple(np.flatnonzero(call.encoding.columns("force", force)).tolist())
    if max_size is not None:
        max_size = arrays.whole_number("max_size", max_size, max(len(forced), 1))
        if max_size > (p := len(call.encoding.labels)):
            raise ValueError(f"max_size is {max_size}, but X has {p} columns")
    seconds = arrays.amount("time_limit", time_limit)
    with one_blas_thread():
        subsets, proven, found = call.boundary.run(
            best_subsets, call.job, force=forced, max_size=max_size, time_limit=seconds
        )
    path = build_path(call, *found)
    return call.boundary.deliver(Subsets(proven, path, tuple(map(call.named, subsets))))

"""`stability`: which columns are selected however the rows fall."""

import math
from typing import Any, Unpack

import numpy as np

from jaxreg.api.assemble import warn_unconverged
from jaxreg.inputs import arrays, memory
from jaxreg.inputs.options import Options
from jaxreg.inputs.request import Request, request
from jaxreg.inputs.response import essentials, strata
from jaxreg.inputs.streams import Folding
from jaxreg.model.penalties import Lasso, Penalty
from jaxreg.results.stability import Stability
from jaxreg.selection import folds
from jaxreg.selection.stability import selection_shares, units


def stability(
    X: Any,
    y: Any,
    penalty: Penalty | None = None,
    *,
    resamples: int = 1000,
    max_false: float = 1,
    size: int | None = None,
    lam: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Stability:
    """Stability selection: fit many half-samples, and keep the columns that most of them select.

    With q of p columns selected on average, those selected by a share `t` or more of the halves
    include at most `q^2 / ((2 t - 1) p)` false ones in expectation. The threshold t makes that
    `max_false`. The bound needs independent rows, and noise columns that are each selected no more
    often than the average column.

    Args:
        X, y: as for `fit`, with one target, or several that share a support.
        penalty: any that selects. By default the lasso.
        resamples: the number of halves. They come in complementary pairs, stratified as folds are.
        max_false: the bound on the expected number of false selections.
        size: the q to aim for. By default it gives a threshold of about 0.75, and is at most a
            quarter of the rows.
        lam: the lambda for every half, in place of `size`.
        seed: draws the halves.
        **options: see `Options`. Unpenalized columns are always selected, and outside the bound.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> jaxreg.stability(X, y, resamples=100).selected.tolist()
        [2, 8]
    """
    pairs = arrays.whole_number("resamples", resamples, 2) / 2
    if pairs % 1:
        raise ValueError(f"resamples must be even, since the halves come in pairs, got {resamples}")
    max_false = arrays.amount("max_false", max_false, positive=True)
    seed = arrays.whole_number("seed", seed, 0)
    if lam is not None and size is not None:
        raise ValueError("size and lam each set the other: pass only one")
    lams = 1 if lam is None else np.array([arrays.amount("lam", lam, True)])
    penalty, folding = Lasso() if penalty is None else penalty, Folding(verb="stability")
    call = request(X, y, penalty, lams, options, folding=folding).plain("stability")
    if call.job.plan.dense or call.job.blends is not None:
        raise ValueError(f"penalty must select columns, without a blend, but it is {penalty!r}")
    factor = call.job.data.layout.columns.factor
    candidate = (factor > 0) & (call.boundary.run(units, call.job) > 0)
    if not (p := np.count_nonzero(candidate)):
        raise ValueError("X has no column to select: each is constant, unpenalized or left out")
    each = 4 * len(call.job.data.weight) + len(factor)
    memory.check(2 * resamples * each, "the halves", "use fewer resamples")
    size = _size(size, max_false, p, np.count_nonzero(call.job.data.weight))

    halves = _halves(call, int(pairs), seed)
    probability, lam, gap = call.boundary.run(selection_shares, call.job, halves, size=size)
    warn_unconverged(call, gap)
    q = probability[candidate].sum()
    threshold = (1 + q**2 / (max_false * p)) / 2
    selected = np.flatnonzero((probability >= threshold) & (probability > 0.5) | (factor == 0))
    figures = threshold, np.float64(max_false), q
    converged = gap <= call.job.limits.tol
    result = Stability(
        probability, selected, *figures, lam, gap, converged, call.penalty, call.encoding
    )
    return call.boundary.deliver(result)


def _size(size: Any, max_false: float, p: Any, n: Any) -> int:
    """The bound allows no q of `sqrt(max_false p)` or more."""
    if n < 4:
        raise ValueError(f"X has {n} rows, and halves need two or more each")
    if size is None:
        size = max(1, min(math.isqrt(int(max_false * p / 2)), n // 4))
    if arrays.whole_number("size", size, 1) ** 2 > max_false * p:
        raise ValueError(
            f"max_false is {max_false:g}, but selecting {size} of {p} columns needs at least "
            f"{size**2 / p:.3g}"
        )
    return int(size)


def _halves(call: Request, pairs: int, seed: int) -> np.ndarray:
    """The rows (2 pairs, m), padded with n. Those without weight are dealt on their own."""
    family, data = call.job.loss, call.job.data
    counted, kinds = data.weight > 0, strata(family, data.y)
    kinds = 2 * (0 if kinds is None else kinds) + counted
    drawn = (folds.shuffled(len(counted), 2, [seed, pair], kinds).test for pair in range(pairs))
    halves = np.concatenate([np.sort(test).astype(np.int32) for test in drawn])
    for kind, rows in essentials(family, data.y, call.classes).items():
        if not np.append(np.atleast_2d(rows & counted).all(0), False)[halves].any(1).all():
            raise ValueError(f"y has too few rows {kind} for every half to have one")
    return halves

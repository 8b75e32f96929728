"""`tune`: descending the cross-validated error by gradient."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from jaxreg.api.assemble import build_path, warn_unconverged
from jaxreg.inputs import arrays
from jaxreg.inputs.folds import read_scheme
from jaxreg.inputs.options import Options
from jaxreg.inputs.request import Request, grid, request
from jaxreg.inputs.streams import Folding
from jaxreg.model.groups import GroupLasso
from jaxreg.model.penalties import ElasticNet, Penalty
from jaxreg.results.tuning import Tuning
from jaxreg.selection import tuning


def tune(
    X: Any,
    y: Any,
    penalty: Penalty,
    lams: Any = 100,
    *,
    over: str | Sequence[str] = "lam",
    groups: Any = None,
    folds: Any = 5,
    optimizer: Any = None,
    steps: int = 100,
    metric: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Tuning:
    """Descend the cross-validated error by gradient, from the best point of the grid.

    Lambda and the factors move on a log scale, and the mix on a logit scale. Penalty factors are
    drawn towards each other, and stop early, where the error on folds kept apart stops falling.

    Args:
        X, y, penalty, lams, folds, metric, seed: as for `cv`, with one target.
        over: `"lam"`, `"l1_ratio"`, `"penalty_factor"`, or several. Lambda always moves too.
        groups: a label for each column. Columns with one label share a tuned factor.
        optimizer: any optax optimizer. The default is `optax.adam(0.1)`.
        steps: the most steps to take.
        **options: see `Options`. A `penalty_factor` is the start, and its 0s and infs stay.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> tuned = jaxreg.tune(X, y, jaxreg.ElasticNet(0.5), over="l1_ratio")
        >>> sorted(tuned.params), bool(tuned.history[-1] < tuned.history[0])
        (['l1_ratio', 'lam'], True)
    """
    call = request(X, y, penalty, grid(lams), options, folding=Folding(folds, seed, metric))
    call = call.plain("tune")
    if call.job.blends is not None:
        raise ValueError("blend does not apply to tune: choose it with cv")
    if optimizer is not None and not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise ValueError(f"optimizer must be an optax optimizer, got {optimizer!r}")
    steps = arrays.whole_number("steps", steps, 0)
    scheme = read_scheme(call, X, y, folds, metric, seed)
    if scheme.approximate:
        raise ValueError("folds='alo' does not apply to tune: use a count")
    if scheme.metric.higher_is_better or scheme.metric.built_in == "misclassification":
        raise ValueError(f"metric must be a smooth error to descend, not {scheme.metric.name!r}")
    if options.get("shared_support") and "l1_ratio" in over:
        raise ValueError("over='l1_ratio' cannot be combined with shared_support")
    moves, groups = _moves(call, over, groups)
    usable = np.count_nonzero(scheme.folds.totals(call.job.data.weight))
    if np.size(moves.get("penalty_factor", 0)) > 1 and usable < 3:
        raise ValueError("folds must be 3 or more to tune penalty factors, since one is kept apart")

    args = call.job, scheme, groups, moves
    found = call.boundary.run(tuning.tune, *args, optimizer=optimizer, steps=steps)
    params, history, gap, estimates, overall = found
    if "l1_ratio" in params:
        tuned = call.penalty.replace(l1_ratio=float(params["l1_ratio"]))
        call = call.replace(penalty=tuned)
    fit = build_path(call, estimates, overall, reorder=False)[0]
    warn_unconverged(call, gap, fit.gap)
    return call.boundary.deliver(Tuning(fit, params, history))


def _moves(call: Request, over: Any, groups: Any) -> tuple[tuning.Moves, np.ndarray]:
    """A zero for each quantity to tune, and which of the factors each column has."""
    names = over if isinstance(over, list | tuple) else [over]
    names = [arrays.choice("over", name, ["lam", "l1_ratio", "penalty_factor"]) for name in names]
    moves, p = {name: np.zeros(()) for name in ["lam", *names]}, call.job.data.X.shape[1]
    penalty = call.penalty
    if "l1_ratio" in moves and not (isinstance(penalty, ElasticNet) and 0 < penalty.l1_ratio < 1):
        raise ValueError(f"over='l1_ratio' needs ElasticNet(r) with 0 < r < 1, got {penalty!r}")
    if groups is not None and "penalty_factor" not in moves:
        raise ValueError("groups is only used with over='penalty_factor'")
    if isinstance(penalty, GroupLasso) and groups is None:
        groups = penalty.groups
    groups = call.encoding.spread("groups", groups)
    index = np.arange(p) if groups is None else arrays.labels("groups", groups, p, "columns")
    whole = penalty.groups if isinstance(penalty, GroupLasso) else range(p)
    if len(set(zip(whole, index, strict=True))) > len(set(whole)):
        raise ValueError("groups must not split any of the GroupLasso's groups")
    if "penalty_factor" in moves:
        moves["penalty_factor"] = np.zeros(index.max() + 1)
    return moves, index

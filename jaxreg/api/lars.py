"""`lars`: every knot of the lasso's path, or of least angle regression."""

from typing import Any, Literal, Unpack

import numpy as np

from jaxreg.api.assemble import build_path, warn_unconverged
from jaxreg.inputs import arrays
from jaxreg.inputs.options import Options, check_names
from jaxreg.inputs.padding import padded
from jaxreg.inputs.request import request
from jaxreg.model.penalties import Lasso
from jaxreg.results.knots import Action, Knots
from jaxreg.selection.paths import knot_path

_OPTIONS = ("sample_weight", "offset", "penalty_factor", "fit_intercept", "standardize")


def lars(
    X: Any,
    y: Any,
    method: Literal["lasso", "lar"] = "lasso",
    *,
    max_steps: int | None = None,
    **options: Unpack[Options],
) -> Knots:
    """Follow the path from knot to knot, down to lambda = 0.

    Args:
        X, y: as for `fit`, with one target.
        method: `"lasso"` drops a column whose coefficient reaches zero, and `"lar"` keeps it.
        max_steps: stop after this many stretches between knots.
        **options: `sample_weight`, `offset`, `penalty_factor`, `fit_intercept`, `standardize`,
            `tol`, `progress` and, for the lasso, `bounds`. See `Options`.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> knots = jaxreg.lars(X, y)
        >>> len(knots), knots.actions[10], int(knots.at(5.0).n_nonzero)
        (13, Action(add=(), drop=(6,)), 5)
    """
    drops = arrays.choice("method", method, ["lasso", "lar"]) == "lasso"
    check_names(options, (*_OPTIONS, "tol", "progress", *["bounds"] * drops))
    steps = arrays.limit("max_steps", max_steps, 0)
    call = request(X, y, Lasso(), np.ones(2), options).plain("lars")
    if not call.job.plan.decomposable:
        raise ValueError("X is sparse, and too large for the dense matrices of lars: use path")
    active, found = call.boundary.run(knot_path, *padded(call.job), drops=drops, max_steps=steps)
    path = build_path(call, *found)
    actions = tuple(
        Action(call.named(change > 0), call.named(change < 0))
        for change in np.diff(active.astype(np.int8), axis=0, prepend=np.int8(0))
    )
    warn_unconverged(call, path.gap)
    return call.boundary.deliver(Knots(**vars(path), actions=actions))

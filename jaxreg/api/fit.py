"""`fit`: one lambda."""

from typing import Any, Unpack

import numpy as np

from jaxreg.api.assemble import build_path, warn_unconverged
from jaxreg.base.control import is_tracer
from jaxreg.base.devices import on_auto_axes
from jaxreg.base.settings import usual_settings
from jaxreg.inputs import arrays, frames
from jaxreg.inputs.options import Options
from jaxreg.inputs.padding import padded, padded_from
from jaxreg.inputs.request import Request, lambdas, request
from jaxreg.model.groups import GroupLasso
from jaxreg.model.penalties import BuiltIn, Penalty
from jaxreg.results.fit import Fit
from jaxreg.selection.constraint import fit_bounded
from jaxreg.selection.paths import fit_path


@usual_settings()
@on_auto_axes
def fit(
    X: Any,
    y: Any,
    penalty: Penalty,
    lam: Any = None,
    *,
    bound: Any = None,
    init: Any = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit a penalized regression at one lambda.

    Args:
        X: (n, p), an array, a sparse matrix, or a data frame, whose factors are encoded. It may be
            sharded by rows, or come in batches or as `Moments`: see `moments`.
        y: (n,), or (n, T) for T separate problems that share the work on X. `Options` says
            what the other losses take.
        penalty: `Ridge`, `Lasso`, `ElasticNet`, `Bridge`, `MCP`, `SCAD`, `GroupLasso`, or your own.
        lam: the penalty's strength, 0 or more. With several targets, it may be (T,).
        bound: in place of lam, for a convex penalty: the t in `sum_j f_j P(s_j b_j) <= t`. The
            result has the matching `lam`, which is 0 if the bound is slack.
        init: a warm start: an earlier `Fit`, or coefficients in the units of X.
        **options: see `Options`, which also states the objective.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> fit = jaxreg.fit(X, y, jaxreg.Lasso(), lam=5.0)
        >>> int(fit.n_nonzero), bool(fit.converged)
        (5, True)
    """
    if (lam is None) == (bound is None):
        raise ValueError("fit needs either lam or bound, and not both")
    frames.check_targets(frames.column_names("y", y), lam=lam, bound=bound)
    init = init.coef if isinstance(init, Fit) else init
    if bound is None:
        call = request(X, y, penalty, _per_target("lam", lambdas("lam", lam))[None], options, init)
        job, start = padded_from(call.job, _start(call, init))
        found = call.boundary.run(fit_path, job, start, criteria=False)
    else:
        if not (
            isinstance(penalty, GroupLasso) or (isinstance(penalty, BuiltIn) and penalty.convex)
        ):
            raise ValueError(f"bound needs a built-in convex penalty, got {penalty!r}: pass lam")
        if init is not None or options.get("blend") is not None:
            raise ValueError("bound cannot be combined with init or blend")
        bound = _per_target("bound", arrays.not_negative("bound", arrays.numbers("bound", bound)))
        call = request(X, y, penalty, 2, options, bound)
        found = call.boundary.run(fit_bounded, *padded(call.job), _bound(call, bound))
    path = build_path(call, *found)
    warn_unconverged(call, path.gap)
    return call.boundary.deliver(path[0])


def _per_target(name: str, value: Any) -> Any:
    if value.ndim > 1:
        raise ValueError(
            f"{name} must be one number, or one for each target, got shape {value.shape}"
        )
    return value


def _bound(call: Request, bound: Any) -> Any:
    shape = () if call.targets is None else (call.targets,)
    if bound.size not in (1, call.targets):
        raise ValueError(f"bound has {bound.size} values, but y has {call.targets or 1} targets")
    if call.job.plan.dense and not is_tracer(bound) and not bound.all():
        raise ValueError("bound must be above 0 for this penalty, which no lambda takes to zero")
    return bound.reshape(-1 if shape else ()) + np.zeros(shape)


def _start(call: Request, init: Any) -> Any:
    if init is None:
        return None
    init = arrays.finite("init", arrays.numbers("init", init)).astype(float)
    p = call.job.data.X.shape[1]
    width = call.targets or call.job.data.outputs
    if width is None:
        return arrays.vector("init", init, p, "columns")
    if init.shape != (p, width):
        raise ValueError(f"init has shape {init.shape}, but the coefficients are {(p, width)}")
    return init.T

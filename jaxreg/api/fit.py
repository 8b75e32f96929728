"""`fit`: one lambda."""

from typing import Any, Unpack

from jaxreg.api.assemble import build_path, warn_unconverged
from jaxreg.inputs import arrays
from jaxreg.inputs.options import Options
from jaxreg.inputs.request import Request, lambdas, request
from jaxreg.model.penalties import Penalty
from jaxreg.results.fit import Fit
from jaxreg.selection.paths import fit_path


def fit(
    X: Any, y: Any, penalty: Penalty, lam: Any, *, init: Any = None, **options: Unpack[Options]
) -> Fit:
    """Fit a penalized regression at one lambda.

    Args:
        X: (n, p), an array, a list of rows or a numeric data frame.
        y: (n,), or (n, T) for T separate problems that share the work on X.
        penalty: `Ridge()`, `Lasso()`, `ElasticNet(l1_ratio)`, or your own `Penalty`.
        lam: the penalty's strength, 0 or more. With several targets, it may be (T,).
        init: a warm start: an earlier `Fit`, or coefficients in the units of X.
        **options: see `Options`, which also states the objective.

    Example:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> fit = jaxreg.fit(X, y, jaxreg.Lasso(), lam=5.0)
        >>> int(fit.n_nonzero), bool(fit.converged)
        (5, True)
    """
    lam = lambdas("lam", lam)
    if lam.ndim > 1:
        raise ValueError(f"lam must be one number, or one for each target, got shape {lam.shape}")
    init = init.coef if isinstance(init, Fit) else init
    call = request(X, y, penalty, lam[None], options, init)
    found = call.boundary.run(fit_path, call.job, _start(call, init), criteria=False)
    path = build_path(call, *found, options)
    warn_unconverged(call.boundary, call.job.limits, call.job.plan.solver, path.gap)
    return call.boundary.deliver(path[0])


def _start(call: Request, init: Any) -> Any:
    if init is None:
        return None
    init = arrays.finite("init", arrays.numbers("init", init)).astype(float)
    p = call.job.data.X.shape[1]
    if call.targets is None:
        return arrays.vector("init", init, p, "columns")
    if init.shape != (p, call.targets):
        raise ValueError(
            f"init has shape {init.shape}, but the coefficients are {(p, call.targets)}"
        )
    return init.T

"""`debias`: intervals and p-values that hold after a lasso."""

from typing import Any, Literal, Unpack

import numpy as np

from jaxreg.api.assemble import warn_unconverged
from jaxreg.inputs import arrays
from jaxreg.inputs.folds import read_scheme
from jaxreg.inputs.options import Options, check_names
from jaxreg.inputs.request import Request, request
from jaxreg.inputs.streams import Folding
from jaxreg.model.penalties import Lasso, Ridge
from jaxreg.results.debiased import Debiased
from jaxreg.selection import desparsified, multiplicity


def debias(
    X: Any,
    y: Any,
    *,
    level: float = 0.95,
    adjust: Literal["holm", "bh", "by"] = "holm",
    lam: float | None = None,
    nodewise: float | None = None,
    folds: Any = 10,
    seed: int = 0,
    **options: Unpack[Options],
) -> Debiased:
    """The desparsified lasso: an estimate, an interval and a p-value for every coefficient.

    It assumes a linear model with independent errors of one variance. Unless X has twice as many
    rows as columns, few coefficients may be far from zero, and each column must depend on few
    others. With that many rows, both lambdas are 0 by default, which gives least squares.

    Args:
        X, y: as for `fit`, with one target.
        level: the coverage of each interval.
        adjust: for `p_adjusted`. `"holm"` controls the chance of any false discovery. `"bh"`
            controls their share, and `"by"` does so under any dependence.
        lam: the first lasso's lambda. By default it is cross-validated.
        nodewise: the lambda for regressing each column on the others, relative to its noise level.
            By default `sqrt(log(p) / 8n)`. A smaller one gives less bias and wider intervals.
        folds, seed: as for `cv`.
        **options: `offset`, `fit_intercept` and `progress`, as in `Options`.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> found = jaxreg.debias(X, y)
        >>> (found.p_adjusted < 0.05).nonzero()[0].tolist()
        [1, 2, 3, 8]
    """
    check_names(options, ("offset", "fit_intercept", "progress"))
    if not 0 < (level := arrays.amount("level", level)) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, got {level:g}")
    arrays.choice("adjust", adjust, multiplicity.METHODS)
    lams = 100 if lam is None else np.array([arrays.amount("lam", lam, True)])
    nodewise = None if nodewise is None else arrays.amount("nodewise", nodewise, True)
    folding = Folding(folds, seed, verb="debias")
    call = request(X, y, Lasso(), lams, options, folding=folding).plain("debias")
    n, p = call.job.data.X.shape
    if n < 4:
        raise ValueError(f"X has {n} rows, and debias needs four or more")
    if lam is None and nodewise is None and 2 * p <= n and call.job.plan.decomposable:
        found = call.boundary.run(desparsified.least_squares, _unpenalized(call))
    else:
        scheme = read_scheme(call, X, y, folds, None, seed) if lam is None else None
        found = call.boundary.run(desparsified.desparsify, call.job, scheme, level=nodewise)
    warn_unconverged(call, found.gap)
    lower, upper, p_value = multiplicity.student(found.coef, found.se, found.df, level)
    return call.boundary.deliver(
        Debiased(
            **vars(found),
            lower=lower,
            upper=upper,
            p_value=p_value,
            p_adjusted=multiplicity.adjusted(p_value, adjust),
            converged=found.gap <= call.job.limits.tol,
            level=level,
            adjust=adjust,
            encoding=call.encoding,
        )
    )


def _unpenalized(call: Request) -> Any:
    job = call.job
    return job.replace(
        penalty=Ridge(), plan=job.plan.replace(kind="ridge"), lams=np.zeros(1), count=1
    )

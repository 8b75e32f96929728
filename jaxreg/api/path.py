"""`path`: many lambdas."""

from typing import Any, Unpack

import numpy as np

from jaxreg.api.assemble import build_path, warn_unconverged
from jaxreg.base.devices import on_auto_axes
from jaxreg.base.settings import usual_settings
from jaxreg.inputs.options import Options
from jaxreg.inputs.padding import padded
from jaxreg.inputs.request import grid, request
from jaxreg.model.penalties import Penalty
from jaxreg.results.path import Path
from jaxreg.selection.paths import fit_path


@usual_settings()
@on_auto_axes
def path(
    X: Any,
    y: Any,
    penalty: Penalty,
    lams: Any = 100,
    *,
    max_features: int | None = None,
    **options: Unpack[Options],
) -> Path:
    """Fit a penalized regression at many lambdas.

    Args:
        X, y, penalty: as for `fit`.
        lams: a count for the default grid, or the values, which keep the order given.
            With several targets, the values may be (L, T).
        max_features: end the path before the first lambda with more nonzero coefficients.
            Where the shape cannot shrink (under tracing, or for one target of several), the
            entries past the end are NaN.
        **options: see `Options`, which also states the objective.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> path = jaxreg.path(X, y, jaxreg.Lasso())
        >>> path.coef.shape, int(path.select("bic").n_nonzero)
        ((100, 10), 7)
    """
    call = request(X, y, penalty, grid(lams), options, max_features=max_features)
    found = call.boundary.run(fit_path, *padded(call.job), None, criteria=True)
    result = build_path(call, *found)
    gap = result.gap
    if max_features is not None and not call.boundary.traced:
        reached = ~np.isnan(result.deviance)
        if not reached.any(0).all():
            raise ValueError(f"max_features is {max_features}, but every lambda has more nonzeros")
        gap, kept = gap[reached], reached.reshape(len(result), -1).any(1)
        result = result._along_lambdas(lambda x: x[kept])
    warn_unconverged(call, gap)
    return call.boundary.deliver(result)

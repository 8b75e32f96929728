"""`cv` with `bands`."""

from typing import Any

import numpy as np

from jaxreg.api.assemble import build_path, warn_unconverged
from jaxreg.inputs import arrays, memory, sparse
from jaxreg.inputs.folds import read_scheme
from jaxreg.inputs.options import Options, check_names
from jaxreg.inputs.request import grid, request
from jaxreg.inputs.streams import Folding
from jaxreg.model.penalties import Ridge
from jaxreg.results.banded import Banded
from jaxreg.selection.banded import cross_validate

_OPTIONS = ("sample_weight", "offset", "fit_intercept", "standardize", "tol", "progress")


def banded(
    X: Any, y: Any, penalty: Any, lams: Any, bands: Any, search: Any, how: Folding, options: Options
) -> Banded:
    """The arguments are those of `cv`."""
    check_names(options, _OPTIONS)
    if not isinstance(penalty, Ridge):
        raise ValueError(f"bands needs the penalty Ridge(), got {penalty!r}")
    if how.keep_path or how.keep_predictions or how.metric not in (None, "mse", "deviance"):
        raise ValueError("bands cannot take keep_path, keep_predictions, or a metric but 'mse'")
    if isinstance(how.folds, str):
        raise ValueError(f"folds={how.folds!r} is too slow with bands: use a count")
    if sparse.is_sparse(X):
        raise ValueError("X is a sparse matrix, but bands needs a dense one: pass .toarray()")
    search, lams = arrays.whole_number("search", search, 1), grid(lams)
    call = request(X, y, penalty, lams, options, folding=how).eager("cv with bands")
    if not isinstance(lams, int) and (lams.ndim > 1 or not lams.all()):
        raise ValueError("lams must be one list of positive values, with bands")
    (n, p), bands = call.job.data.X.shape, call.encoding.spread("bands", bands)
    band = arrays.labels("bands", bands, p, "columns")
    labels = tuple(np.unique(np.asarray(bands)).tolist())
    scheme = read_scheme(call, X, y, how.folds, None, how.seed)
    size = 12 * min(n, p) ** 2 * (len(labels) * (p >= n) + 2 * len(scheme.folds))
    memory.check(size, "the kernels and their decompositions", "use fewer bands or folds")

    found = call.boundary.run(cross_validate, call.job, scheme, band, search=search, seed=how.seed)
    *fields, estimates, overall = found
    fit = build_path(call, estimates, overall, reorder=False)[0]
    warn_unconverged(call, fit.gap)
    lam_min, fold_errors, error, se = (x.T if call.targets else x[0] for x in fields)
    return call.boundary.deliver(Banded(lam_min, error, se, fold_errors, fit, labels))

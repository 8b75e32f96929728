"""`cv`: choosing lambda by cross-validation."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from jaxreg.api.assemble import build_path, build_scores, warn_unconverged
from jaxreg.api.banded import banded
from jaxreg.base.control import known
from jaxreg.base.devices import on_auto_axes
from jaxreg.base.settings import usual_settings
from jaxreg.base.warn import warn
from jaxreg.inputs.folds import read_scheme
from jaxreg.inputs.options import Options
from jaxreg.inputs.padding import padded, padded_scheme
from jaxreg.inputs.request import Request, grid, requests
from jaxreg.inputs.streams import Folding
from jaxreg.model.penalties import Penalty
from jaxreg.results.comparison import Comparison
from jaxreg.results.cv import CV
from jaxreg.results.path import Path
from jaxreg.selection import rules
from jaxreg.selection.cross_validation import Scores, compare
from jaxreg.selection.metrics import BY_FOLD, Metric
from jaxreg.selection.scheme import Scheme


class GridEdgeWarning(UserWarning):
    """The error is still falling at an end of the grid, so a wider grid would do better."""


@usual_settings()
@on_auto_axes
def cv(
    X: Any,
    y: Any,
    penalty: Penalty | Sequence[Penalty],
    lams: Any = 100,
    *,
    folds: Any = 10,
    metric: str | Metric | Callable[..., Any] | None = None,
    seed: int = 0,
    n_folds: int | None = None,
    keep_path: bool = False,
    keep_predictions: bool = False,
    bands: Any = None,
    search: int = 30,
    **options: Unpack[Options],
) -> Any:
    """Choose lambda by cross-validation.

    The grid comes from all rows. Each training set is centred and scaled by its own rows alone.
    The result is a `CV`, a `Comparison` for a list of penalties, or with bands a `Banded`.

    Args:
        X, y, lams: as for `path`.
        penalty: one, or a list to compare on the same folds.
        folds: a count, `"loo"`, an id for each row, `kfold`, `blocked`, any splitter, or a list of
            (training rows, test rows). For ridge, `"loo"` is a closed form that keeps the column
            scales of all rows. `"alo"` approximates leave-one-out from the path on all rows.
        metric: `"deviance"` (the default, which is the MSE for the Gaussian loss), `"mse"`,
            `"mae"`, `"misclassification"`, `"auc"`, `"concordance"`, `"correlation"`, a function
            `(y, prediction) -> error`, or a `Metric`.
        seed: shuffles the rows when `folds` is a count. Such folds are stratified by class, or
            by event.
        n_folds: needed when the ids are traced. They must then run from 0 to `n_folds - 1`.
        keep_path: with several targets, keep the whole path and not only the two chosen fits.
        keep_predictions: keep each row's predictions from the fits that did not see it.
        bands: a label for each column. Ridge then gets a lambda for each band and each target.
        search: with bands, the most ways of sharing the penalty among them to try.
        **options: see `Options`, which also states the objective.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> cv = jaxreg.cv(X, y, jaxreg.Lasso(), folds=5)
        >>> cv.fold_errors.shape, bool(cv.lam_1se > cv.lam_min)
        ((5, 100), True)
    """
    folding = Folding(folds, seed, metric, keep_predictions, keep_path)
    if bands is not None:
        return banded(X, y, penalty, lams, bands, search, folding._replace(verb="bands"), options)
    listed = isinstance(penalty, list | tuple) and not hasattr(penalty, "prox")
    penalties: Any = penalty if listed else [penalty]
    if not penalties:
        raise ValueError("penalty is an empty list")
    calls = requests(X, y, penalties, grid(lams), options, folding=folding, several_blends=True)
    schemes = []
    for call in calls:
        schemes.append(
            read_scheme(call, X, y, folds, metric, seed, n_folds, keep_path, keep_predictions)
        )
        folds = folds if isinstance(folds, str) else schemes[0].folds
    found = validated(calls, schemes)
    results = tuple(map(_result, calls, schemes, found, strict=True))
    return Comparison(results) if listed else results[0]


def validated(calls: list[Request], schemes: list[Scheme]) -> list[tuple[Scores, Path]]:
    """The scores and the fit on all rows, for each of these calls on one data set."""
    jobs = padded(*(call.job for call in calls))
    X = jobs[0].data.X
    longer = [padded_scheme(scheme, calls[0].job, len(X)) for scheme in schemes]
    jobs = [job.replace(data=job.data.replace(X=None)) for job in jobs]
    found = calls[0].boundary.run(compare, X, jobs, longer)
    return [
        (build_scores(call, scores), build_path(call, estimates, overall, scheme.keep_path))
        for call, scheme, (scores, estimates, overall) in zip(calls, schemes, found, strict=True)
    ]


def _result(call: Request, scheme: Scheme, found: tuple[Scores, Path]) -> CV:
    job, (scores, path) = call.job, found
    lams, error, se, gap = scores.lams, scores.error, scores.se, scores.gap
    eager, loss = not call.boundary.traced, scheme.metric.loss
    if eager and scheme.metric.built_in in BY_FOLD and np.isnan(known(error)).all(0).any():
        raise ValueError(f"metric {scheme.metric.name!r} has no rows to compare in any test fold")
    best = rules.lowest(lams, loss(error))
    chosen = (rules.within_one_se(lams, loss(error), se), best) if scheme.keep_path else (0, 1)
    fit_1se, fit_min = map(path._fit_at, chosen)
    warn_unconverged(call, gap, path.gap)
    result = CV(
        **vars(scores),
        converged=gap <= job.limits.tol,
        at_edge=(fit_min.lam == lams.min(0)) | (fit_min.lam == lams.max(0)),
        path=path if scheme.keep_path else None,
        fit_min=fit_min,
        fit_1se=fit_1se,
        metric=scheme.metric.name,
        higher_is_better=scheme.metric.higher_is_better,
        approximate=scheme.approximate,
    )
    if job.blends is not None:
        result = _at_best_blend(result, path, job.blends, best // job.count)
    if eager and result.at_edge.any():
        _warn_if_falling(result.lams, loss(result.error), default_grid=job.lams is None)
    return call.boundary.deliver(result)


def _at_best_blend(result: CV, path: Path, blends: Any, best: Any) -> CV:
    """The result for one blend, from one whose lambda axis runs through each blend in turn."""

    def by_blend(x: Any) -> Any:
        return x.reshape(len(blends), -1, *x.shape[1:])

    def chosen(name: str, axis: int) -> Any:
        field = getattr(result, name).swapaxes(0, axis)
        return rules.entry(by_blend(field), best).swapaxes(0, axis)

    axes = {"lams": 0, "error": 0, "se": 0, "fold_errors": 1, "gap": 1, "converged": 1}
    axes |= {} if result.predictions is None else {"predictions": 1}
    return result.replace(
        **{name: chosen(name, axis) for name, axis in axes.items()},
        path=path._along_lambdas(lambda x: rules.entry(by_blend(x), best)),
        blends=blends,
        blend_error=by_blend(result.error),
        blend_se=by_blend(result.se),
    )


def _warn_if_falling(lams: Any, error: Any, default_grid: bool) -> None:
    """Warn if, at the least error, one more factor of e in lambda promises 1% less error."""
    if len(error) < 2:
        return
    lams, error = (np.take_along_axis(x, np.argsort(-lams, 0), 0).T for x in (lams, error))
    ends = [("smaller", -1, -2)] + ([] if default_grid else [("larger", 0, 1)])
    for way, end, inside in ends:
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.abs(np.log(lams[..., end] / lams[..., inside]))
            slope = (error[..., inside] - error[..., end]) / distance
        worthwhile = slope > np.maximum(0.01 * abs(error[..., end]), 1e-4 * abs(error).max(-1))
        if np.any(worthwhile & (error[..., end] == error.min(-1))):
            message = f"the error is still falling at the end of the grid: pass {way} lams"
            warn(message, GridEdgeWarning)

"""`assess`: nested cross-validation of a whole procedure."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxreg.base import progress as tracking
from jaxreg.inputs import arrays
from jaxreg.inputs.boundary import wants_bar
from jaxreg.inputs.procedure import Procedure, guessed_loss
from jaxreg.inputs.splitters import kfold
from jaxreg.results.assessment import Assessment
from jaxreg.results.linear import Linear
from jaxreg.selection import assessment


def assess(
    procedure: Callable[..., Any],
    X: Any,
    y: Any,
    *,
    folds: Any = 10,
    repeats: int = 1,
    metric: Any = None,
    seed: int = 0,
    loss: Any = None,
    progress: bool | None = None,
    **per_row: Any,
) -> Assessment:
    """Estimate the error of a whole procedure, by running all of it on each training set.

    Args:
        procedure: a function from `(X, y)` to anything with `predict`. It should hold every step
            that looks at y, such as screening columns and choosing lambda.
        X, y: only their rows are picked, so they may be anything that the procedure takes.
        folds, metric, seed: as for `cv`.
        repeats: how many times to draw a count of folds.
        loss: what y is, as in `Options`. By default it is the loss of the procedure's result, or
            for other libraries' models, classes if they have `predict_proba`.
        progress: as in `Options`.
        **per_row: more keywords for the procedure, each with an entry for every row. A
            `sample_weight` also weighs the errors, and an `offset` also goes to `predict`.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> found = jaxreg.assess(lambda X, y: jaxreg.cv(X, y, jaxreg.Lasso()), X, y, folds=2)
        >>> found.predictions.shape, bool(0.4 < found.r2 < 0.52)
        ((442,), True)
    """
    if arrays.whole_number("repeats", repeats, 1) > 1:
        folds = kfold(arrays.whole_number("folds, with repeats,", folds, 2), repeats=repeats)
    run = Procedure.of(procedure, X, y, per_row)
    call, scheme = run.scheme(loss or guessed_loss(y), folds, seed, metric if loss else None)
    with tracking.watched(wants_bar(progress)):
        split = next(scheme.folds.splits(run.n))
        model = run.fit(split[0])
        if loss is None:  # the folds are stratified as they would be for the model's own loss
            classes = hasattr(model, "predict_proba") or metric in ("auc", "misclassification")
            own = _loss_of(model) or (
                "cox" if metric == "concordance" else guessed_loss(y, classes)
            )
            call, scheme = run.scheme(own, folds, seed, metric, earlier=scheme.folds)
        found: list[np.ndarray] = []
        for train, test in tracking.track(scheme.folds.splits(run.n), len(scheme.folds)):
            if found or not np.array_equal(train, split[0]):
                model = run.fit(train)
            rows = test if call.job.loss.has_level else np.arange(run.n)
            found.append(run.predict(model, rows, call, linear=_fit_of(model) is not None))
    scores = call.boundary.run(assessment.score, call.job, scheme, assessment.stacked(found))
    scores = scores if call.targets is None else {x: _last(scores[x]) for x in scores}
    result = Assessment(
        **scores,
        metric=scheme.metric.name,
        higher_is_better=scheme.metric.higher_is_better,
        classes=call.classes,
        targets=call.target_names or tuple(f"y{t}" for t in range(call.targets or 0)),
        library=run.library,
    )
    return call.boundary.deliver(result)


def _fit_of(model: Any) -> Linear | None:
    """The fit behind one of our own results."""
    held = (model, getattr(model, "fit_min", None), getattr(model, "fit", None))
    return next((x for x in held if isinstance(x, Linear)), None)


def _loss_of(model: Any) -> str | None:
    fit = _fit_of(getattr(model, "fit_", model))
    return None if fit is None else "gaussian" if fit.loss in ("huber", "custom") else fit.loss


def _last(x: np.ndarray) -> np.ndarray:
    return np.moveaxis(x, 0, -1)

"""Scoring the predictions that some other procedure made for each fold."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxreg.base.control import known
from jaxreg.selection import scoring
from jaxreg.selection.cross_validation import pooled
from jaxreg.selection.metrics import Measure
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.selection.scheme import Scheme


def stacked(predictors: Sequence[np.ndarray]) -> np.ndarray:
    """Each fold's (outputs, rows), padded to one shape."""
    most = max(eta.shape[1] for eta in predictors)
    return np.stack([np.pad(eta, ((0, 0), (0, most - eta.shape[1]))) for eta in predictors])


def score(job: Job, scheme: Scheme, predictors: Any) -> dict[str, Any]:
    """The fields of an `Assessment`, after a target axis if there is one.

    `predictors` (K, outputs, rows) are for each fold's test rows, or for all if the loss is Cox's.
    """
    job, predictors = job.replace(plan=job.plan.replace(singly=True)), known(predictors)
    if job.data.targets is not None:
        predictors = predictors.swapaxes(0, 1)[:, :, None]
    return prepare(job, job.data.weight).per_target(partial(_one_target, scheme), predictors)


def _one_target(scheme: Scheme, model: Model, predictors: np.ndarray) -> dict[str, Any]:
    family, data, folds = model.job.loss, model.job.data, scheme.folds
    problem, deviance = model.nonlinear or model.posed(), Measure("deviance")
    null, shift = known(problem.eta(problem.rest)), np.zeros(len(data.weight))
    if family.location:  # the core holds y less this
        shift += known(data.layout.y_shift) + (0 if data.offset is None else known(data.offset))

    def fold(k: int) -> tuple[Any, ...]:
        rows, eta = known(folds.test)[k], predictors[k]
        on = partial(
            scoring.of_predictor, family, data, folds.training_weight(data.weight, k), rows
        )
        if family.has_level:
            eta, given = np.zeros((len(eta), len(shift) + 1), eta.dtype), eta
            eta[:, rows] = given[:, : len(rows)]
        eta = eta[:, : len(shift)] - shift.astype(eta.dtype)
        error, predictions = on(scheme.metric, eta)
        return error, on(deviance, eta)[0], on(deviance, null)[0], predictions[0]

    errors, fitted, unfitted, predictions = map(
        np.stack, zip(*map(fold, range(len(folds))), strict=True)
    )
    error, se = pooled(scheme, data.weight, errors)
    left, whole = (known(folds.totals(data.weight)) @ x[:, 0] for x in (fitted, unfitted))
    return {
        "predictions": folds.by_row(predictions, data.weight),
        "error": error[0],
        "se": se[0],
        "fold_errors": errors[:, 0],
        "r2": 1 - left / whole if whole > 0 else np.nan * whole,
    }

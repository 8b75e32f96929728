"""Fitting each training set, and scoring it on its fold."""

from contextlib import nullcontext
from functools import partial

import jax
import numpy as np
from jax import Array

from jaxreg.base.control import each, known, namespace, pick
from jaxreg.base.numerics import eps
from jaxreg.base.programs import jit
from jaxreg.base.threads import in_order
from jaxreg.design import moments
from jaxreg.selection import rotated, scoring
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.selection.relaxed import relax
from jaxreg.selection.scheme import Rounds, Scheme
from jaxreg.solvers.problem import Solution


def refits(
    job: Job,
    scheme: Scheme,
    blocks: moments.Summary | None = None,
    apart: Array | None = None,
    init: Array | None = None,
) -> Rounds:
    """Fit each training set and score its fold.

    No training set sees the folds that `apart` (K,) marks. `init` (K, p) holds warm starts.
    """
    data, folds = job.data, scheme.folds
    if job.plan.iterates(data.X.shape, job.count) and job.loss.dual and not job.plan.traced:
        # These fits are only scored.
        job = job.replace(limits=job.limits.replace(accuracy=known(job.limits.tol) / 10))
    weight = data.weight if apart is None else folds.without(data.weight, apart)

    def refit(k: Array) -> Rounds:
        chosen = namespace(k).arange(len(folds)) != k
        summary = blocks and moments.merge(blocks, chosen if apart is None else chosen & ~apart)
        rows = folds.training_weight(weight, k)
        own = job.replace(lams=_per_row(job.lams, weight, rows)) if scheme.summed else job
        model = prepare(own, rows, summary)
        test, start = pick((folds.test, init), k)
        quick = _by_rotation(scheme, test, model) if rotated.pays(job) else None
        return quick or model.per_target(partial(_held_out, scheme, test, start))

    large = job.plan.closed_form and data.y.size > job.plan.room  # and each fold copies y
    with in_order() if large else nullcontext():
        found = each(refit, len(folds), traced=job.plan.traced, batch=batch_size(job, blocks))
    return arranged(job, scheme, found)


def batch_size(job: Job, blocks: moments.Summary | None) -> int:
    """How many folds to advance together. If there are targets, they are batched instead."""
    n, p = job.data.X.shape
    entries = job.count * p + (p * p if blocks and job.tall else 2 * n * p)
    return job.plan.batch(entries) if job.data.targets is None else 1


def arranged(job: Job, scheme: Scheme, found: Rounds) -> Rounds:
    """The folds' stacked outcomes, with the axes that `Rounds` describes."""
    data = job.data
    if scheme.keep_predictions:  # from (K, targets, m, ...) to (n, targets, ...)
        values = found.predictions if data.targets is None else found.predictions.swapaxes(1, 2)
        found = found.replace(predictions=scheme.folds.by_row(values, data.weight))
    return found if data.targets is None else jax.tree.map(lambda x: x.swapaxes(0, 1), found)


def _held_out(scheme: Scheme, rows: Array, init: Array | None, model: Model) -> Rounds:
    found = scored(scheme, rows, model, model.solve(init))
    coef = None if init is None else found.coef[-1] * model.training.scaling.unit
    return found.replace(coef=coef)


def scored(scheme: Scheme, rows: Array, model: Model, found: Solution) -> Rounds:
    """The outcome of a training set's answers, on the test rows."""
    found = model.unpacked(relax(model, found, with_df=False))
    errors, predictions = scoring.on_fold(
        scheme.metric, model, found, rows, scheme.keep_predictions
    )
    predictions = predictions if predictions is None else predictions.swapaxes(0, 1)
    return Rounds(errors, found.gap, predictions, found.coef)


def _by_rotation(scheme: Scheme, rows: Array, model: Model) -> Rounds | None:
    """The same for all targets at once, unless their gaps' bounds are too loose to trust."""
    shared = rotated.basis(model.training, model.spectrum, rows)
    score = partial(rotated.on_fold, scheme.metric, shared, rows, scheme.keep_predictions)
    errors, predictions, gap = model.per_target(score)
    found = Rounds(errors, gap, predictions if predictions is None else predictions.swapaxes(1, 2))
    return found if np.all(gap <= np.minimum(model.job.limits.tol, eps(gap))) else None


@jit
def _per_row(lams: Array, weight: Array, training_weight: Array) -> Array:
    return lams * weight.sum() / training_weight.sum()

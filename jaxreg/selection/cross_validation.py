"""Cross-validation: every fold is a weight vector over the same X."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import known, namespace, together, when
from jaxreg.base.derivatives import with_derivatives
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design import moments
from jaxreg.design.forms import Rows
from jaxreg.design.training import Training
from jaxreg.selection import approximate, leave_one_out, paths, rules, scoring
from jaxreg.selection.abreast import abreast
from jaxreg.selection.metrics import BY_FOLD, pool
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.selection.refits import refits
from jaxreg.selection.scheme import Rounds, Scheme
from jaxreg.solvers import pose


class Scores(Record):
    """The errors, after a target axis if there is one: `fold_errors` and `gap` are (K, L)."""

    lams: Array
    error: Array
    se: Array
    fold_errors: Array
    gap: Array
    predictions: Any


Validation = tuple[Scores, paths.Estimates, paths.Overall]


def compare(X: Any, jobs: list[Job], schemes: list[Scheme]) -> list[Validation]:
    """`cross_validate` for jobs that share X and their folds, and so those folds' moments."""
    found, blocks = [], dict[bool, moments.Summary | None]()
    for job, scheme in progress.track(zip(jobs, schemes, strict=True), len(jobs)):
        job = job.replace(data=job.data.replace(X=X))
        blocks[job.tall] = blocks.get(job.tall) or fold_moments(job, scheme)
        found.append(cross_validate(job, scheme, blocks[job.tall]))
    return found


def cross_validate(job: Job, scheme: Scheme, blocks: moments.Summary | None = None) -> Validation:
    """The scores, and the fit on all rows: its whole path, or the minimum and the 1-SE choice."""
    if scheme.metric.function is not None and not job.plan.traced:  # it may only take NumPy arrays
        job = job.replace(plan=job.plan.replace(singly=True))
    blocks = blocks or fold_moments(job, scheme)
    everything = blocks and moments.merge(blocks, np.ones(len(scheme.folds), bool))
    full = prepare(job, job.data.weight, everything)
    job = full.job

    def scores(found: Rounds) -> Scores:
        error, se = pooled(scheme, job.data.weight, errors := known(found.errors))
        xp = namespace(error)
        lams = xp.broadcast_to(xp.tile(known(job.lams), error.shape[-1] // job.count), error.shape)
        return Scores(lams, error, se, errors, found.gap, found.predictions)

    def rounds() -> Rounds:
        return by_leverage(full, scheme) if scheme.by_leverage else refits(job, scheme, blocks)

    def on_all_rows(model: Model) -> tuple[paths.Estimates, paths.Overall]:
        return model.per_target(paths.estimate), paths.overall(model, scheme.keep_path)

    if scheme.approximate:
        found, estimates = full.per_target(partial(_approximately, scheme))
        return scores(found), estimates, paths.overall(full, criteria=True)
    if scheme.keep_path and scheme.by_leverage:
        estimates, overall = on_all_rows(full)
        return scores(by_leverage(full, scheme, estimates.gap)), estimates, overall
    if scheme.keep_path and (both := abreast(full, scheme, blocks)):
        return scores(both[0]), both[1], paths.overall(full, criteria=True)
    if scheme.keep_path:
        found, (estimates, overall) = together(
            rounds, lambda: on_all_rows(full), traced=job.plan.traced, shares=(len(scheme.folds), 1)
        )
        return scores(found), estimates, overall
    scored = scores(rounds())
    lams, error, se = scored.lams.T, scheme.metric.loss(scored.error.T), scored.se.T
    chosen = rules.within_one_se(lams, error, se), rules.lowest(lams, error)
    two = namespace(error).stack([rules.entry(lams, index) for index in chosen], -1)
    return scored, *on_all_rows(full.with_lams(two))


def pooled(scheme: Scheme, weight: Array, errors: Any) -> tuple[Any, Any]:
    """The mean of the folds' errors (..., K, L), and its standard error."""
    totals = scheme.folds.totals(weight)
    if scheme.metric.built_in in BY_FOLD:  # a fold of one class has no AUC, and does not count
        totals = totals * ~namespace(errors, totals).isnan(errors).all(-1)
    with np.errstate(invalid="ignore", over="ignore"):
        return pool(errors, totals, known(scheme.folds.reuse))


def fold_moments(job: Job, scheme: Scheme) -> moments.Summary | None:
    """Each fold's moments, if they fit in memory. X is then read once, and not once per fold."""
    data, folds = job.data, scheme.folds
    (n, p), count = data.X.shape, len(folds)
    entries = count * p * ((p if job.tall else 1) + data.y.size // n)
    small = entries <= n * p or (count <= 32 and entries <= 2**28)
    unneeded = scheme.by_leverage or scheme.approximate
    if folds.train is not None or data.sharded or unneeded or not small:
        return None
    return moments.summarize_blocks(data, folds.test, job.tall)


def by_leverage(full: Model, scheme: Scheme, gap: Array | None = None) -> Rounds:
    """Ridge's leave-one-out errors in closed form. Each has the `gap` of the fit on all rows."""
    job, model = full.job, full.as_rows()
    intercept, equal = job.data.layout.intercept, scheme.equal_weights
    leverage = partial(leave_one_out.leverage, intercept=intercept)
    lever = job.opaque(leverage, model.training.design, model.spectrum.replace(projection=None))

    def one(target: Model) -> tuple[Array, Any]:
        args = target.problem, target.spectrum, target.job.lams
        residuals = partial(leave_one_out.residuals, equal_weights=equal, summed=scheme.summed)
        found = job.opaque(residuals, lever, *args)
        if not equal:  # a row of weight 0 is already left out
            found = _where_unweighted(target.training, target.solve().coef, found)
        if job.plan.traced:
            found = with_derivatives(found, partial(leave_one_out.formula, intercept), *args)
        eta = (known(target.job.data.y) - known(found).T)[:, None]
        return scoring.on_each_row(scheme, target, eta)

    errors, predictions = model.per_target(one)
    gap = full.per_target(lambda target: target.solve().gap) if gap is None else gap
    found = _row_by_row(errors, gap, predictions)
    if job.data.layout.columns.free is None:
        return found
    return when(
        namespace(found.errors).isnan(found.errors).any(), lambda _: refits(job, scheme), found
    )


def _approximately(scheme: Scheme, model: Model) -> tuple[Rounds, paths.Estimates]:
    """One target's approximate leave-one-out errors, and the path that they come from."""
    found, problem = model.solve(), model.nonlinear or model.posed()
    coef = found.coef if model.nonlinear else jax.vmap(pose.pack, (None, 0))(problem, found.coef)
    eta = approximate.left_out(problem, model.job.lams, coef)
    errors, predictions = scoring.on_each_row(scheme, model, eta)
    return _row_by_row(errors, found.gap, predictions), paths.describe(model, found)


def _row_by_row(errors: Array, gap: Array, predictions: Any) -> Rounds:
    errors, gap = known(errors), known(gap)
    return Rounds(errors, namespace(gap).broadcast_to(gap[..., None, :], errors.shape), predictions)


@jit
def _where_unweighted(training: Training, b: Array, residuals: Array) -> Array:
    rows = training.design
    assert isinstance(rows, Rows)
    return jnp.where(rows.weight[:, None] > 0, residuals, (training.response.y - rows.predict(b)).T)

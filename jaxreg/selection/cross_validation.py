"""Cross-validation: every fold is a weight vector over the same X."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import each, known, namespace, pick, together, when
from jaxreg.base.derivatives import with_derivatives
from jaxreg.base.numerics import dot, take
from jaxreg.base.tree import Record, static
from jaxreg.design import moments
from jaxreg.design.data import Data
from jaxreg.design.forms import Rows
from jaxreg.design.training import Scaling, Training
from jaxreg.model.custom import Loss
from jaxreg.selection import leave_one_out, paths, rules
from jaxreg.selection.folds import Folds
from jaxreg.selection.metrics import pool, row_errors
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.selection.relaxed import relax
from jaxreg.solvers.problem import Solution


class Scheme(Record):
    """How to cross-validate.

    Attributes:
        by_leverage: leave-one-out for ridge, in closed form.
        keep_path: solve on all rows at every lambda, not only at the two chosen ones.
    """

    folds: Folds
    metric: str = static()
    by_leverage: bool = static()
    equal_weights: bool = static()
    keep_path: bool = static()


class Scores(Record):
    """The errors, after a target axis if there is one: `fold_errors` and `gap` are (K, L)."""

    lams: Array
    error: Array
    se: Array
    fold_errors: Array
    gap: Array


class Rounds(Record):
    """Each fold's outcome, after a target axis if there is one.

    Attributes:
        errors, gap: (K, L).
        coef: (K, p), in the units of X, at the last lambda. Kept only where there was a start.
    """

    errors: Array
    gap: Array
    coef: Any = None


def cross_validate(job: Job, scheme: Scheme) -> tuple[Scores, paths.Estimates, paths.Overall]:
    """The scores, and the fit on all rows: its whole path, or the minimum and the 1-SE choice."""
    blocks = fold_moments(job, scheme)
    everything = blocks and moments.merge(blocks, np.ones(len(scheme.folds), bool))
    full = prepare(job, job.data.weight, everything)
    job = full.job

    def scores(gap: Array | None = None) -> Scores:
        found = (
            by_leverage(full, scheme, gap) if scheme.by_leverage else refits(job, scheme, blocks)
        )
        error, se = pool(found.errors, scheme.folds.totals(job.data.weight))
        xp = namespace(error)
        lams = xp.broadcast_to(xp.tile(known(job.lams), error.shape[-1] // job.count), error.shape)
        return Scores(lams, error, se, found.errors, found.gap)

    def on_all_rows(model: Model) -> tuple[paths.Estimates, paths.Overall]:
        return model.per_target(paths.estimate), paths.overall(model, scheme.keep_path)

    if scheme.keep_path and scheme.by_leverage:
        estimates, overall = on_all_rows(full)
        return scores(estimates.gap), estimates, overall
    if scheme.keep_path:
        found, fit = together(scores, lambda: on_all_rows(full), traced=job.plan.traced)
        return found, *fit
    found = scores()
    lams, error, se = found.lams.T, found.error.T, found.se.T
    chosen = rules.within_one_se(lams, error, se), rules.lowest(lams, error)
    two = namespace(error).stack([rules.entry(lams, index) for index in chosen], -1)
    return found, *on_all_rows(full.with_lams(two))


def fold_moments(job: Job, scheme: Scheme) -> moments.Summary | None:
    """Each fold's moments, if they fit in memory. X is then read once, and not once per fold."""
    data, folds = job.data, scheme.folds
    (n, p), count = data.X.shape, len(folds)
    entries = count * p * ((p if job.tall else 1) + data.y.size // n)
    small = entries <= n * p or (count <= 32 and entries <= 2**28)
    if folds.train is not None or scheme.by_leverage or not small:
        return None
    return moments.summarize_blocks(data, folds.test, job.tall)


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
    (n, p), count = data.X.shape, len(folds)
    weight = data.weight if apart is None else folds.without(data.weight, apart)

    def refit(k: Array) -> Rounds:
        chosen = namespace(k).arange(count) != k
        summary = blocks and moments.merge(blocks, chosen if apart is None else chosen & ~apart)
        model = prepare(job, folds.training_weight(weight, k), summary)
        return model.per_target(partial(_held_out, scheme.metric, *pick((folds.test, init), k)))

    entries = job.count * p + (p * p if blocks and job.tall else 2 * n * p)
    batch = job.plan.batch(entries) if data.y.ndim == 1 else 1  # else the targets are batched
    found = each(refit, count, traced=job.plan.traced, batch=batch, progress=job.progress)
    return jax.tree.map(lambda x: namespace(x).moveaxis(x, 0, -2), found)


def by_leverage(full: Model, scheme: Scheme, gap: Array | None = None) -> Rounds:
    """Leave-one-out errors in closed form. Each has the `gap` of the fit on all rows."""
    job, model = full.job, full.as_rows()
    intercept, equal = job.data.layout.intercept, scheme.equal_weights
    leverage = partial(leave_one_out.leverage, intercept=intercept)
    lever = job.opaque(leverage, model.training.design, model.spectrum.replace(projection=None))

    def one(target: Model) -> Array:
        args = target.problem, target.spectrum, target.job.lams
        found = job.opaque(partial(leave_one_out.residuals, equal_weights=equal), lever, *args)
        if not equal:  # a row of weight 0 is already left out
            found = _where_unweighted(target.training, target.solve().coef, found)
        if job.plan.traced:
            found = with_derivatives(found, partial(leave_one_out.formula, intercept), *args)
        return _residual_errors(scheme.metric, found)

    errors = known(model.per_target(one))
    gap = known(full.per_target(lambda target: target.solve().gap) if gap is None else gap)
    xp = namespace(errors)
    found = Rounds(errors, xp.broadcast_to(gap[..., None, :], errors.shape))
    if job.data.layout.columns.free is None:
        return found
    return when(xp.isnan(errors).any(), lambda _: refits(job, scheme), found)


def _held_out(metric: str, rows: Array, init: Array | None, model: Model) -> Rounds:
    job, scaling = model.job, model.training.scaling
    found = relax(model, model.solve(init), with_df=False)
    errors = _score(metric, job.loss, job.data, scaling, found, rows)
    return Rounds(errors, found.gap, None if init is None else found.coef[-1] * scaling.unit)


@partial(jax.jit, static_argnames="metric")
def _score(
    metric: str, loss: Loss | None, data: Data, scaling: Scaling, found: Solution, rows: Array
) -> Array:
    """The weighted mean error on the rows, or the plain mean if they all have weight 0."""
    present = rows < len(data.y)
    weight = take(data.weight, rows) * present
    weight = jnp.where(weight.sum() > 0, weight, present)
    eta = Rows(data.rows(rows), weight, scaling.x_centre, scaling.unit).predict(found.coef)
    eta += scaling.y_centre if found.level is None else found.level[:, None]
    eta += 0 if data.offset is None else take(data.offset, rows)
    errors = row_errors(metric, loss, take(data.y, rows), eta)
    return dot(jnp.where((weight > 0) | jnp.isfinite(errors), errors, 0), weight) / weight.sum()


@partial(jax.jit, static_argnames="metric")
def _residual_errors(metric: str, residuals: Array) -> Array:
    return row_errors(metric, None, residuals, 0)


@jax.jit
def _where_unweighted(training: Training, b: Array, residuals: Array) -> Array:
    rows = training.design
    assert isinstance(rows, Rows)
    return jnp.where(rows.weight[:, None] > 0, residuals, (training.response.y - rows.predict(b)).T)

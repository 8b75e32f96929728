"""Cross-validation: every fold is a weight vector over the same X."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import each, known, namespace, pick, together, when
from jaxreg.base.numerics import dot, inner, take
from jaxreg.base.tree import Record, static
from jaxreg.design import moments
from jaxreg.design.training import Data, Scaling
from jaxreg.selection import leave_one_out, paths, rules
from jaxreg.selection.folds import Folds
from jaxreg.selection.metrics import METRICS, pool
from jaxreg.selection.model import Job, Model, prepare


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


def cross_validate(job: Job, scheme: Scheme) -> tuple[Scores, paths.Estimates, paths.Overall]:
    """The scores, and the fit on all rows: its whole path, or the minimum and the 1-SE choice."""
    data, folds, traced = job.data, scheme.folds, job.plan.traced
    (n, p), count = data.X.shape, len(folds)
    blocks = None
    if folds.train is None and not scheme.by_leverage and _worth_blocks(job, count):
        blocks = moments.summarize_blocks(data.X, data.y, data.weight, folds.test, job.tall)

    def without(k: Any) -> moments.Summary | None:
        return blocks and moments.merge(blocks, namespace(k).arange(count) != k)

    full = prepare(job, data.weight, without(-1))
    job = full.job

    def refit(k: Array) -> tuple[Array, Array]:
        model = prepare(job, folds.training_weight(data.weight, k), without(k))
        return model.per_target(partial(_held_out, scheme.metric, pick(folds.test, k)))

    def refits() -> tuple[Array, Array]:
        entries = job.count * p + (p * p if blocks and job.tall else 2 * n * p)
        batch = job.plan.batch(entries) if data.y.ndim == 1 else 1  # else the targets are batched
        found = each(refit, count, traced=traced, batch=batch, progress=job.progress)
        return jax.tree.map(lambda x: namespace(x).moveaxis(x, 0, -2), found)

    def scores() -> Scores:
        errors, gap = _by_leverage(full, scheme, refits) if scheme.by_leverage else refits()
        xp = namespace(known(data.weight), known(folds.test))
        fold_weights = xp.append(known(data.weight), 0)[known(folds.test)].sum(1)
        error, se = pool(errors, fold_weights.astype(errors.dtype))
        return Scores(
            namespace(error).broadcast_to(known(job.lams), error.shape), error, se, errors, gap
        )

    def on_all_rows(model: Model) -> tuple[paths.Estimates, paths.Overall]:
        return model.per_target(paths.estimate), paths.overall(model, scheme.keep_path)

    if scheme.keep_path:
        found, fit = together(scores, lambda: on_all_rows(full), traced=traced)
        return found, *fit
    found = scores()
    lams, error, se = found.lams.T, found.error.T, found.se.T
    chosen = rules.within_one_se(lams, error, se), rules.lowest(lams, error)
    two = namespace(error).stack([rules.entry(lams, index) for index in chosen], -1)
    return found, *on_all_rows(full.with_lams(two))


def _worth_blocks(job: Job, count: int) -> bool:
    """Whether to keep each fold's moments, and so pass over X once and not once per fold."""
    n, p = job.data.X.shape
    entries = count * p * ((p if job.tall else 1) + job.data.y.size // n)
    return entries <= n * p or (count <= 32 and entries <= 2**28)


def _held_out(metric: str, rows: Array, model: Model) -> tuple[Array, Array]:
    solution = model.solve()
    return _score(metric, model.job.data, model.training.scaling, solution.coef, rows), solution.gap


def _errors(metric: str, data: Data, scaling: Scaling, b: Array) -> Array:
    """Each row's error at each lambda, (L, n)."""
    fitted = inner(b, (data.X - scaling.x_centre) * scaling.unit)
    return METRICS[metric](data.y - scaling.y_centre - fitted)


@partial(jax.jit, static_argnames="metric")
def _score(metric: str, data: Data, scaling: Scaling, b: Array, rows: Array) -> Array:
    """The weighted mean error on the rows, or the plain mean if they all have weight 0."""
    present = rows < len(data.y)
    weight = take(data.weight, rows) * present
    weight = jnp.where(weight.sum() > 0, weight, present)
    test = data.replace(X=take(data.X, rows), y=take(data.y, rows))
    return dot(_errors(metric, test, scaling, b), weight) / weight.sum()


def _by_leverage(full: Model, scheme: Scheme, refits: Any) -> tuple[Array, Array]:
    """Leave-one-out errors in closed form. Each has the gap of the fit that it is derived from."""
    model = full.replace(training=full.training.as_rows())
    layout = model.job.data.layout
    lever = leave_one_out.leverage(model.training.design, model.spectrum, layout.intercept)

    def one(target: Model) -> Array:
        args = target.problem, target.spectrum, lever, target.job.lams, scheme.equal_weights
        errors = _apply(scheme.metric, leave_one_out.residuals(*args))
        if scheme.equal_weights:
            return errors
        b = target.solve().coef  # a row of weight 0 is already left out
        return _unweighted_rows(scheme.metric, target.job.data, target.training.scaling, b, errors)

    errors = known(model.per_target(one))
    gap = known(full.per_target(lambda target: target.solve().gap))
    xp = namespace(errors)
    found = errors, xp.broadcast_to(gap[..., None, :], errors.shape)
    if layout.columns.free is None:
        return found
    return when(xp.isnan(errors).any(), lambda _: refits(), found)


@partial(jax.jit, static_argnames="metric")
def _apply(metric: str, residuals: Array) -> Array:
    return METRICS[metric](residuals)


@partial(jax.jit, static_argnames="metric")
def _unweighted_rows(metric: str, data: Data, scaling: Scaling, b: Array, errors: Array) -> Array:
    return jnp.where(data.weight[:, None] > 0, errors, _errors(metric, data, scaling, b).T)

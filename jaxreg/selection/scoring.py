"""From a training set's answers to its scores and predictions on the rows held out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import known
from jaxreg.base.numerics import dot, ratio, take
from jaxreg.base.programs import jit
from jaxreg.design.data import Data
from jaxreg.design.forms import Rows
from jaxreg.design.sparse import place
from jaxreg.design.training import Scaling
from jaxreg.model.cox import Cox
from jaxreg.model.losses import Family
from jaxreg.selection import metrics
from jaxreg.selection.metrics import Measure
from jaxreg.selection.model import Model
from jaxreg.selection.scheme import Scheme
from jaxreg.solvers.problem import Solution


def on_fold(
    measure: Measure, model: Model, found: Solution, rows: Array, keep: bool
) -> tuple[Any, Any]:
    """The scores (L,) on rows padded with n, and the predictions (L, m, ...) if they are kept."""
    job, training = model.job, model.training
    args = job.loss, job.data, training.data.weight, training.scaling, found, rows
    return _finished(measure, keep, *_on_fold(measure, *args, keep=keep))


def of_predictor(
    family: Family, data: Data, trained: Array, rows: Array, measure: Measure, eta: Array
) -> tuple[Any, Any]:
    """The same for one linear predictor (K, n), for y as the core holds it."""
    return _finished(measure, True, *_of_predictor(measure, family, data, trained, eta, rows))


def on_each_row(scheme: Scheme, model: Model, eta: Array) -> tuple[Any, Any]:
    """The scores (n, L) of eta (L, K, n), and the predictions (n, L, ...) if they are kept.

    Each of the scheme's n folds is a row. Any further rows are padding.
    """
    measure, keep, n, job = scheme.metric, scheme.keep_predictions, len(scheme.folds), model.job
    errors, held = _on_each_row(measure, job.loss, job.data.replace(X=None), eta, keep=keep)
    if held is None:
        return known(errors)[:n], None
    y, predictions = known(held[0])[:n], known(held[1])[:, :n]
    errors = metrics.own_rows(measure, y, predictions).T if errors is None else known(errors)[:n]
    return errors, predictions.swapaxes(0, 1) if keep else None


def _finished(measure: Measure, keep: bool, errors: Any, held: Any, weight: Any) -> tuple[Any, Any]:
    if measure.function is not None:
        errors = metrics.own_score(measure, held[0], held[1], weight)
    return errors, held[1] if keep else None


@jit
def _of_predictor(
    measure: Measure, family: Family, data: Data, trained: Array, eta: Array, rows: Array
) -> tuple[Any, Any, Array]:
    def predict(rows: Array | None) -> Array:
        return (eta if rows is None else take(eta, rows, -1))[None]

    return _scored(measure, family, data, trained, predict, rows, True)


@partial(jit, static_argnames="keep")
def _on_fold(
    measure: Measure,
    family: Family,
    data: Data,
    trained: Array,
    scaling: Scaling,
    found: Solution,
    rows: Array,
    keep: bool,
) -> tuple[Any, Any, Array]:
    predict = partial(_eta, family, data, scaling, found)
    return _scored(measure, family, data, trained, predict, rows, keep)


def _scored(
    measure: Measure,
    family: Family,
    data: Data,
    trained: Array,
    predict: Callable[[Array | None], Array],
    rows: Array,
    keep: bool,
) -> tuple[Any, Any, Array]:
    """A fold whose rows all have weight 0 gets their plain mean."""
    present = rows < len(data.weight)
    weight = take(data.weight, rows) * present
    weight = jnp.where(weight.sum() > 0, weight, present)
    y, eta = take(jnp.atleast_2d(data.y), rows, -1), predict(rows)
    errors, restored = None, _restored(family, data, y, eta, rows)
    if isinstance(family, Cox) and measure.built_in == "deviance":
        # Held-out rows share risk sets with the others, so they score what they add to them.
        whole, both = predict(None), trained.at[rows].add(weight, mode="drop")
        after, before = (family.on(data.y, w).deviance(whole) for w in (both, trained))
        errors = ratio(after - before, weight.sum())
    elif measure.function is None:
        pair = restored if measure.name == "correlation" else (y, eta)
        errors = metrics.score(measure.name, family, *pair, weight)
    held = metrics.as_users_hold(family, *restored)
    return errors, held if keep or errors is None else None, weight


@partial(jit, static_argnames="keep")
def _on_each_row(
    measure: Measure, family: Family, data: Data, eta: Array, keep: bool
) -> tuple[Any, Any]:
    y = jnp.atleast_2d(data.y)
    errors = None if measure.function else metrics.BY_ROW[measure.name](family, y, eta).T
    held = metrics.as_users_hold(family, *_restored(family, data, y, eta, jnp.arange(y.shape[1])))
    return errors, held if keep or errors is None else None


def _eta(
    family: Family, data: Data, scaling: Scaling, found: Solution, rows: Array | None
) -> Array:
    """The linear predictors (L, K, rows), for y as the core holds it."""
    if data.sharded and rows is not None:
        return take(_eta(family, data, scaling, found, None), rows, -1)
    eta = Rows.of(data.rows(rows), data.weight, scaling.x_centre, scaling.unit).predict(found.coef)
    if data.sparse and rows is not None:  # which holds a repeated row only once
        eta = take(eta, take(place(rows, len(data.X)), rows), -1)
    eta += scaling.y_centre if found.level is None else found.level[..., None]
    if not family.has_level:  # predictions are about X = 0
        eta += dot(found.coef, (data.layout.x_shift + scaling.x_centre) * scaling.unit)[:, None]
    if data.offset is not None and not family.location:
        eta += data.offset if rows is None else take(data.offset, rows, -1)
    return eta.reshape(len(eta), -1, eta.shape[-1])


def _restored(family: Family, data: Data, y: Array, eta: Array, rows: Array) -> tuple[Array, Array]:
    """y and eta with what was subtracted from both."""
    if not family.location:
        return y, eta
    back = jnp.reshape(data.layout.y_shift, (-1, 1))
    back = back if data.offset is None else back + take(data.offset, rows, -1)
    return y + back, eta + back

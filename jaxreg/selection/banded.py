"""Banded ridge: posing the folds for the search, and fitting all rows at what it chose."""

from functools import partial
from itertools import chain
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import known
from jaxreg.base.numerics import dot
from jaxreg.base.programs import jit
from jaxreg.base.threads import in_threads
from jaxreg.design.bands import Decomposed, Form, Grams, Kernels, Split, decompose, kernel
from jaxreg.design.forms import Rows
from jaxreg.selection import paths
from jaxreg.selection.band_errors import Landscape, runs
from jaxreg.selection.band_search import Choice, choose
from jaxreg.selection.cross_validation import pooled
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.selection.scheme import Scheme
from jaxreg.solvers import ridge
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.problem import Solution


def cross_validate(job: Job, scheme: Scheme, band: Any, search: int, seed: int) -> tuple[Any, ...]:
    """The lambdas (T, B), the errors (T, K), their means and standard errors, and the fit."""
    band, given = known(band), job.lams
    Z, Y, variance, spread, overall = _standardized(job)
    Z, variance, spread = map(known, (Z, variance, spread))
    traces = np.bincount(band, spread)
    whole = _form(Z, band, len(traces))
    splits = [_split(job, scheme, k) for k in range(len(scheme.folds))]
    weights = scheme.folds.totals(job.data.weight)
    land = Landscape(Y, [(whole.on(x), x) for x in splits], weights / weights.sum(), given)

    progress.reach(0, 0.85)
    with progress.split([1])[0].running():
        choice = choose(land, traces, job.count, search, seed)
    progress.reach(0.85)
    errors = (choice.errors * variance).T
    error, se = pooled(scheme, job.data.weight, errors[..., None])
    lams = choice.lam[:, None] / choice.stretches[choice.candidate]
    return lams, errors, error[:, 0], se[:, 0], _fit(job, whole, choice), overall


def _fit(job: Job, whole: Form, choice: Choice) -> paths.Estimates:
    """Each target's fit on all rows, with its certificate."""
    split, data, count = _split(job, None, 0), job.data, len(choice.lam)
    form, used = whole.on(split), np.unique(choice.candidate)
    stretches, lam = (x.astype(data.y.dtype) for x in (choice.stretches, choice.lam))

    def group(candidate: int) -> list[tuple[np.ndarray, paths.Estimates]]:
        stretch, targets = stretches[candidate], np.flatnonzero(choice.candidate == candidate)
        solved = partial(_solved, form, split, stretch, decompose(form, split, stretch))
        if data.targets is None:
            return [(targets, solved(job, lam[0]))]
        return [
            (some, jax.tree.map(known, solved(job.replace(data=data.of_targets(some)), lam[some])))
            for some in targets[runs(len(targets), count)]
        ]

    places, parts = zip(*chain(*in_threads([partial(group, c) for c in used])), strict=True)

    def gathered(*pieces: np.ndarray) -> np.ndarray:
        found = np.empty((count, *pieces[0].shape[1:]), pieces[0].dtype)
        for place, piece in zip(places, pieces, strict=True):
            found[place] = piece
        return found

    return jax.tree.map(gathered, *parts) if data.targets else parts[0]


def _form(Z: np.ndarray, band: np.ndarray, count: int) -> Form:
    shared, own = jax.device_put((Z, band))
    if len(Z) > Z.shape[1]:
        return Grams(shared, own, None, None)
    return Kernels(shared, own, jnp.stack([kernel(Z[:, band == b]) for b in range(count)]))


def _split(job: Job, scheme: Scheme | None, k: int) -> Split:
    """Fold k, with as many rows as the largest has. Without a scheme, all rows."""
    weight = known(job.data.weight)
    seen, test, size = weight, np.zeros(1, int), len(weight)
    train = np.arange(size)
    if scheme is not None:
        folds = scheme.folds
        seen, test = known(folds.training_weight(weight, k)), known(folds.test)[k]
        tested = np.sum(known(folds.test) < size, 1)
        sizes = size - tested if folds.train is None else np.count_nonzero(known(folds.train), 1)
        train = np.argsort(seen == 0, kind="stable")[: int(sizes.max())]
    share = seen[train] / seen.sum()
    held: Any = np.append(weight, 0).astype(weight.dtype)[test]
    return Split(train, share, share * job.data.layout.intercept, test, held / (held.sum() or 1))


def _model(job: Job) -> Model:
    """That of all rows, with nothing decomposed. Under `jit`, only what is used gets computed."""
    plan = job.plan.replace(solver="fista", traced=True, room=job.plan.room // 8)
    job = job.replace(plan=plan, lams=jnp.ones(1, job.data.y.dtype), count=1)
    return prepare(job, job.data.weight)


@jit
def _standardized(job: Job) -> tuple[Any, ...]:
    """Z as the penalty sees it, the targets at unit variance, both variances, and `Overall`."""
    model = _model(job).as_rows()
    rows, response = model.problem.design, model.problem.response
    assert isinstance(rows, Rows)
    Z = rows.unweighted() * ridge.stretch_of(model.training.scaling)
    variance = jnp.where(response.total > 0, response.total, 1).reshape(-1)
    Y = jnp.atleast_2d(response.y) / jnp.sqrt(variance)[:, None]
    return Z, Y, variance, dot(rows.weight, Z**2), paths.overall(model, criteria=False)


@jit
def _solved(
    form: Form, split: Split, stretch: Array, parts: Decomposed, job: Job, lam: Array
) -> paths.Estimates:
    """The job's targets, which share a stretch."""

    def one(model: Model, lam: Array) -> paths.Estimates:
        problem, lams = model.problem, lam[None]
        seen = split.centred(model.as_rows().problem.response.y[:, None])[0]
        x = parts.solve(lam, form.right_side(split, stretch, seen))
        b = form.coefficients(split, stretch, x) * ridge.stretch_of(model.training.scaling)
        columns = problem.columns.replace(factor=problem.columns.factor / stretch[form.band])
        found = certify(problem.replace(columns=columns), b, lams)
        df = jnp.sum(parts.values / (parts.values + lam), 0)
        solution = Solution(b, found.rss, found.gap, jnp.zeros(1, jnp.int32), df)
        return paths.report(model.with_lams(lams), solution)

    return _model(job).per_target(one, lam)

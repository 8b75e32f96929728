"""Banded ridge: a lambda for each band of columns and each target.

A candidate shares the design's total variance among the bands. One decomposition per fold then
scores it at any lambda, for any number of targets. Every target tries the random candidates and
keeps its best. Those that keep one then try a step down the gradient of their summed error. After
the first two candidates, a target only tries three lambdas near its best one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import each, known, pick, together
from jaxreg.base.numerics import dot, eps
from jaxreg.base.tree import Record
from jaxreg.design.bands import Form, Grams, Kernels, Split, kernel
from jaxreg.design.forms import Rows
from jaxreg.selection import paths
from jaxreg.selection.cross_validation import Scheme, pooled
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.solvers import ridge
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.problem import Solution

_CHUNK, _SAMPLE, _LEVELS = 256, 64, 12  # targets at a time, in a gradient, and lambdas
_LEAST_SHARE = 1e-8


class Decomposed(Record):
    """A's eigenvalues (r, 1) and eigenvectors (as rows), and the held-out rows in their terms."""

    values: Array
    vectors: Array
    held: Array

    def solve(self, lam: Array, c: Array) -> Array:
        """`(A + lam)^-1 c`, with a lambda for each column of c."""
        return dot(self.vectors.T, dot(self.vectors, c) / (self.values + lam))


class Landscape(NamedTuple):
    """The targets Y (T, n) at unit variance, each fold's form, and the folds' weights."""

    Y: np.ndarray
    folds: list[tuple[Form, Split]]
    weights: np.ndarray
    lams: np.ndarray

    def across(self, run: Callable[..., Any], *others: Any) -> list[Any]:
        """`run(form, split, ...)` for each fold, side by side."""
        jobs = [partial(run, *fold, *rest) for fold, *rest in zip(self.folds, *others, strict=True)]
        return together(*jobs, traced=False)

    def chunks(self, targets: np.ndarray) -> list[Array]:
        """These targets, as `errors` takes them."""
        runs = targets[_runs(len(targets), len(self.Y))]
        return jax.device_put([self.Y[some].T for some in runs])

    def errors(self, stretch: np.ndarray, chunks: list[Array], lams: Any) -> tuple[np.ndarray, Any]:
        """Their errors (K, T, L) at their own lambdas (T, L), and each fold's decomposition."""
        stretch, own = stretch.astype(self.Y.dtype), lams[_runs(len(lams), len(self.Y))]

        def fold(form: Form, split: Split) -> tuple[np.ndarray, Decomposed]:
            parts = _decompose(form, split, stretch)
            found = list(map(partial(_errors, form, split, stretch, parts), own, chunks))
            return np.concatenate(found)[: len(lams)], parts

        errors, parts = zip(*self.across(fold), strict=True)
        return np.stack(errors), parts

    def slope(self, stretch: np.ndarray, parts: Any, targets: np.ndarray, lam: Any) -> np.ndarray:
        """That of their mean error in the stretches' logarithms, from a sample of them."""
        some = np.linspace(0, len(targets) - 1, min(_SAMPLE, len(self.Y))).round().astype(int)
        args = stretch.astype(self.Y.dtype), lam[some].astype(self.Y.dtype), self.Y[targets[some]].T
        return self.weights @ np.stack(
            self.across(lambda *fold: known(_slope(*fold, *args)), parts)
        )


class Choice(NamedTuple):
    """The candidates (C, B), and for each target its own, its lambda and its errors (K, T)."""

    stretches: np.ndarray
    candidate: np.ndarray
    lam: np.ndarray
    errors: np.ndarray


def cross_validate(job: Job, scheme: Scheme, band: Any, search: int, seed: int) -> tuple[Any, ...]:
    """The lambdas (T, B), the errors (T, K), their means and standard errors, and the fit."""
    band, given = known(band), job.lams
    job = job.replace(plan=job.plan.replace(solver="fista"), lams=np.ones(1, job.data.y.dtype))
    model = prepare(job.replace(count=1), job.data.weight)  # which now decomposes nothing
    Z, Y, variance, spread = map(known, _standardized(model.as_rows()))
    traces = np.bincount(band, spread)
    whole = _form(Z, band, len(traces))
    splits = [_split(job, scheme, k) for k in range(len(scheme.folds))]
    weights = scheme.folds.totals(job.data.weight)
    land = Landscape(Y, [(whole.on(x), x) for x in splits], weights / weights.sum(), given)

    progress.reach(0, 0.85)
    with progress.split([1])[0].running():
        choice = _search(_narrowed(land, traces, job.count), traces, search, seed)
    progress.reach(0.85)
    errors = (choice.errors * variance).T
    error, se = pooled(scheme, job.data.weight, errors[..., None])
    fit = _fit(model, whole, Y * np.sqrt(variance)[:, None], choice)
    lams = choice.lam[:, None] / choice.stretches[choice.candidate]
    return lams, errors, error[:, 0], se[:, 0], fit, paths.overall(model, criteria=False)


def _narrowed(land: Landscape, traces: np.ndarray, count: int) -> Landscape:
    """With a grid that reaches below what plain ridge needs, and in float32 if that resolves it."""
    total, dtype, lams = traces.sum() or 1.0, land.Y.dtype, land.lams
    if lams is None:
        wide = (total * np.geomspace(10, eps(land.Y) ** 0.8, 3 * _LEVELS)).astype(dtype)
        some = np.linspace(0, len(land.Y) - 1, min(_SAMPLE, len(land.Y))).astype(int)
        errors = land.errors(
            np.ones_like(traces), land.chunks(some), np.tile(wide, (len(some), 1))
        )[0]
        error = np.tensordot(land.weights, errors, 1)
        needed = wide[np.argmax(error <= 1.001 * error.min(1, keepdims=True), 1)].min()
        lams = np.geomspace(10 * total, min(needed / 10, 1e-3 * total), count)
    dtype = np.dtype(np.float32) if known(lams).min() > 3e-6 * total else dtype
    cast: dict[int, Array] = {}

    def narrow(x: Any) -> Any:
        if x.dtype.kind == "f" and id(x) not in cast:
            cast[id(x)] = jax.device_put(known(x).astype(dtype))
        return cast.get(id(x), x)

    folds = jax.tree.map(narrow, land.folds)
    return Landscape(land.Y.astype(dtype), folds, land.weights, known(lams).astype(dtype))


def _search(land: Landscape, traces: np.ndarray, search: int, seed: int) -> Choice:
    rng, count = np.random.default_rng(seed), len(land.Y)
    live, search = traces > 0, search if np.count_nonzero(traces) > 1 else min(search, 8)
    best, candidate, level = np.full(count, np.inf), np.zeros(count, int), np.zeros(count, int)
    kept = np.zeros((len(land.folds), count))
    stretches, slopes = np.ones((2, search, len(traces)))
    steps, everyone = np.full(search, 1.5), land.chunks(np.arange(count))
    for c in progress.track(range(search), search):
        targets, stretch = np.arange(count), np.ones(len(traces))
        if 2 * c >= search:  # the step that promises most
            sizes = np.bincount(candidate, minlength=search)
            parent = np.argmax(sizes * (steps * np.abs(slopes).sum(1) + 1e-30))
            targets, slope = np.flatnonzero(candidate == parent), slopes[parent]
            stretch = stretches[parent] * np.exp(-steps[parent] * slope / (abs(slope).max() or 1))
            steps[c], steps[parent] = 1.2 * steps[parent], steps[parent] / 3
        elif c:  # equal shares, and then draws that are by turns even and lopsided
            share = rng.dirichlet(np.full(len(traces), 1 if c % 2 else 0.2)) if c > 1 else 1
            stretch = np.where(live, share, 0) / np.where(live, traces, 1)
        stretches[c] = stretch = _normalized(stretch, traces)
        levels = _levels(level[targets], len(land.lams), c / search if c > 1 else None, rng)
        chunks = everyone if len(targets) == count else land.chunks(targets)
        errors, parts = land.errors(stretch, chunks, land.lams[levels])
        error = np.tensordot(land.weights, errors, 1)
        won = np.flatnonzero(error.min(1) < best[targets] * (1 - 1e-5))
        if len(winners := targets[won]):
            least = error[won].argmin(1)
            best[winners], candidate[winners] = error[won, least], c
            level[winners], kept[:, winners] = levels[won, least], errors[:, won, least]
            slopes[c] = land.slope(stretch, parts, winners, land.lams[level[winners]])
    return Choice(stretches, candidate, land.lams[level], kept)


def _levels(best: np.ndarray, count: int, done: float | None, rng: Any) -> np.ndarray:
    """The places in the grid (T, L) to try: all over it, or ever nearer to each target's best."""
    if done is None:
        return np.tile(
            np.linspace(0, count - 1, min(count, _LEVELS)).round(), (len(best), 1)
        ).astype(int)
    down, up = np.ceil(rng.uniform(0.2, 2, 2) * (1 - done) * count / _LEVELS).astype(int)
    return np.clip(best[:, None] + [-down, 0, up], 0, count - 1)


def _normalized(stretch: np.ndarray, traces: np.ndarray) -> np.ndarray:
    """Scaled to keep the total variance, of which no band has less than a trifle."""
    if not (total := traces.sum()):
        return np.ones_like(stretch)
    least = np.minimum(_LEAST_SHARE * total / np.where(traces > 0, traces, total), 1)
    return np.maximum(stretch * total / (stretch @ traces or total), least)


def _fit(model: Model, whole: Form, Y: np.ndarray, choice: Choice) -> paths.Estimates:
    """Each target's fit on all rows, with its certificate."""
    split = _split(model.job, None, 0)
    form, used, dtype = whole.on(split), np.unique(choice.candidate), Y.dtype
    stretches, lam = choice.stretches.astype(dtype), choice.lam.astype(dtype)
    coef, df = np.empty((len(Y), whole.Z.shape[1]), dtype), np.empty(len(Y), dtype)

    def group(i: int) -> None:
        stretch, targets = stretches[used[i]], np.flatnonzero(choice.candidate == used[i])
        parts = _decompose(form, split, stretch)
        for some in targets[_runs(len(targets), len(Y))]:
            coef[some], df[some] = _solved(form, split, stretch, parts, lam[some], Y[some].T)

    each(group, len(used), traced=False)
    job, fields = model.job, (coef, df, lam, stretches[choice.candidate])
    plan = job.plan.replace(traced=True, room=job.plan.room // 8)
    fields = fields if job.data.targets else pick(fields, 0)
    return _certified(model.replace(job=job.replace(plan=plan)), whole.band, fields)


def _runs(count: int, total: int) -> np.ndarray:
    """The numbers below `count` in rows of one of two lengths, so that little is compiled."""
    size = min(total, _SAMPLE) if count <= 4 * _SAMPLE else _CHUNK
    return np.resize(np.arange(count), (-(-count // size), size))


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
        sizes = (
            size - folds.totals(weight * 0 + 1)
            if folds.train is None
            else (known(folds.train) > 0).sum(1)
        )
        train = np.argsort(seen == 0, kind="stable")[: int(sizes.max())]
    share, held = seen[train] / seen.sum(), np.append(weight, 0).astype(weight.dtype)[test]
    return Split(train, share, share * job.data.layout.intercept, test, held / (held.sum() or 1))


@jax.jit
def _standardized(model: Model) -> tuple[Array, ...]:
    """Z as the penalty sees it, the targets at unit variance, and the variances of both."""
    rows, response = model.problem.design, model.problem.response
    assert isinstance(rows, Rows)
    Z = rows.unweighted() * ridge.stretch_of(model.training.scaling)
    variance = jnp.where(response.total > 0, response.total, 1).reshape(-1)
    return (
        Z,
        jnp.atleast_2d(response.y) / jnp.sqrt(variance)[:, None],
        variance,
        dot(rows.weight, Z**2),
    )


@jax.jit
def _decompose(form: Form, split: Split, stretch: Array) -> Decomposed:
    A, held = form.system(split, stretch)
    values, vectors = jnp.linalg.eigh(A, symmetrize_input=False)
    return Decomposed(jnp.maximum(values, 0)[:, None], vectors.T, dot(held, vectors))


@jax.jit
def _errors(
    form: Form, split: Split, stretch: Array, parts: Decomposed, lams: Array, Y: Array
) -> Array:
    """(T, L)."""
    seen, held = split.centred(Y)
    along = dot(parts.vectors, form.right_side(split, stretch, seen))

    def error(lam: Array) -> Array:
        return dot(split.test_weight, (held - dot(parts.held, along / (parts.values + lam))) ** 2)

    return jax.lax.map(error, lams.T).T


@jax.jit
def _slope(
    form: Form, split: Split, parts: Decomposed, stretch: Array, lam: Array, Y: Array
) -> Array:
    """A Newton step from the solution leaves it where it is, and has its derivative."""
    seen, held = split.centred(Y)
    x = parts.solve(lam, form.right_side(split, stretch, seen))

    def error(stretch: Array) -> Array:
        A, rows = form.system(split, stretch)
        step = parts.solve(lam, form.right_side(split, stretch, seen) - dot(A, x) - lam * x)
        return dot(split.test_weight, (held - dot(rows, x + step)) ** 2).mean()

    return jax.grad(error)(stretch) * stretch


@jax.jit
def _solved(
    form: Form, split: Split, stretch: Array, parts: Decomposed, lam: Array, Y: Array
) -> tuple[Array, Array]:
    x = parts.solve(lam, form.right_side(split, stretch, split.centred(Y)[0]))
    return form.coefficients(split, stretch, x), jnp.sum(parts.values / (parts.values + lam), 0)


@jax.jit
def _certified(model: Model, band: Array, fields: Any) -> paths.Estimates:
    def one(model: Model, coef: Array, df: Array, lam: Array, stretch: Array) -> paths.Estimates:
        b, problem = (coef * ridge.stretch_of(model.training.scaling))[None], model.problem
        columns = problem.columns.replace(factor=problem.columns.factor / stretch[band])
        found = certify(problem.replace(columns=columns), b, lam[None])
        solution = Solution(b, found.rss, found.gap, jnp.zeros(1, jnp.int32), df[None])
        return paths.report(model.with_lams(lam[None]), solution)

    return model.per_target(one, *fields)

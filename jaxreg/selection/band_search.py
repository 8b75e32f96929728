"""The search for each band's lambda, for each target.

A candidate shares the design's total variance among the bands. One decomposition per fold then
scores it at any lambda, for any number of targets. Every target tries the random candidates and
keeps its best. Those that keep one then try a step down the gradient of their summed error. After
the first two candidates, a target only tries three lambdas near its best one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import known, together
from jaxreg.base.numerics import dot, eps
from jaxreg.base.programs import jit
from jaxreg.design.bands import Decomposed, Form, Split, decompose

_CHUNK, _SAMPLE, _LEVELS = 256, 64, 12  # targets at a time, in a gradient, and lambdas
_LEAST_SHARE = 1e-8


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
        return jax.device_put([self.Y[x].T for x in targets[runs(len(targets), len(self.Y))]])

    def errors(self, stretch: np.ndarray, chunks: list[Array], lams: Any) -> tuple[np.ndarray, Any]:
        """Their errors (K, T, L) at their own lambdas (T, L), and each fold's decomposition."""
        stretch, own = stretch.astype(self.Y.dtype), lams[runs(len(lams), len(self.Y))]

        def fold(form: Form, split: Split) -> tuple[np.ndarray, Decomposed]:
            parts = decompose(form, split, stretch)
            found = list(
                map(partial(_errors, form, split, stretch, parts), own, chunks, strict=True)
            )
            return np.concatenate(found)[: len(lams)], parts

        errors, parts = zip(*self.across(fold), strict=True)
        return np.stack(errors), parts

    def slope(self, stretch: np.ndarray, parts: Any, targets: np.ndarray, lam: Any) -> np.ndarray:
        """That of their mean error in the stretches' logarithms, from a sample of them."""
        some = np.linspace(0, len(targets) - 1, min(_SAMPLE, len(self.Y))).round().astype(int)
        args = stretch.astype(self.Y.dtype), lam[some].astype(self.Y.dtype), self.Y[targets[some]].T
        slopes = self.across(lambda *fold: known(_slope(*fold, *args)), parts)
        return self.weights @ np.stack(slopes)


class Choice(NamedTuple):
    """The candidates (C, B), and for each target its own, its lambda and its errors (K, T)."""

    stretches: np.ndarray
    candidate: np.ndarray
    lam: np.ndarray
    errors: np.ndarray


def choose(land: Landscape, traces: np.ndarray, count: int, search: int, seed: int) -> Choice:
    """The best of `search` candidates, for bands of these variances and `count` lambdas."""
    return _search(_narrowed(land, traces, count), traces, search, seed)


def runs(count: int, total: int) -> np.ndarray:
    """The numbers below `count` in rows of one of two lengths, so that little is compiled."""
    size = min(total, _SAMPLE) if count <= 4 * _SAMPLE else _CHUNK
    return np.resize(np.arange(count), (-(-count // size), size))


def _narrowed(land: Landscape, traces: np.ndarray, count: int) -> Landscape:
    """With a grid that reaches below what equal shares need, and in float32 if that resolves it."""
    total, dtype, lams = traces.sum() or 1.0, land.Y.dtype, land.lams
    if lams is None:
        wide = (total * np.geomspace(10, eps(land.Y) ** 0.8, 3 * _LEVELS)).astype(dtype)
        some = np.linspace(0, len(land.Y) - 1, min(_SAMPLE, len(land.Y))).astype(int)
        even, own = _sharing(1, traces), np.tile(wide, (len(some), 1))
        errors, _ = land.errors(even, land.chunks(some), own)
        error = np.tensordot(land.weights, errors, 1)
        needed = wide[np.argmax(error <= 1.001 * error.min(1, keepdims=True), 1)].min()
        lams = np.geomspace(10 * total, min(needed / 10, 1e-4 * total), count)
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
    search = search if np.count_nonzero(traces) > 1 else min(search, 8)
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
            stretch = _sharing(share, traces)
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
        spaced = np.linspace(0, count - 1, min(count, _LEVELS)).round().astype(int)
        return np.tile(spaced, (len(best), 1))
    down, up = np.ceil(rng.uniform(0.2, 2, 2) * (1 - done) * count / _LEVELS).astype(int)
    return np.clip(best[:, None] + [-down, 0, up], 0, count - 1)


def _sharing(share: Any, traces: np.ndarray) -> np.ndarray:
    return _normalized(share / np.where(traces > 0, traces, np.inf), traces)


def _normalized(stretch: np.ndarray, traces: np.ndarray) -> np.ndarray:
    """Scaled to keep the total variance, of which no band has less than a trifle."""
    if not (total := traces.sum()):
        return np.ones_like(stretch)
    least = np.minimum(_LEAST_SHARE * total / np.where(traces > 0, traces, total), 1)
    return np.maximum(stretch * total / (stretch @ traces or total), least)


@jit
def _errors(
    form: Form, split: Split, stretch: Array, parts: Decomposed, lams: Array, Y: Array
) -> Array:
    """(T, L)."""
    seen, held = split.centred(Y)
    along = dot(parts.vectors, form.right_side(split, stretch, seen))

    def error(lam: Array) -> Array:
        return dot(split.test_weight, (held - dot(parts.held, along / (parts.values + lam))) ** 2)

    return jax.lax.map(error, lams.T).T


@jit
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

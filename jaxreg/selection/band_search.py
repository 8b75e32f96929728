"""The search for each band's lambda, for each target.

A candidate shares the design's total variance among the bands. One decomposition per fold then
scores it at any lambda, for any number of targets. Every target tries the random candidates and
keeps its best. Those that keep one then try a step down the gradient of their summed error. After
the first two candidates, a target only tries a few lambdas near its best one.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import known
from jaxreg.base.numerics import eps
from jaxreg.selection.band_errors import SAMPLE, Landscape

_SCAN, _RUNGS = 8, 16  # lambdas in a scan of the whole grid, and in a ladder across it
_LEAST_SHARE = 1e-8


class Choice(NamedTuple):
    """The candidates (C, B), and for each target its own, its lambda and its errors (K, T)."""

    stretches: np.ndarray
    candidate: np.ndarray
    lam: np.ndarray
    errors: np.ndarray


def choose(land: Landscape, traces: np.ndarray, count: int, search: int, seed: int) -> Choice:
    """The best of `search` candidates, for bands of these variances and `count` lambdas."""
    return _search(_narrowed(land, traces, count), traces, search, seed)


def _narrowed(land: Landscape, traces: np.ndarray, count: int) -> Landscape:
    """With a grid that reaches below what equal shares need, and in float32 if that resolves it."""
    total, dtype, lams = traces.sum() or 1.0, land.Y.dtype, land.lams
    if lams is None:
        wide = (total * np.geomspace(10, eps(land.Y) ** 0.8, 36)).astype(dtype)
        some = np.linspace(0, len(land.Y) - 1, min(SAMPLE, len(land.Y))).astype(int)
        errors, _ = land.errors(_sharing(1, traces), some, np.tile(wide, (len(some), 1)))
        error = np.tensordot(land.weights, errors, 1)
        needed = wide[np.argmax(error <= 1.001 * error.min(1, keepdims=True), 1)].min()
        lams = np.geomspace(10 * total, min(needed / 10, 1e-4 * total), count)
    dtype = np.dtype(np.float32) if known(lams).min() > 3e-6 * total else dtype
    cast: dict[int, Array] = {}

    def narrow(x: Any) -> Any:
        if x.dtype.kind == "f" and id(x) not in cast:
            cast[id(x)] = jax.device_put(known(x).astype(dtype))
        return cast.get(id(x), x)

    Y, folds = jax.tree.map(narrow, (land.Y, land.folds))
    return Landscape(Y, folds, land.weights, known(lams).astype(dtype))


def _search(land: Landscape, traces: np.ndarray, search: int, seed: int) -> Choice:
    rng, count = np.random.default_rng(seed), len(land.Y)
    search = search if np.count_nonzero(traces) > 1 else min(search, 8)
    best, candidate, level = np.full(count, np.inf), np.zeros(count, int), np.zeros(count, int)
    kept = np.zeros((len(land.folds), count))
    stretches, slopes = np.ones((2, search, len(traces)))
    steps = np.full(search, 1.5)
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
        levels = _levels(level[targets], len(land.lams), c, search, rng)
        errors, parts = land.errors(stretch, targets, land.lams[levels])
        error = np.tensordot(land.weights, errors, 1)
        won = np.flatnonzero(error.min(1) < best[targets] * (1 - 1e-5))
        if len(winners := targets[won]):
            least = error[won].argmin(1)
            best[winners], candidate[winners] = error[won, least], c
            level[winners], kept[:, winners] = levels[won, least], errors[:, won, least]
            slopes[c] = land.slope(stretch, parts, winners, land.lams[level[winners]])
    return Choice(stretches, candidate, land.lams[level], kept)


def _levels(best: np.ndarray, count: int, c: int, search: int, rng: Any) -> np.ndarray:
    """The places in the grid (T, L) at which to try candidate c, given each target's best so far.

    At first they are all over it. While all targets try a candidate, each takes the two rungs
    around its best on a ladder that they share. After that, they close in on it.
    """
    if c < 2:
        spaced = np.linspace(0, count - 1, min(count, _SCAN)).round().astype(int)
        return np.tile(spaced, (len(best), 1))
    if 2 * c < search:
        apart = -(-count // _RUNGS)
        steps = [0, apart] - (best[:, None] + rng.integers(apart)) % apart
        steps -= (apart == 1) * rng.integers(2)  # a short grid has a rung at every place
    else:
        down, up = np.ceil(rng.uniform(0.3, 2.7, 2) * (1 - c / search) * count / _RUNGS).astype(int)
        steps = [-down, 0, up]
    return np.clip(best[:, None] + steps, 0, count - 1)


def _sharing(share: Any, traces: np.ndarray) -> np.ndarray:
    return _normalized(share / np.where(traces > 0, traces, np.inf), traces)


def _normalized(stretch: np.ndarray, traces: np.ndarray) -> np.ndarray:
    """Scaled to keep the total variance, of which no band has less than a trifle."""
    if not (total := traces.sum()):
        return np.ones_like(stretch)
    least = np.minimum(_LEAST_SHARE * total / np.where(traces > 0, traces, total), 1)
    return np.maximum(stretch * total / (stretch @ traces or total), least)

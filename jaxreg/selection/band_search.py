"""The search for each band's lambda, for each target.

A candidate shares the design's total variance among the bands. One decomposition per fold then
scores it at any lambda, for any number of targets. At first every target tries every candidate
and keeps its best. These favour one band each, or are long steps down one target's gradient. Then
those that keep one candidate try steps down the gradient that they share.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import known
from jaxreg.base.numerics import eps
from jaxreg.selection.band_errors import Landscape, sample

_SCAN, _RUNGS = 8, 16  # lambdas in a scan of the whole grid, and in a ladder across it
_LEAST_SHARE = 1e-8
_WORTH = 5e-3  # the least relative fall in the mean error that a step must promise


class Choice(NamedTuple):
    """The candidates (C, B), and for each target its own, its lambda and its errors (K, T)."""

    stretches: np.ndarray
    candidate: np.ndarray
    lam: np.ndarray
    errors: np.ndarray


@dataclasses.dataclass
class _Candidate:
    """A stretch, the mean slope there of the targets that chose it, and their next step."""

    stretch: np.ndarray
    slope: np.ndarray
    step: float = 1.5


def choose(land: Landscape, traces: np.ndarray, count: int, search: int, seed: int) -> Choice:
    """The best of at most `search` candidates, for bands of these variances and `count` lambdas."""
    land = _narrowed(land, traces, count)
    state = _Search(land, traces, seed)
    search = search if np.count_nonzero(traces) > 1 else min(search, 8)
    shared = -(-(search + 2) // 3)
    favoured = state.rng.permutation(np.flatnonzero(traces))[: (shared - 1) // 2]
    for c in progress.track(range(search), search):
        if c < 2:  # plain ridge, and then equal shares
            state.scan(_sharing(1, traces) if c else np.ones(len(traces)))
        elif c < 2 + len(favoured):  # which serves the targets that are unlike most others
            own = np.arange(len(traces)) == favoured[c - 2]
            state.explore(_sharing(own + 0.1 / len(traces), traces))
        elif c < shared:
            state.explore(state.wish())
        elif not state.refine(1 - c / search):
            break
    stretches = np.stack([x.stretch for x in state.candidates])
    return Choice(stretches, state.candidate, land.lams[state.level], state.errors)


def _narrowed(land: Landscape, traces: np.ndarray, count: int) -> Landscape:
    """With a grid that reaches below what equal shares need, and in float32 if that resolves it."""
    total, dtype, lams = traces.sum() or 1.0, land.Y.dtype, land.lams
    if lams is None:
        wide = (total * np.geomspace(10, eps(land.Y) ** 0.8, 36)).astype(dtype)
        some = sample(len(land.Y), len(land.Y))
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


class _Search:
    """The candidates so far, and each target's best. Slopes are those of log error in log stretch.

    A sample of each candidate's winners have their own slopes, and stand for the others.
    """

    def __init__(self, land: Landscape, traces: np.ndarray, seed: int) -> None:
        self.land, self.traces, self.rng = land, traces, np.random.default_rng(seed)
        count = len(land.Y)
        self.candidates: list[_Candidate] = []
        self.best, self.errors = np.full(count, np.inf), np.zeros((len(land.folds), count))
        self.candidate, self.level = np.zeros((2, count), int)
        self.wishes = np.zeros((count, len(traces)))

    def scan(self, stretch: np.ndarray) -> None:
        """All targets try the stretch, at lambdas all over the grid."""
        count = len(self.land.lams)
        spaced = np.linspace(0, count - 1, min(count, _SCAN)).round().astype(int)
        self._try(stretch, np.arange(len(self.best)), spaced - self.level[:, None])

    def wish(self) -> np.ndarray:
        """A long step down one target's slope. The steeper that is, the likelier it is drawn."""
        keen = np.abs(self.wishes).sum(1) + 1e-30
        target = self.rng.choice(len(keen), p=keen / keen.sum())
        self.wishes[target] /= 2
        own = self.candidates[self.candidate[target]].stretch
        return _stepped(own, self.wishes[target], self.rng.uniform(1, 3))

    def explore(self, stretch: np.ndarray) -> None:
        """All targets try it, each at the two rungs around its best on one ladder of lambdas."""
        rng, apart = self.rng, -(-len(self.land.lams) // _RUNGS)
        moves = [0, apart] - (self.level[:, None] + rng.integers(apart)) % apart
        moves -= (apart == 1) * rng.integers(2)  # a short grid has a rung at every place
        self._try(stretch, np.arange(len(self.best)), moves)

    def refine(self, left: float) -> bool:
        """The targets that keep one candidate try the step that promises most.

        Their lambdas close in as less of the search is `left`. False if no step is worth it.
        """
        shares = np.bincount(self.candidate, minlength=len(self.candidates)) / len(self.best)
        promises = shares * [x.step * np.abs(x.slope).sum() for x in self.candidates]
        parent = self.candidates[chosen := np.argmax(promises)]
        if not promises[chosen] > _WORTH:
            return False
        reach = self.rng.uniform(0.3, 2.7, 2) * left * len(self.land.lams) / _RUNGS
        down, up = np.ceil(reach).astype(int)
        stretch = _stepped(parent.stretch, parent.slope, parent.step)
        self._try(stretch, np.flatnonzero(self.candidate == chosen), [-down, 0, up])
        self.candidates[-1].step, parent.step = 1.2 * parent.step, parent.step / 3
        return True

    def _try(self, stretch: np.ndarray, targets: np.ndarray, moves: Any) -> None:
        land, stretch = self.land, _normalized(stretch, self.traces)
        levels = np.clip(self.level[targets, None] + moves, 0, len(land.lams) - 1)
        errors, parts = land.errors(stretch, targets, land.lams[levels])
        error, slope = np.tensordot(land.weights, errors, 1), np.zeros(len(stretch))
        won = np.flatnonzero(error.min(1) < self.best[targets] * (1 - 1e-5))
        if len(winners := targets[won]):
            least = error[won].argmin(1)
            self.best[winners], self.errors[:, winners] = error[won, least], errors[:, won, least]
            self.candidate[winners], self.level[winners] = len(self.candidates), levels[won, least]
            some = winners[sample(len(winners), len(self.best))]
            slopes = land.slopes(stretch, parts, some, land.lams[self.level[some]])
            slopes /= np.where(self.best[some] > 0, self.best[some], 1)[:, None]
            self.wishes[winners] = 0
            self.wishes[some], slope = slopes * max(len(winners) / len(some), 1), slopes.mean(0)
        self.candidates.append(_Candidate(stretch, slope))


def _stepped(stretch: np.ndarray, slope: np.ndarray, length: float) -> np.ndarray:
    return stretch * np.exp(-length * slope / (abs(slope).max() or 1))


def _sharing(share: Any, traces: np.ndarray) -> np.ndarray:
    return _normalized(share / np.where(traces > 0, traces, np.inf), traces)


def _normalized(stretch: np.ndarray, traces: np.ndarray) -> np.ndarray:
    """Scaled to keep the total variance, of which no band has less than a trifle."""
    if not (total := traces.sum()):
        return np.ones_like(stretch)
    least = np.minimum(_LEAST_SHARE * total / np.where(traces > 0, traces, total), 1)
    return np.maximum(stretch * total / (stretch @ traces or total), least)

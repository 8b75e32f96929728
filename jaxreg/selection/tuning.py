"""Descending the cross-validated error by gradient.

Many penalty factors can overfit the error that they descend. So the descent is first rehearsed,
several times, each with some folds kept apart from both the fits and the error. How the error on
those folds falls and rises again tells for how many steps the real descent may move them.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy import optax

from jaxreg.base.control import known, together
from jaxreg.base.programs import jit
from jaxreg.base.progress import track
from jaxreg.base.tree import Record
from jaxreg.design.moments import Summary
from jaxreg.selection import cross_validation, paths, rules
from jaxreg.selection.metrics import pool
from jaxreg.selection.model import Job, prepare
from jaxreg.selection.refits import refits
from jaxreg.selection.scheme import Rounds, Scheme

_PATIENCE = 10  # steps without a new least error before a descent stops
_REHEARSALS = 5
_PULL = 0.05  # how strongly the log factors are drawn towards their mean

Moves = dict[str, Any]  # each tuned quantity's distance from its start, on a log or logit scale


class Landscape(Record):
    """The cross-validated error around a start: `job`, at its one lambda.

    Attributes:
        groups: (p,), which of the tuned factors each column has.
        start: (p,) or (K, p), the coefficients there.
        unit: the size of the error there.
    """

    job: Job
    scheme: Scheme
    groups: Array
    start: Array
    unit: Array
    blocks: Summary | None = None

    def moved(self, moves: Moves) -> Job:
        """The job after the moves."""
        job, layout = self.job, self.job.data.layout
        if "lam" in moves:
            job = job.replace(lams=job.lams * jnp.exp(moves["lam"]))
        if "l1_ratio" in moves:
            penalty: Any = job.penalty
            share = jax.nn.sigmoid(jax.scipy.special.logit(penalty.l1_ratio) + moves["l1_ratio"])
            job = job.replace(penalty=penalty.replace(l1_ratio=share))
        if "penalty_factor" in moves:
            old, growth = layout.columns.factor, jnp.exp(moves["penalty_factor"][self.groups])
            factor = jnp.where(old < jnp.inf, jnp.where(old < jnp.inf, old, 0) * growth, old)
            layout = layout.replace(columns=layout.columns.replace(factor=factor))
        return job.replace(data=job.data.replace(layout=layout))


class _Visit(Record):
    """One step of a descent: where it is, and the errors on the folds in use and those apart."""

    moves: Moves
    error: Any
    apart_error: Any
    rounds: Rounds


def tune(
    job: Job, scheme: Scheme, groups: Array, moves: Moves, optimizer: Any, steps: int
) -> tuple[dict[str, Array], np.ndarray, Array, paths.Estimates, paths.Overall]:
    """The tuned values, the errors on the way there, the folds' gaps, and the fit on all rows."""
    scores, estimates, _ = cross_validation.cross_validate(job, scheme)
    i = rules.lowest(scores.lams, scores.error)
    job, start = job.replace(lams=scores.lams[i, None], count=1), known(estimates.coef)[i].T
    unit: Any = abs(scores.error[i]) or np.ones((), start.dtype)
    land = Landscape(job, scheme, groups, start, unit)
    best, history = _descend(land, moves, optimizer, steps)
    job = land.moved(best.moves)
    values = {
        "lam": job.lams[0],
        "l1_ratio": getattr(job.penalty, "l1_ratio", None),
        "penalty_factor": job.data.layout.columns.factor,
    }
    params: dict[str, Any] = {name: values[name] for name in moves}
    return params, history, best.rounds.gap, *paths.fit_path(job, None, criteria=False)


def _descend(land: Landscape, moves: Moves, optimizer: Any, steps: int) -> tuple[_Visit, Any]:
    """The best step of the descent, and the errors up to it."""
    job, count = land.job, len(land.scheme.folds)
    optimizer = optax.with_extra_args_support(optimizer or optax.adam(0.1))
    quick = job.plan.solver == "auto" and not (job.plan.general or land.scheme.by_leverage)
    plan = job.plan.replace(traced=True, solver="newton" if quick else job.plan.solver)
    blocks = cross_validation.fold_moments(job, land.scheme)
    land = land.replace(job=job.replace(plan=plan), blocks=blocks)

    @jax.jit  # the package's `jit` would keep this closure for good
    def update(moves: Moves, state: Any, value: Array, slope: Moves, *context: Any) -> Any:
        extras = {"value": value, "grad": slope, "value_fn": lambda m: _objective(m, *context)[0]}
        change, state = optimizer.update(slope, state, moves, **extras)
        return optax.apply_updates(moves, change), state

    def walk(apart: np.ndarray, factor_steps: int = steps) -> Iterator[_Visit]:
        now, state, init = moves, optimizer.init(moves), np.stack([land.start] * count)
        for step in range(steps + 1):
            (value, visit), slope = _objective_and_slope(now, land, apart, init)
            yield visit
            if not all(np.isfinite(x).all() for x in jax.tree.leaves(slope)):
                return
            init = init if visit.rounds.coef is None else visit.rounds.coef
            held = {"penalty_factor": now["penalty_factor"]} if factor_steps <= step < steps else {}
            slope |= jax.tree.map(np.zeros_like, held)
            state = optimizer.init(now) if step == factor_steps else state
            now, state = update(now, state, value, slope, land, apart, init)
            now |= held

    guarded = np.size(moves.get("penalty_factor", 0)) > 1
    visits = walk(np.zeros(count, bool), _rehearse(walk, land, steps) if guarded else steps)
    history, best = [], None
    for visit in track(visits, steps + 1):
        history.append(float(visit.error))
        best = visit if _least(history) == len(history) - 1 else best
        if _stalled(history):
            break
    assert best is not None
    return best, np.array(history[: _least(history) + 1])


def _rehearse(walk: Callable[[np.ndarray], Iterator[_Visit]], land: Landscape, steps: int) -> int:
    """The number of steps that does best on folds kept apart, or 0 if its gain may be noise."""
    totals = land.scheme.folds.totals(land.job.data.weight)
    turn = np.cumsum(totals > 0) % _REHEARSALS
    marks = [turn == t for t in np.unique(turn[totals > 0])]
    walks, weights = list(map(walk, marks)), np.array([totals[apart].sum() for apart in marks])

    def advance(walk: Iterator[_Visit]) -> Callable[[], float]:
        return lambda: next((float(visit.apart_error) for visit in walk), np.nan)

    errors, pooled = [], []
    for step in track(range(steps + 1), steps + 1):
        errors.append(together(*map(advance, walks), traced=step < 2))  # compile in one thread
        pooled.append(weights @ errors[-1])
        if _stalled(pooled):
            break
    best = _least(pooled)
    gain, se = pool(np.subtract(errors[0], errors[best])[:, None], weights)
    return best if gain[0] > se[0] else 0


def _objective(moves: Moves, land: Landscape, apart: Array, init: Array) -> tuple[Array, _Visit]:
    job, scheme = land.moved(moves), land.scheme
    totals = scheme.folds.totals(job.data.weight)
    if scheme.by_leverage:
        weight = scheme.folds.without(job.data.weight, apart)
        model = prepare(job.replace(data=job.data.replace(weight=weight)), weight)
        rounds = cross_validation.by_leverage(model, scheme.replace(equal_weights=False))
    else:
        rounds = refits(job, scheme, land.blocks, apart, init)
    error = pool(rounds.errors, totals * ~apart)[0][0]
    apart_error = pool(jax.lax.stop_gradient(rounds.errors), totals * apart)[0][0]
    spread = jnp.var(moves.get("penalty_factor", 0.0))
    return error / land.unit + _PULL * spread, _Visit(moves, error, apart_error, rounds)


_objective_and_slope = jit(jax.value_and_grad(_objective, has_aux=True))


def _least(errors: list[float]) -> int:
    return int(np.argmin(np.nan_to_num(errors, nan=np.inf)))


def _stalled(errors: list[float]) -> bool:
    return len(errors) - 1 - _least(errors) >= _PATIENCE

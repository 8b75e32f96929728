"""The constraint form: the lambda at which a convex penalty's size meets a bound.

The size falls as lambda grows. The search steps by factors of 8 until it has a bracket, and closes
it by false position, which is exact for the lasso once no knot lies inside.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import until
from jaxreg.base.derivatives import tangent, with_rule
from jaxreg.base.numerics import eps, ratio
from jaxreg.base.tree import Record
from jaxreg.selection import paths
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.solvers.problem import Problem


class _Bracket(Record):
    """The state of the search.

    Attributes:
        ends, excess: (2,), a lambda that is too small and one that is not, and by how much their
            sizes exceed the bound. The first is 0, or the second inf, until one has been found.
        trial: the next lambda to try.
        lam, coef: the last one tried, and its coefficients in the units of X.
    """

    ends: Array
    excess: Array
    trial: Array
    lam: Array
    coef: Array
    count: Array
    going: Array


def fit_bounded(job: Job, bound: Array) -> tuple[paths.Estimates, paths.Overall]:
    """The fit whose size is the bound, or at lambda = 0 if that is smaller."""
    model = prepare(job, job.data.weight)
    return model.per_target(_estimate, bound, progress=True), paths.overall(model, False)


def _estimate(model: Model, bound: Array) -> paths.Estimates:
    job = model.job
    least = _size(model.problem, None)
    if not job.plan.traced and least > bound:
        raise ValueError(f"bound is {bound:g}, but bounds allow no penalty under {least:g}")
    lam, coef = job.opaque(_search, model, bound)
    if job.plan.traced:
        lam = with_rule(lam, _rule, (model, bound, coef))
    model = model.with_lams(lam[None])
    solution = model.solve(coef)
    gap = _with_miss(solution.gap, _size(model.problem, solution.coef), bound, lam)
    return paths.describe(model, solution.replace(gap=gap))


def _search(model: Model, bound: Array) -> tuple[Array, Array]:
    def attempt(now: _Bracket) -> _Bracket:
        b = model.with_lams(now.trial[None]).solve(now.coef).coef
        excess = _size(model.problem, b) - bound
        return _narrow(now, b, model.training.scaling.unit, excess, bound, model.job.lams)

    first = _open(model.job.lams, model.training.scaling.unit)
    found = until(lambda now: now.going, attempt, first, traced=model.job.plan.traced)
    return found.trial, found.coef


@jax.jit
def _open(grid: Array, unit: Array) -> _Bracket:
    ends, top = jnp.array([0, jnp.inf], grid.dtype), grid[0]
    return _Bracket(ends, jnp.zeros_like(ends), top, top, 0 * unit, jnp.int32(0), jnp.array(True))


@jax.jit
def _narrow(
    now: _Bracket, b: Array, unit: Array, excess: Array, bound: Array, grid: Array
) -> _Bracket:
    lam, replaced = now.trial, jnp.stack([excess > 0, ~(excess > 0)])
    # An end that stays put twice counts for less (Anderson and Bjorck, 1973).
    again, shrink = (
        jnp.any(replaced & (now.ends == now.lam)),
        1 - excess / jnp.where(excess > 0, now.excess[0], now.excess[1]),
    )
    kept = jnp.where(again, jnp.where(shrink > 0, shrink, 0.5), 1) * now.excess
    ends, excesses = jnp.where(replaced, lam, now.ends), jnp.where(replaced, excess, kept)
    low, high = ends
    trial = low + (high - low) * ratio(excesses[0], excesses[0] - excesses[1], 0.5)
    trial = jnp.where(low == 0, high / 8, jnp.where(high == jnp.inf, 8 * low, trial))

    met = ~(jnp.abs(excess) > eps(b) ** 0.8 * bound) | (high - low <= 4 * eps(b) * low)
    slack = (bound == jnp.inf) | (~met & (high < eps(b) ** 0.5 * grid[-1]))
    trial = jnp.where(slack, 0, jnp.where(met, lam, trial))
    going = ~met & ~slack & (now.count < 200)
    return _Bracket(ends, excesses, trial, lam, b[0] * unit, now.count + 1, going)


@jax.jit
def _size(problem: Problem, b: Array | None) -> Array:
    """The penalty at lambda = 1. None stands for the point where it is least."""
    term = problem.term
    return term.value(term.clip(0 * term.columns.scale) if b is None else b, 1.0).sum()


@jax.jit
def _with_miss(gap: Array, size: Array, bound: Array, lam: Array) -> Array:
    miss = jnp.where((lam > 0) | (size > bound), jnp.abs(size - bound), 0)
    return jnp.where(bound >= 0, jnp.maximum(gap, ratio(miss, bound, miss)), jnp.nan)


def _rule(lam: Array, args: tuple[Model, Array, Array], dots: Any) -> Array:
    """The size stays at the bound. Where the bound is slack, lambda stays at 0."""

    def excess(lam: Array, model: Model, bound: Array, coef: Array) -> Array:
        return _size(model.problem, model.with_lams(lam[None]).solve(coef).coef) - bound

    slope = jax.jvp(lambda lam: excess(lam, *args), (lam,), (jnp.ones_like(lam),))[1]
    return tangent(lambda args: excess(lam, *args), args, dots) * ratio(lam > 0, -slope)

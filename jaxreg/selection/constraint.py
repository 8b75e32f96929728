"""The constraint form: the lambda at which a convex penalty's size meets a bound.

The size falls as lambda grows. The search steps by factors of 8 until it has a bracket, and closes
it by false position, which is exact for the lasso once no knot lies inside.

Many fits may tie at lambda = 0, and not all keep within a bound that is slack. The limit of the
path does, so that is the answer.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import known, namespace, until
from jaxreg.base.derivatives import tangent, with_rule
from jaxreg.base.numerics import eps, ratio
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.selection import paths
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.problem import Problem, Solution


class _Bracket(Record):
    """The state of the search.

    Attributes:
        ends, excess: (2,), a lambda that is too small and one that is not, and by how much their
            sizes exceed the bound. The first is 0, or the second inf, until one has been found.
        trial: the next lambda to try.
        lam, coef: the last one tried, and its coefficients in the units of X.
        slack: lambda is too small to matter, and the bound is still not reached.
    """

    ends: Array
    excess: Array
    trial: Array
    lam: Array
    coef: Array
    count: Array
    going: Array
    slack: Array


def fit_bounded(job: Job, bound: Array) -> tuple[paths.Estimates, paths.Overall]:
    """The fit whose size is the bound, or at lambda = 0 if that is smaller."""
    model = prepare(job, job.data.weight)
    return model.per_target(_estimate, bound), paths.overall(model, False)


def _estimate(model: Model, bound: Array) -> paths.Estimates:
    job = model.job
    least = _size(model.problem, None)
    if not job.plan.traced and least > bound:
        raise ValueError(f"bound is {bound:g}, but bounds allow no penalty under {least:g}")
    lam, coef, slack = job.opaque(_search, model, bound)
    if job.plan.traced:
        lam = with_rule(lam, _rule, (model, bound, coef, slack))
    found = model.with_lams(lam[None]).solve(coef)
    lams, gap = _verdict(model.problem, found, lam, bound, slack)
    return paths.describe(model.with_lams(lam[None]), found.replace(gap=gap)).replace(lams=lams)


def _search(model: Model, bound: Array) -> tuple[Array, Array, Array]:
    job = model.job
    if job.plan.solver in ("ista", "fista"):  # a small gap does not pin the size down
        model = model.replace(job=job.replace(plan=job.plan.replace(solver="newton")))

    def attempt(now: _Bracket) -> _Bracket:
        there = model.with_lams(now.trial[None])
        found = there.solve(now.coef)
        b, excess = there.unpacked(found).coef, _size(model.problem, found.coef) - bound
        return _narrow(now, b, model.training.scaling.unit, excess, bound, job.lams)

    unit, outputs = known(model.training.scaling.unit), job.data.outputs
    first = _open(job.lams, unit if outputs is None else namespace(unit).tile(unit, (outputs, 1)))
    found = until(lambda now: now.going, attempt, first, traced=job.plan.traced)
    return found.lam, found.coef, found.slack


@jit
def _open(grid: Array, unit: Array) -> _Bracket:
    ends, top = jnp.array([0, jnp.inf], grid.dtype), grid[0]
    going, slack = jnp.array(True), jnp.array(False)
    return _Bracket(ends, jnp.zeros_like(ends), top, top, 0 * unit, jnp.int32(0), going, slack)


@jit
def _narrow(
    now: _Bracket, b: Array, unit: Array, excess: Array, bound: Array, grid: Array
) -> _Bracket:
    lam, replaced = now.trial, jnp.stack([excess > 0, ~(excess > 0)])
    # An end that stays put twice counts for less (Anderson and Bjorck, 1973).
    again = jnp.any(replaced & (now.ends == now.lam))
    shrink = 1 - excess / jnp.where(excess > 0, now.excess[0], now.excess[1])
    kept = jnp.where(again, jnp.where(shrink > 0, shrink, 0.5), 1) * now.excess
    ends, excesses = jnp.where(replaced, lam, now.ends), jnp.where(replaced, excess, kept)
    low, high = ends
    trial = low + (high - low) * ratio(excesses[0], excesses[0] - excesses[1], 0.5)
    trial = jnp.where(low == 0, high / 8, jnp.where(high == jnp.inf, 8 * low, trial))

    near = (bound < jnp.inf) & ~(jnp.abs(excess) > eps(b) ** 0.8 * bound)
    met = near | (high - low <= 4 * eps(b) * low)
    at_limit = jnp.abs(b[0] - ratio(now.coef, unit)).max() <= eps(b) ** 0.7 * jnp.abs(b).max()
    slack = ~met & at_limit & (low == 0) & (high < eps(b) ** 0.5 * grid[-1])
    going = ~met & ~slack & (now.count < 200)
    return _Bracket(ends, excesses, trial, lam, b[0] * unit, now.count + 1, going, slack)


@jit
def _size(problem: Problem, b: Array | None) -> Array:
    """The penalty at lambda = 1. None stands for the point where it is least."""
    term = problem.term
    return term.value(term.clip(0 * term.columns.scale) if b is None else b, 1.0).sum()


@jit
def _verdict(
    problem: Problem, found: Solution, lam: Array, bound: Array, slack: Array
) -> tuple[Array, Array]:
    """The lambda to report (1,), and the gap there or the miss of the bound, if that is larger."""
    lams = jnp.where(slack, 0, lam)[None]
    problem, found, bound = jax.lax.stop_gradient((problem, found, bound))
    gap = certify(problem, found.coef, jax.lax.stop_gradient(lams)).gap
    miss = jnp.where(slack, 0, jnp.abs(_size(problem, found.coef) - bound))
    return lams, jnp.where(bound >= 0, jnp.maximum(gap, ratio(miss, bound, miss)), jnp.nan)


def _rule(lam: Array, args: tuple[Model, Array, Array, Array], dots: Any) -> Array:
    """The size stays at the bound. Where the bound is slack, lambda stays put."""

    def excess(lam: Array, model: Model, bound: Array, coef: Array, _: Array) -> Array:
        return _size(model.problem, model.with_lams(lam[None]).solve(coef).coef) - bound

    slope = jax.jvp(lambda lam: excess(lam, *args), (lam,), (jnp.ones_like(lam),))[1]
    return tangent(lambda args: excess(lam, *args), args, dots) * ratio(~args[3], -slope)

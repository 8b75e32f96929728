"""The desparsified lasso.

Each column is regressed on the others, and its residual z is the direction in which its
coefficient is corrected: `b_j + z'r / z'Z_j`. The correction and its standard error are both
divided by `1 - df / n`, which allows for the part of y that the lasso has already fitted.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import known
from jaxreg.base.numerics import at, dot, eps, put, ratio, root
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.forms import Response, Rows
from jaxreg.selection import paths, rules
from jaxreg.selection.cross_validation import pooled
from jaxreg.selection.many import fit_each
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.selection.refits import refits
from jaxreg.selection.scheme import Scheme
from jaxreg.solvers import ridge
from jaxreg.solvers.plan import Plan
from jaxreg.solvers.problem import Limits, Problem
from jaxreg.solvers.solve import briefly, solve


class Corrected(Record):
    """Estimates in the units of X. A column that others can stand in for has an infinite `se`.

    Attributes:
        df: the residual degrees of freedom.
        gap: of every fit that was made.
    """

    coef: Any
    se: Any
    sigma: Any
    df: Any
    lam: Any
    gap: Any


class _Nodes(Record):
    """What the nodewise regressions share. `correlation` is Z'r."""

    plan: Plan
    problem: Problem
    limits: Limits
    correlation: Array
    level: Any


def least_squares(job: Job) -> Corrected:
    """With every lambda at 0, for which the job is posed, one decomposition does it all."""
    model = prepare(job, job.data.weight)
    fit, scaling = paths.estimate(model), model.training.scaling
    V = known(ridge.directions(model.training.design, model.spectrum))
    values, unit = known(model.spectrum.values), known(scaling.unit) * known(model.spectrum.stretch)
    n = known(scaling.rank_limit) + job.data.layout.intercept
    df = n - known(fit.df)[0]
    sigma = np.sqrt(known(fit.deviance)[0] / df)
    se = sigma * unit * np.sqrt(1 / np.where(values > 0, values, np.inf) @ V**2 / n)
    se = np.where(np.sum(V**2, 0) > 1 - eps(V) ** 0.5, se, np.inf)
    return Corrected(known(fit.coef)[0], se, sigma, df, 0 * sigma, known(fit.gap))


def desparsify(job: Job, scheme: Scheme | None, level: float | None) -> Corrected:
    """From the lasso at the job's lambda, or at the one that the scheme chooses."""
    model, intercept = prepare(job, job.data.weight), job.data.layout.intercept
    rows, unit = known(model.training.scaling.rank_limit), known(model.training.scaling.unit)
    progress.reach(0, 0.1)
    lam, b, df, gaps = _first_fit(model, scheme)
    correlation, rss = map(known, _residual(model.as_rows().problem, b))
    n, live, left = rows + intercept, np.flatnonzero(unit > 0), rows - df
    if left < 1:
        raise ValueError(f"lam is {lam:.3g}, at which the lasso leaves no residual: raise it")
    if level is None:
        level = np.sqrt(np.log(max(len(live), 2)) / (8 * n))

    problem, coef, se = model.problem, b * unit, np.full_like(unit, np.inf)
    nodes = _Nodes(job.plan, problem, job.limits, correlation, np.asarray(level, unit.dtype))
    if len(live):
        progress.reach(0.1)
        with progress.split([1])[0].running():
            found, gap = fit_each(job, _node, nodes, live, int(1.5 * min(n, len(live) / 2)))
        shift, length = found.T * unit[live] * rows / left
        coef[live] += np.where(np.isfinite(length), shift, 0)
        se[live], gaps = length * np.sqrt(rss / rows), [*gaps, gap]
    return Corrected(coef, se, np.sqrt(n * rss / left), left, lam, np.concatenate(gaps))


def _first_fit(model: Model, scheme: Scheme | None) -> tuple[Any, np.ndarray, Any, list[Any]]:
    """Its lambda, coefficients, df and gaps. It must leave half of the rows' worth of residual."""
    job, found, best, gaps = model.job, model.solve(), 0, []
    lams, coef = known(job.lams), known(found.coef)
    df = np.count_nonzero(coef, 1)
    if scheme is not None:
        rounds = refits(job, scheme)
        error = pooled(scheme, job.data.weight, known(rounds.errors))[0]
        roomy = 2 * df <= known(model.training.scaling.rank_limit)
        best, gaps = rules.lowest(lams, np.where(roomy, error, np.inf)), [rounds.gap.ravel()]
    return lams[best], coef[best], df[best], [*gaps, known(found.gap)[[best]]]


@jit
def _residual(problem: Problem, b: Array) -> tuple[Array, Array]:
    return problem.residual(b)


def _node(nodes: _Nodes, j: Array, width: int | None) -> tuple[Array, Array]:
    problem, lams, alone = _posed(nodes.problem, j, nodes.level)
    if width:
        found = briefly(problem, lams, nodes.limits, width)
    else:
        found = solve(nodes.plan, problem, lams, nodes.limits)
    b, rss, gap = found.coef[0], found.rss[0], found.gap[0]
    return _direction(problem, j, nodes.correlation, b, rss, alone), gap


@jit
def _posed(problem: Problem, j: Array, level: Array) -> tuple[Problem, Array, Array]:
    """Column j on the others, and whether it has no twin among them.

    Its lambda follows what the nearest of them leaves of it, in place of its unknown noise level.
    """
    design, columns = problem.design, problem.columns
    cross = put(design.column(j), j, jnp.zeros_like(level))
    left = 1 - jnp.max(cross**2)
    y = design.take(j[None]).predict(jnp.ones(1, cross.dtype)) if isinstance(design, Rows) else None
    ones = jnp.ones_like(cross)
    columns = columns.replace(factor=put(ones, j, jnp.full_like(level, 1e9)), scale=ones)
    problem = problem.replace(response=Response(cross, jnp.ones_like(level), y), columns=columns)
    return problem, level[None] * root(jnp.maximum(left, 1e-4)), left > eps(left) ** 0.7


@jit
def _direction(
    problem: Problem, j: Array, correlation: Array, others: Array, rss: Array, alone: Array
) -> Array:
    """z'r and |z|, over z'Z_j."""
    along = 1 - dot(others, problem.response.cross)
    length = jnp.where(alone, ratio(root(rss), along, jnp.inf), jnp.inf)
    return jnp.stack([ratio(at(correlation, j) - dot(others, correlation), along), length])

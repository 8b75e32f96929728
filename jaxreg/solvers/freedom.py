"""Degrees of freedom: the trace of the hat matrix on each answer's support."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import each, in_rows, is_tracer, known, pick, when
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.design.forms import Gram
from jaxreg.model.curvature import Curvature
from jaxreg.model.penalties import Lasso
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Problem, Solution
from jaxreg.solvers.shared_trace import shared_traces


def degrees_of_freedom(problem: Problem, lams: Array, solution: Solution) -> Array:
    """The degrees of freedom, computed if the solver did not already know them."""
    dense, lasso = not problem.design.sparse, isinstance(problem.penalty, Lasso)
    has_free = problem.columns.free is not None
    if lasso and not (problem.affine and dense):
        solution = solution.replace(df=_counted(problem, lams, solution.coef))
    elif isinstance(problem, Nonlinear) and problem.family.name == "gaussian" and dense:
        solution = solution.replace(df=shared_traces(problem, lams, solution.coef))
    elif problem.affine and has_free and (lasso or not problem.penalty.convex):
        solution = solution.replace(df=_less_aliased(problem, solution.df))
    df, gap = known(solution.df), known(solution.gap)
    missing = ((df != df) & (gap == gap)).any()
    return when(missing, partial(_df_in_parts, problem, lams, solution.coef), solution.df)


def hat_traces(
    problem: Problem, lams: Array, coef: Array, batch: int | None = None, size: int | None = None
) -> Array:
    """The degrees of freedom of each answer, as a differentiable formula."""

    @jax.checkpoint
    def one(row: tuple[Array, Array]) -> Array:
        b, lam = row
        hessian, active = problem.hessian(b), problem.active(b, lam)
        return support.hat_trace(hessian, active, _bend(problem, b, lam), size=size)

    return jax.lax.map(one, (coef, lams), batch_size=batch)


@jit
def _less_aliased(problem: Problem, counts: Array) -> Array:
    """The supports' sizes, less the unpenalized columns that depend on others of their kind."""
    assert problem.columns.free is not None
    few = problem.take(problem.columns.free, as_moments=False)
    free, flat = few.columns.factor == 0, Curvature(jnp.zeros_like(few.columns.factor))
    rank = support.hat_trace(few.design, free, flat, spacing=support.SELDOM)
    aliased = free.sum() - jnp.round(rank)
    if problem.columns.lower is None:
        return counts - aliased
    return jnp.where(aliased == 0, counts, jnp.nan)  # they may not all be in a support


@jit
def _counted(problem: Problem, lams: Array, coef: Array) -> Array:
    """Along a wide path, more columns come and go than can be independent. So it goes in runs."""
    (n, p), count = problem.design.shape, len(lams)
    runs = in_rows(np.arange(count), count if p < n or problem.design.sparse else min(count, 5))
    found = jax.lax.map(lambda run: _counts(problem, lams[run], coef[run]), runs)
    return found.ravel()[:count]


def _counts(problem: Problem, lams: Array, coef: Array) -> Array:
    """The sizes of the supports, if all the columns that they use are independent, or else NaN."""
    rows: Any = problem.design
    on = problem.term.support(coef, lams[:, None])[:, None]
    count = on.sum((1, 2))
    if isinstance(problem, Nonlinear):
        rows, on = rows.rows, on.reshape(len(lams), rows.count, -1)
        count -= problem.family.relative * on.all(1).sum(1)
    (n, p), flat = rows.shape, Curvature(jnp.zeros_like(rows.unit))
    used = on.any((0, 1))[:p]
    if rows.sparse and p > support.DIRECT:  # columns that enter after these count as independent
        entry = jnp.where(used, jnp.argmax(on.any(1)[:, :p], 0), len(lams))
        first = jax.lax.top_k(-entry.astype(jnp.float32), support.DIRECT)[1]
        rows, used, flat = rows.take(first), used[first], flat.take(first)
    spacing = support.SELDOM if len(lams) >= 5 else 2.5  # beside one fit, too large a size shows
    rank = support.hat_trace(rows, used & (used.sum() < n), flat, spacing=spacing)
    return jnp.where(jnp.round(rank) == used.sum(), count, jnp.nan).astype(coef.dtype)


def _bend(problem: Problem, b: Array, lam: Array) -> Curvature:
    """A concave penalty's df is the rank of its support, as the lasso's is."""
    bend = problem.term.curvature(b, lam)
    return bend if problem.penalty.convex else Curvature(jnp.zeros_like(b))


def _df_in_parts(problem: Problem, lams: Array, coef: Array, df: Array) -> Array:
    """Eagerly, small factorizations go as one batch, and large ones share the cores."""
    count, size = len(lams), min(problem.design.shape)
    if is_tracer(coef):
        return _df(problem, lams, coef)
    if count == 1 and problem.width > 128:  # every size would take long to compile
        return _df(problem, lams, coef, size=int(_size(problem, lams, coef)))
    if count * size**3 < 2**28:
        small = isinstance(problem.design, Gram) and size <= 128
        return _df(problem, lams, coef, batch=count if small else None)
    parts = in_rows(np.arange(count), min(count, 5))

    def completed(i: Any) -> Array:
        *some, own = pick((lams, coef, df), parts[i])
        return when(np.isnan(known(own)).any(), lambda _: _df(problem, *some), own)

    return each(completed, len(parts), traced=False).ravel()[:count]


@jit
def _size(problem: Problem, lams: Array, coef: Array) -> Array:
    return support.size_for(problem.hessian(coef[0]), problem.active(coef[0], lams[0]))


@partial(jit, static_argnames=("batch", "size"))
def _df(problem: Problem, lams: Array, coef: Array, **how: Any) -> Array:
    traces, bend = hat_traces(problem, lams, coef, **how), jax.vmap(_bend, (None, 0, 0))
    shrunk = problem.term.support(coef, lams[:, None]) & (bend(problem, coef, lams).diagonal > 0)
    return jnp.where(shrunk.any(1), traces, jnp.round(traces))

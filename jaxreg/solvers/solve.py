"""Solve one problem along falling lambdas, by whatever the plan says."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import each, in_rows, is_tracer, known, namespace, pick, when
from jaxreg.base.numerics import eps
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.design.forms import Moments
from jaxreg.model.curvature import Curvature
from jaxreg.model.penalties import Lasso
from jaxreg.solvers import newton, ridge
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.homotopy import homotopy
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.plan import Plan
from jaxreg.solvers.pose import free_fit
from jaxreg.solvers.problem import Limits, Point, Problem, Solution
from jaxreg.solvers.sweep import Position, Stage, sweep


def solve(
    plan: Plan,
    problem: Problem,
    lams: Array,
    limits: Limits,
    spectrum: ridge.Spectrum | None = None,
    init: Array | None = None,
) -> Solution:
    """The certified answers at lams (L,). `init` (p,) is a guess for a single lambda."""
    if plan.closed_form:
        solution, unsure = _closed_form(problem, spectrum, lams, limits)
        if plan.solver == "svd":
            return solution
        return when(known(unsure).any(), partial(polish, problem, lams, limits, unsure), solution)

    if isinstance(problem, Nonlinear) and limits.max_features is not None:
        columns = known(limits.max_features) + problem.design.intercept
        limits = limits.replace(max_features=columns.clip(max=problem.width) * problem.design.count)

    def cold_start(start: Point) -> Position:
        first, *others = plan.stages(problem.design, len(lams))
        position = sweep(first, problem, lams, limits, start)
        for stage in others:
            position = when(
                unfinished(position), partial(sweep, stage, problem, lams, limits), position
            )
        return position

    def unfinished(position: Position) -> Array:
        return known(position.done) < len(lams)

    if init is None or plan.solver == "homotopy":
        return cold_start(origin(problem)).solution
    guess = _guess(problem, init, lams)
    if plan.curved or not plan.gaussian or plan.sparse or plan.solver in ("ista", "fista"):
        return cold_start(guess).solution
    steps = Stage(newton.newton, problem.width, 1, exact=True, last_resort=plan.solver == "newton")
    if steps.last_resort:
        return sweep(steps, problem, lams, limits, guess).solution
    # A good guess needs a few Newton steps. A poor one would cost more than starting afresh.
    brief = limits.replace(max_iter=namespace(limits.max_iter).minimum(limits.max_iter, 8))
    warm = sweep(steps, problem, lams, brief, guess)
    return when(unfinished(warm), lambda _: cold_start(origin(problem)), warm).solution


def briefly(problem: Problem, lams: Array, limits: Limits, width: int) -> Solution:
    """The lasso by the homotopy alone, on so many columns. Where that fails, the gap is NaN."""
    width = min(width, problem.width)
    stage = Stage(homotopy, width, len(lams), exact=True, independent=True, on_moments=True)
    return sweep(stage, problem, lams, limits, origin(problem)).solution


@jit
def origin(problem: Problem) -> Point:
    """The fit of the unpenalized columns alone, and the least lambda at which it is optimal."""
    term, columns = problem.term, problem.columns
    b = term.clip(jnp.zeros_like(columns.factor))
    if isinstance(problem, Nonlinear):
        b = free_fit(problem)
    elif columns.free is not None:
        alone = problem.replace(penalty=Lasso(), columns=columns.pinned(b))
        b, _ = newton.solve(alone, b, jnp.zeros((), b.dtype), 10**6, support.SELDOM)
    at_zero = columns.free is None and columns.lower is None
    correlation = problem.response.cross if at_zero else problem.residual(b)[0]
    correlation = jnp.where(jnp.abs(correlation) > problem.noise(b), correlation, 0)
    return Point(b, jnp.where(term.penalty.sparse, term.entry(b, correlation).max(), jnp.inf))


def degrees_of_freedom(problem: Problem, lams: Array, solution: Solution) -> Array:
    """The degrees of freedom, computed if the solver did not already know them."""
    by_homotopy = not (isinstance(problem, Nonlinear) or problem.design.sparse)
    if isinstance(problem.penalty, Lasso) and not by_homotopy:
        solution = solution.replace(df=_counted(problem, lams, solution.coef))
    df, gap = known(solution.df), known(solution.gap)
    missing = ((df != df) & (gap == gap)).any()
    return when(missing, lambda _: _df_in_parts(problem, lams, solution.coef), solution.df)


def hat_traces(problem: Problem, lams: Array, coef: Array, batch: int | None = None) -> Array:
    """The degrees of freedom of each answer, as a differentiable formula."""

    @jax.checkpoint
    def one(row: tuple[Array, Array]) -> Array:
        b, lam = row
        return support.hat_trace(problem.hessian(b), problem.active(b, lam), _bend(problem, b, lam))

    return jax.lax.map(one, (coef, lams), batch_size=batch)


@jit
def _counted(problem: Problem, lams: Array, coef: Array) -> Array:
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
        rows, used, flat = Moments(rows.take(first).gram()), used[first], flat.take(first)
    rank = support.hat_trace(rows, used & (used.sum() < n), flat, support.SELDOM)
    return jnp.where(jnp.round(rank) == used.sum(), count, jnp.nan).astype(coef.dtype)


def _bend(problem: Problem, b: Array, lam: Array) -> Curvature:
    """A concave penalty's df is the rank of its support, as the lasso's is."""
    bend = problem.term.curvature(b, lam)
    return bend if problem.penalty.convex else Curvature(jnp.zeros_like(b))


def _df_in_parts(problem: Problem, lams: Array, coef: Array) -> Array:
    """Eagerly, small factorizations go as one batch, and large ones share the cores."""
    count, size = len(lams), min(problem.design.shape)
    if is_tracer(coef):
        return _df(problem, lams, coef)
    if count * size**3 < 2**28:
        small = isinstance(problem.design, Moments) and size <= 128
        return _df(problem, lams, coef, count if small else None)
    parts = in_rows(np.arange(count), min(count, 5))
    found = each(lambda i: _df(problem, *pick((lams, coef), parts[i])), len(parts), traced=False)
    return found.ravel()[:count]


@partial(jit, static_argnums=3)
def _df(problem: Problem, lams: Array, coef: Array, batch: int | None = None) -> Array:
    traces, bend = hat_traces(problem, lams, coef, batch), jax.vmap(_bend, (None, 0, 0))
    shrunk = problem.term.support(coef, lams[:, None]) & (bend(problem, coef, lams).diagonal > 0)
    return jnp.where(shrunk.any(1), traces, jnp.round(traces))


@jit
def _guess(problem: Problem, init: Array, lams: Array) -> Point:
    return Point(problem.term.clip(init), lams[0])


@jit
def _closed_form(
    problem: Problem, spectrum: ridge.Spectrum, lams: Array, limits: Limits
) -> tuple[Solution, Array]:
    l2 = lams * problem.term.penalty.mix()[1]
    b = ridge.coefficients(problem.design, problem.response, spectrum, l2)
    certificate = certify(problem, b, lams)
    df = spectrum.shrinkage(l2).sum(1) + (0 if spectrum.free is None else spectrum.free.rank)
    solution = Solution(b, certificate.rss, certificate.gap, jnp.zeros(len(lams), jnp.int32), df)
    return solution, (certificate.gap > limits.tol) | (certificate.violation > eps(b) ** 0.5)


@jit
def polish(
    problem: Problem, lams: Array, limits: Limits, unsure: Array, rough: Solution
) -> Solution:
    """Newton steps from each answer that failed its certificate."""

    def one(row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        b, lam, max_iter = row
        return newton.solve(problem, b, lam, max_iter, support.SELDOM)

    b, n_iter = jax.lax.map(one, (rough.coef, lams, unsure * limits.max_iter))
    certificate = certify(problem, b, lams)
    df = jnp.where(unsure, jnp.nan, rough.df)
    return Solution(b, certificate.rss, certificate.gap, n_iter, df)

"""Solve one problem along falling lambdas, by whatever the plan says."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import known, namespace, when
from jaxreg.base.numerics import eps
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.model.penalties import Lasso
from jaxreg.solvers import newton, ridge
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.dual_point import dual_point
from jaxreg.solvers.homotopy import homotopy
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.plan import Plan
from jaxreg.solvers.pose import free_fit
from jaxreg.solvers.problem import Limits, Point, Problem, Solution
from jaxreg.solvers.stages import stages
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

    if limits.max_features is not None:
        limits = limits.replace(max_features=problem.entries(limits.max_features))

    def cold_start(start: Point) -> Position:
        first, *others = stages(plan, problem.design, len(lams))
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
        b = _free_least_squares(problem.replace(penalty=Lasso()), b)
    at_zero = columns.free is None and columns.lower is None
    correlation = problem.response.cross if at_zero else problem.residual(b)[0]
    correlation = jnp.where(jnp.abs(correlation) > problem.noise(b), correlation, 0)
    return Point(b, jnp.where(term.penalty.sparse, term.entry(b, correlation).max(), jnp.inf))


def _free_least_squares(problem: Problem, b: Array) -> Array:
    """Without bounds, the certificate's projection will do, and is a far smaller program."""
    columns, one = problem.columns, jnp.ones((), b.dtype)
    if columns.lower is not None:
        alone = problem.replace(columns=columns.pinned(b))
        return newton.solve(alone, b, 0 * one, 10**6, support.SELDOM)[0]

    def project(_: Array, b: Array) -> Array:
        return dual_point(problem, b[None], one, None).visit.b[0]

    return when(jnp.any(columns.factor == 0), partial(jax.lax.fori_loop, 0, 5, project), b)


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

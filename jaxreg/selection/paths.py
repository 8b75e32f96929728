"""The path on all rows, with the statistics that criteria need."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import known, namespace, when
from jaxreg.base.derivatives import with_derivatives
from jaxreg.base.numerics import dot, eps, ratio, root
from jaxreg.base.programs import jit
from jaxreg.base.threads import one_blas_thread
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.design.data import Layout
from jaxreg.design.forms import Design, Gram, Response
from jaxreg.design.moments import summarize
from jaxreg.design.training import Scaling
from jaxreg.selection.model import Job, Model, original_units, prepare
from jaxreg.selection.relaxed import relax
from jaxreg.solvers.freedom import degrees_of_freedom
from jaxreg.solvers.freedom.trace import hat_traces
from jaxreg.solvers.knots import knots
from jaxreg.solvers.problem import Limits, Problem, Solution
from jaxreg.solvers.ridge import Spectrum


class Estimates(Record):
    """One entry per lambda, after a target axis if there is one.

    Attributes:
        level: the prediction at `Overall.centre`.
        shrinkage: for ridge in closed form only.
    """

    lams: Array
    coef: Array
    intercept: Array
    level: Array
    deviance: Array
    df: Array
    gap: Array
    converged: Array
    n_iter: Array
    shrinkage: Any


class Overall(Record):
    """What holds for every lambda.

    Attributes:
        centre: a point amid the rows of X, about which predictions are computed.
        scale: s, by which the penalty multiplies each coefficient. 0 at a masked column.
        n_rows: the rows with positive weight.
        sigma2: the noise variance, from least squares on all columns. None if not estimated.
        singular_values: for ridge in closed form only.
    """

    centre: Array
    scale: Array
    n_rows: Array
    sigma2: Any
    singular_values: Any


def fit_path(job: Job, init: Array | None, criteria: bool) -> tuple[Estimates, Overall]:
    """Solve the job on all its rows."""
    return _solved(prepare(job, job.data.weight), estimate, init, criteria)


def bare_fit(job: Job, init: Array | None) -> tuple[Estimates, Overall]:
    """The same, eagerly, for a caller that needs neither the df nor ridge's spectrum."""

    def answer(model: Model, init: Array | None) -> Estimates:
        return report(model, model.unpacked(model.solve(init)))

    return _solved(_without_spectrum(job), answer, init, criteria=False)


def _solved(
    model: Model, answer: Callable[..., Estimates], init: Array | None, criteria: bool
) -> tuple[Estimates, Overall]:
    job = model.job
    with one_blas_thread() if job.plan.small_factors(*job.data.X.shape) else nullcontext():
        return jax.block_until_ready((model.per_target(answer, init), overall(model, criteria)))


def _without_spectrum(job: Job) -> Model:
    """The job's model. Ridge goes by Newton steps, where they are quicker and lose few digits."""
    summary = summarize(job.data, job.tall)
    if job.tall and job.plan.solves_once(job.data, job.count):
        direct = job.replace(plan=job.plan.replace(solver="newton"))
        model = prepare(direct, job.data.weight, summary)
        if _well_conditioned(model.problem, job.lams):
            return model
    return prepare(job, job.data.weight, summary)


@jit
def _well_conditioned(problem: Problem, lams: Array) -> Array:
    """Whether the L2 weights alone leave half the digits in the normal equations."""
    return problem.term.levels(lams[-1])[1].min() >= eps(lams) ** 0.5 * problem.width


def knot_path(job: Job, drops: bool, max_steps: int) -> tuple[Any, tuple[Estimates, Overall]]:
    """The support after each knot of the homotopy, and the path through them."""
    model = prepare(job, job.data.weight)
    lams, solution, active = knots(model.problem, job.limits, drops, max_steps)
    model = model.with_lams(lams)
    return active, (describe(model, solution), overall(model, criteria=True))


def estimate(model: Model, init: Array | None = None) -> Estimates:
    """One target's path."""
    return describe(model, model.solve(init))


def describe(model: Model, solution: Solution) -> Estimates:
    """A solver's answers, with their statistics and in each of the job's blends."""
    solution, job = relax(model, _completed(model, solution)), model.job
    if job.blends is not None:
        model = model.with_lams(jnp.tile(job.lams, len(job.blends)))
    return report(model, model.unpacked(solution))


def report(model: Model, solution: Solution) -> Estimates:
    """A solution in the units of X and y."""
    job, problem = model.job, model.least_squares
    spectrum = model.spectrum if job.plan.closed_form else None
    problem = problem.replace(design=None, response=problem.response.replace(y=None))
    args = job.data.layout, model.training.scaling, job.lams, job.limits, solution, problem
    return _report(*args, spectrum, has_level=job.loss.has_level)


def _completed(model: Model, solution: Solution) -> Solution:
    """The solution with an RSS and a df that are accurate and differentiable."""
    job, problem = model.job, model.problem
    if job.plan.general:
        return solution
    if not job.loss.dual:  # a user's own loss
        return solution.replace(rss=_rss(problem, solution.coef))
    rss, df = job.opaque(_statistics, model, solution)
    if job.plan.traced:
        rss = with_derivatives(rss, _rss, problem, solution.coef)
    if job.plan.traced and job.plan.kind not in ("lasso", "concave"):
        df = with_derivatives(df, hat_traces, problem, job.lams, solution.coef)
    return solution.replace(rss=rss, df=df)


def overall(model: Model, criteria: bool) -> Overall:
    """The figures that do not depend on lambda. `criteria` asks for the noise variance."""
    job, training = model.job, model.training
    layout, sigma2, singular_values = job.data.layout, None, None
    n = known(training.scaling.rank_limit) + layout.intercept
    if criteria and job.plan.gaussian and job.plan.leaves_noise and not job.plan.general:
        args = training.design, training.response, training.scaling.rank_limit, n
        sigma2 = job.opaque(_sigma2, *args)
        sigma2 = with_derivatives(sigma2, _sigma2, *args) if job.plan.traced else sigma2
    if job.plan.closed_form:
        singular_values = _singular_values(model.spectrum.values, n)
    scale, unit = known(training.scaling.columns.scale), known(training.scaling.unit)
    scale = scale / namespace(unit).where(unit > 0, unit, 1) * (unit > 0)
    return Overall(known(layout.x_shift) * layout.intercept, scale, n, sigma2, singular_values)


def _statistics(model: Model, solution: Solution) -> tuple[Array, Array]:
    """The residual sums of squares and the degrees of freedom, where the solver's fall short."""
    problem, rss = model.problem, solution.rss
    if isinstance(problem.design, Gram):  # a close fit's residual is lost in second moments

        def from_rows(_: Array) -> Array:
            return _rss(model.as_rows().problem, solution.coef)

        b, total = known(solution.coef), known(problem.response.total)
        cancelled = known(rss) < eps(b) ** 0.4 * (total + (b**2).sum(-1))
        rss = when(cancelled.any(), from_rows, rss)
    if model.row_space and model.nonlinear:
        return rss, model.row_space.degrees_of_freedom(model.nonlinear, model.job.lams, solution)
    return rss, degrees_of_freedom(problem, model.job.lams, solution)


@jit
def _rss(problem: Problem, b: Array) -> Array:
    return problem.residual(b)[1]


@jit
def _sigma2(design: Design, response: Response, rank_limit: Array, n: Array) -> Array:
    explained, rank = support.least_squares(design.gram(), response.cross)
    left = jnp.maximum(response.total - explained, eps(explained) * response.total)
    return ratio(n * left, rank_limit - rank, jnp.nan)


@jit
def _singular_values(values: Array, n: Array) -> Array:
    return root(n * values)


@partial(jit, static_argnames="has_level")
def _report(
    layout: Layout,
    scaling: Scaling,
    lams: Array,
    limits: Limits,
    solution: Solution,
    problem: Problem,
    spectrum: Spectrum | None,
    has_level: bool,
) -> Estimates:
    coef, level = original_units(layout, scaling, solution)
    level += layout.y_shift
    intercept = level - dot(coef, layout.x_shift)
    if not layout.intercept:
        level = intercept = jnp.zeros_like(level)
    if not has_level:
        level, intercept = dot(coef, layout.x_shift), jnp.zeros_like(level)
    df = solution.df
    if solution.level is None:
        df = jnp.minimum(df, scaling.rank_limit) + layout.intercept
    beyond = jnp.cumsum(limits.crowded(coef if coef.ndim == 2 else jnp.abs(coef).max(1))) > 0

    def within_limit(x: Array) -> Array:
        return jnp.where(beyond, jnp.nan, x.T).T

    return Estimates(
        lams=lams,
        coef=within_limit(jnp.moveaxis(coef, -1, 1)),
        intercept=within_limit(intercept),
        level=within_limit(level),
        deviance=within_limit(solution.rss * (scaling.rank_limit + layout.intercept)),
        df=within_limit(df),
        gap=within_limit(solution.gap),
        converged=~beyond & (solution.gap <= limits.tol),
        n_iter=solution.n_iter,
        shrinkage=spectrum and spectrum.shrinkage(lams * problem.term.penalty.mix()[1]),
    )

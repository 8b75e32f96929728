"""A training set made ready to solve, with answers in the units of X and y."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import each, in_lanes, known, pick
from jaxreg.base.derivatives import with_derivatives
from jaxreg.base.numerics import dot, ratio
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record, static
from jaxreg.design import moments
from jaxreg.design.data import Data, Layout
from jaxreg.design.forms import Response
from jaxreg.design.training import Scaling, Training, training_set
from jaxreg.model.custom import CustomPenalty
from jaxreg.model.losses import Family
from jaxreg.model.penalties import BuiltIn
from jaxreg.solvers import general, grid, implicit, pose, ridge
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.plan import Plan
from jaxreg.solvers.problem import Limits, Problem, Solution
from jaxreg.solvers.row_space import RowSpace
from jaxreg.solvers.solve import solve


class Job(Record):
    """Everything that a verb hands to the core.

    Attributes:
        lams: falling, (L,) or (T, L). None asks for the default grid of `count` values.
        blends: (G,), falling, the shares of the penalized fit in a relaxed one. None if it is not.
        depth: where a sparse default grid ends, as a share of its start. None for the usual end.
    """

    data: Data
    loss: Family
    penalty: BuiltIn | CustomPenalty
    lams: Any
    limits: Limits
    plan: Plan
    count: int = static()
    blends: Any = None
    depth: Any = None

    @property
    def tall(self) -> bool:
        """Whether to work on second moments."""
        if self.plan.closed_form and self.data.layout.columns.free is not None:
            return False  # projecting the free columns out of second moments would cancel
        n, p = self.data.X.shape
        return self.plan.uses_moments(n, p, self.count)

    def opaque[T](self, fn: Callable[..., T], *args: Any) -> T:
        """`fn(*args)`, which no derivative passes through and `vmap` runs in bounded memory."""
        return in_lanes(lambda args: fn(*args), args) if self.plan.traced else fn(*args)


class Model(Record):
    """A job on one training set, with the work on X done. `spectrum` or `row_space` is for ridge.

    Solvers see `problem`, in coordinates of their own. `unpacked` brings their answers back.
    For any loss but plain least squares it is `nonlinear`, which `per_target` fills in.
    """

    job: Job
    training: Training
    spectrum: Any
    nonlinear: Nonlinear | None = None
    row_space: RowSpace | None = None

    @property
    def problem(self) -> Problem:
        """What solvers see."""
        return self.least_squares if self.nonlinear is None else self.nonlinear

    @property
    def least_squares(self) -> Problem:
        """The problem for the Gaussian loss."""
        training = self.training
        return Problem(
            training.design, training.response, self.job.penalty, training.scaling.columns
        )

    def posed(self) -> Nonlinear:
        """One target's problem for any loss."""
        job = self.job
        problem = pose.pose(job.loss, self.training.as_rows(), job.penalty)
        if not problem.guessed:
            return problem
        rest, response = job.opaque(pose.settle, problem)
        return problem.replace(rest=rest, response=response)

    def solve(self, init: Array | None = None) -> Solution:
        """One target's answers, from `init` in the units of X. They are differentiable."""
        job, plan, problem = self.job, self.job.plan, self.problem
        guess = None if init is None else _standardized(self.training.scaling, problem, init)
        if plan.general:
            return general.solve(plan.solver, problem, job.lams, job.limits, guess)
        if self.row_space and self.nonlinear:
            return self.row_space.solve(plan, self.nonlinear, job.lams, job.limits)
        spectrum = self.spectrum if plan.closed_form else None
        found = job.opaque(solve, plan, problem, job.lams, job.limits, spectrum, guess)
        if not plan.traced:
            return found
        active = problem.active(found.coef, job.lams[:, None])
        conditions = implicit.Stationary(problem, job.lams, spectrum, active)
        converged = found.gap <= job.limits.tol
        return found.replace(coef=implicit.differentiable(conditions, found.coef, converged))

    def unpacked(self, found: Solution) -> Solution:
        """The answers as coefficients on the training set's standardized columns."""
        if self.nonlinear is None:
            return found
        job, columns = self.job, self.training.scaling.columns
        return pose.unpack(job.data, columns, self.nonlinear, job.lams, found)

    def as_rows(self) -> Model:
        """The same model on the rows of X, and not on their second moments."""
        return self.replace(training=self.training.as_rows())

    def with_lams(self, lams: Any) -> Model:
        """The same model at other lambdas."""
        return self.replace(job=self.job.replace(lams=lams, count=lams.shape[-1]))

    def per_target[T](self, run: Callable[..., T], *extras: Any) -> T:
        """`run(model, *extras)` for each target alone, stacked. Extras have a target axis."""
        job, y = self.job, self.job.data.y

        def posing(model: Model, *extras: Any) -> T:
            return run(
                model if job.plan.gaussian else model.replace(nonlinear=model.posed()), *extras
            )

        if job.data.targets is None:
            return posing(self, *extras)
        n, p = job.data.X.shape
        return each(
            lambda t: posing(self._target(t), *pick(extras, t)),
            len(y),
            traced=job.plan.traced,
            batch=job.plan.batch(job.count * (p if job.tall else n + p), min(p, 8 * n)),
        )

    def _target(self, t: Array) -> Model:
        job, training, spectrum = self.job, self.training, self.spectrum
        data = job.data.of_targets(t)
        lams = job.lams if job.lams is None or job.lams.ndim == 1 else pick(job.lams, t)
        training = training.replace(
            data=data.replace(weight=training.data.weight),
            scaling=training.scaling.replace(y_centre=pick(training.scaling.y_centre, t)),
            response=pick(training.response, t),
        )
        if spectrum is not None:
            spectrum = spectrum.replace(projection=pick(spectrum.projection, t))
        job = job.replace(data=data, lams=lams)
        return self.replace(job=job, training=training, spectrum=spectrum)


def prepare(job: Job, weight: Array, summary: moments.Summary | None = None) -> Model:
    """The model for these row weights, on the default grid if the job has no lambdas.

    `summary` holds the rows' moments, where they are already known.
    """
    if not job.data.copies and (wanted := job.plan.copies(job.data, job.count)):
        job = job.replace(data=job.data.replace(copies=_copies(job.data.rows(), wanted)))
    data, plan = job.data.replace(weight=weight), job.plan
    summary = summary or moments.summarize(data, job.tall)
    model = Model(job, training_set(data, summary), None)
    for_grid = job.lams is None and plan.dense and plan.gaussian and plan.decomposable
    if plan.closed_form or for_grid:
        least = 0.0 if job.lams is None else _least_l2(model.problem, job.lams)
        model = model.replace(spectrum=_decompose(model, least))
    if plan.in_row_space(data, job.count):
        model = model.replace(row_space=RowSpace.of(model.training))
    if job.lams is None:
        return model.with_lams(model.per_target(partial(job.opaque, _default_grid)))
    return model


@partial(jit, static_argnums=1)
def _copies(X: Array, names: tuple[str, ...]) -> dict[str, Array]:
    return {name: X.T.astype(jnp.float32) if name == "rough" else X.T for name in names}


def _decompose(model: Model, least: Array | float) -> ridge.Spectrum:
    training = model.training
    if not model.job.plan.traced:
        return ridge.decompose(training, least)
    # Lanes that differ only in y or lambda share one decomposition.
    of_x = training.data.X, training.data.weight, training.scaling.columns
    return in_lanes(lambda _, *args: ridge.decompose(*args), of_x, training, least)


def _default_grid(model: Model) -> Array:
    job, problem = model.job, model.problem
    if model.spectrum is not None:
        problem = problem if model.spectrum.free is None else model.as_rows().problem
        return grid.ridge_grid(problem, model.spectrum, job.count)
    if job.plan.dense:
        training, curvature = model.training, 1
        if isinstance(problem, Nonlinear):
            training = training.replace(response=_linearized(problem))
            curvature = known(problem.null_curvature)
        squares = model.replace(training=training).least_squares
        if job.plan.decomposable:
            lams = grid.ridge_grid(squares, ridge.decompose(training, 0.0), job.count)
        else:
            lams = grid.rough_ridge_grid(squares, training.scaling, job.count)
        return known(lams) * curvature
    n = known(model.training.scaling.rank_limit) + job.data.layout.intercept
    return grid.sparse_grid(problem, n > known(job.data.layout.width), job.depth, job.count)


@jit
def _linearized(problem: Nonlinear) -> Response:
    """Least squares with the first output's slope at the null model, over its curvature."""
    rows = problem.design.rows
    pull = problem.misfit.residual(problem.eta(problem.rest))[0] / problem.null_curvature
    y = ratio(pull, rows.weight)
    return Response(rows.gather(pull), dot(pull, y), y)


@jit
def _least_l2(problem: Problem, lams: Array) -> Array:
    return lams.min() * jnp.min(problem.term.penalty.mix()[1])


@jit
def _standardized(scaling: Scaling, problem: Problem, coef: Array) -> Array:
    b = ratio(coef, scaling.unit)
    return pose.pack(problem, b) if isinstance(problem, Nonlinear) else b


def original_units(layout: Layout, scaling: Scaling, found: Solution) -> tuple[Array, Array]:
    """The coefficients (L, p) in the units of X, and the intercepts for the shifted X and y."""
    b, coef = found.coef, found.coef * scaling.unit
    if scaling.columns.lower is not None:  # a coefficient at its bound is exactly there
        exact = jnp.where(b <= scaling.columns.lower, layout.columns.lower, coef)
        exact = jnp.where(b >= scaling.columns.upper, layout.columns.upper, exact)
        coef = with_derivatives(jnp.where(scaling.unit > 0, exact, 0), lambda coef: coef, coef)
    level = scaling.y_centre if found.level is None else found.level
    return coef, level - dot(coef, scaling.x_centre)

"""A training set made ready to solve, with answers in the units of X and y."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import each, pick
from jaxreg.base.numerics import dot, ratio
from jaxreg.base.tree import Record, static
from jaxreg.design import moments
from jaxreg.design.training import Data, Layout, Scaling, Training, training_set
from jaxreg.model.penalties import Elastic
from jaxreg.solvers import grid, ridge
from jaxreg.solvers.plan import Plan
from jaxreg.solvers.problem import Limits, Problem, Solution
from jaxreg.solvers.solve import solve

T = TypeVar("T")


class Job(Record):
    """Everything that a verb hands to the core.

    Attributes:
        lams: falling, (L,) or (T, L). None asks for the default grid of `count` values.
        progress: whether to show a progress bar. None shows one on a terminal.
    """

    data: Data
    penalty: Elastic
    lams: Any
    limits: Limits
    plan: Plan
    count: int = static()
    progress: bool | None = static()

    @property
    def tall(self) -> bool:
        """Whether to work on second moments."""
        if self.plan.closed_form and self.data.layout.columns.free is not None:
            return False  # projecting the free columns out of second moments would cancel
        n, p = self.data.X.shape
        return self.plan.uses_moments(n, p, self.count)


class Model(Record):
    """A job on one training set, with the work on X done. `spectrum` is there for ridge only."""

    job: Job
    training: Training
    spectrum: Any

    @property
    def problem(self) -> Problem:
        """What solvers see."""
        training = self.training
        return Problem(
            training.design, training.response, self.job.penalty, training.scaling.columns
        )

    def solve(self, init: Array | None = None) -> Solution:
        """One target's answers, in standardized coordinates."""
        job = self.job
        guess = None if init is None else _standardized(self.training.scaling, init)
        return solve(job.plan, self.problem, job.lams, job.limits, self.spectrum, guess)

    def with_lams(self, lams: Array) -> "Model":
        """The same model at other lambdas."""
        return self.replace(job=self.job.replace(lams=lams, count=lams.shape[-1]))

    def per_target(self, run: Callable[..., T], *extras: Any, progress: bool = False) -> T:
        """`run(model, *extras)` for each target alone, stacked. Extras have a target axis."""
        job, y = self.job, self.job.data.y
        if y.ndim == 1:
            return run(self, *extras)
        entries = job.count * (job.data.X.shape[1] if job.tall else sum(job.data.X.shape))
        return each(
            lambda t: run(self._target(t), *pick(extras, t)),
            len(y),
            traced=job.plan.traced,
            batch=job.plan.batch(entries),
            progress=job.progress if progress else False,
        )

    def _target(self, t: Array) -> "Model":
        job, training, spectrum = self.job, self.training, self.spectrum
        layout = job.data.layout.replace(y_shift=pick(job.data.layout.y_shift, t))
        data = job.data.replace(y=pick(job.data.y, t), layout=layout)
        lams = job.lams if job.lams is None or job.lams.ndim == 1 else pick(job.lams, t)
        training = training.replace(
            data=data.replace(weight=training.data.weight),
            scaling=training.scaling.replace(y_centre=pick(training.scaling.y_centre, t)),
            response=pick(training.response, t),
        )
        if spectrum is not None:
            spectrum = spectrum.replace(projection=pick(spectrum.projection, t))
        return Model(job.replace(data=data, lams=lams), training, spectrum)


def prepare(job: Job, weight: Array, summary: moments.Summary | None = None) -> Model:
    """The model for these row weights, on the default grid if the job has no lambdas.

    `summary` holds the rows' moments, where they are already known.
    """
    data, plan = job.data.replace(weight=weight), job.plan
    summary = summary or moments.summarize(data.X, data.y, weight, job.tall)
    model = Model(job, training_set(data, summary), None)
    if plan.closed_form or (plan.kind == "ridge" and job.lams is None):
        least = 0.0 if job.lams is None else _least_l2(model.problem, job.lams)
        model = model.replace(spectrum=ridge.decompose(model.training, least))
    return model.with_lams(model.per_target(_default_grid)) if job.lams is None else model


def _default_grid(model: Model) -> Array:
    count = model.job.count
    if model.spectrum is not None:
        return grid.ridge_grid(model.problem, model.spectrum.values, count)
    scaling = model.training.scaling
    return grid.sparse_grid(
        model.problem, scaling.rank_limit + model.job.data.layout.intercept, count
    )


@jax.jit
def _least_l2(problem: Problem, lams: Array) -> Array:
    return lams.min() * jnp.min(problem.term.penalty.mix()[1])


@jax.jit
def _standardized(scaling: Scaling, coef: Array) -> Array:
    return ratio(coef, scaling.unit)


def original_units(layout: Layout, scaling: Scaling, b: Array) -> tuple[Array, Array]:
    """The coefficients (L, p) in the units of X, and the intercepts for the shifted X and y."""
    coef = b * scaling.unit
    if scaling.columns.lower is not None:  # a coefficient at its bound is exactly there
        coef = jnp.where(b <= scaling.columns.lower, layout.columns.lower, coef)
        coef = jnp.where(b >= scaling.columns.upper, layout.columns.upper, coef)
        coef = jnp.where(scaling.unit > 0, coef, 0)
    return coef, scaling.y_centre - dot(coef, scaling.x_centre)

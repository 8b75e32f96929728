"""The folds and the fit on all rows as lanes of one batch, where that beats a job for each.

An accelerator takes a step in all lanes at the cost of one. On a CPU, a small lasso takes less time
than the Python that would drive it.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import known, pick
from jaxreg.base.programs import jit
from jaxreg.design import moments
from jaxreg.design.training import Scaling, training_set
from jaxreg.selection import paths
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.selection.refits import arranged, batch_size, scored
from jaxreg.selection.scheme import Rounds, Scheme
from jaxreg.solvers.problem import Problem, Solution
from jaxreg.solvers.solve import briefly

_Answers = tuple[Scaling, Solution]


def abreast(
    full: Model, scheme: Scheme, blocks: moments.Summary | None
) -> tuple[Rounds, paths.Estimates] | None:
    """`refits` and the path on all rows, or None if they should go their own ways."""
    job, plan = full.job, full.job.plan
    if not blocks or not plan.gaussian or plan.closed_form or scheme.summed:
        return None
    if not plan.cpu and batch_size(job, blocks) > len(scheme.folds):
        rounds, (scaling, found) = _in_step(job, scheme, blocks)
    elif plan.brief(job.data) and job.tall and job.blends is None:
        rowless = job.replace(data=job.data.replace(X=None, y=None, weight=None, offset=None))
        answers = _in_turn(rowless, blocks)
        if np.isnan(known(answers[1].gap)).any():
            return None
        rounds, (scaling, found) = _scores(full, scheme, answers), pick(answers, -1)
    else:
        return None
    return arranged(job, scheme, rounds), paths.describe(_scaled(full, scaling), found)


def _in_step(job: Job, scheme: Scheme, blocks: moments.Summary) -> tuple[Rounds, _Answers]:
    folds, count = scheme.folds, len(scheme.folds)

    def lane(k: Any) -> tuple[Rounds, _Answers]:
        fold = jnp.minimum(k, count - 1)
        rows = jnp.where(k < count, folds.training_weight(job.data.weight, fold), job.data.weight)
        model = prepare(job, rows, moments.merge(blocks, jnp.arange(count) != k))
        found = model.solve()
        rounds = scored(scheme, pick(folds.test, fold), model, found)
        return rounds.replace(coef=None), (model.training.scaling, found)

    return _last_apart(*jax.vmap(lane)(np.arange(count + 1)))


@jit
def _in_turn(job: Job, blocks: moments.Summary) -> _Answers:
    """The homotopy's answers for the folds and for all rows. Any number of rows shares it."""
    count = len(blocks.weight)

    def lane(k: Array) -> _Answers:
        own = training_set(job.data, moments.merge(blocks, jnp.arange(count) != k))
        problem = Problem(own.design, own.response, job.penalty, own.scaling.columns)
        return own.scaling, briefly(problem, job.lams, job.limits, problem.width)

    return jax.lax.map(lane, jnp.arange(count + 1))


@jit
def _scores(full: Model, scheme: Scheme, answers: _Answers) -> Rounds:
    def fold(k: Array) -> Rounds:
        test, (scaling, found) = pick((scheme.folds.test, answers), k)
        return scored(scheme, test, _scaled(full, scaling), found).replace(coef=None)

    return jax.lax.map(fold, jnp.arange(len(scheme.folds)))


def _scaled(model: Model, scaling: Scaling) -> Model:
    return model.replace(training=model.training.replace(scaling=scaling))


@jit
def _last_apart(of_folds: Any, of_all: Any) -> tuple[Any, Any]:
    return jax.tree.map(lambda x: x[:-1], of_folds), jax.tree.map(lambda x: x[-1], of_all)

"""From a training set and a loss to a `Nonlinear` problem, and from its answers back."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import ratio, root, take
from jaxreg.base.programs import jit
from jaxreg.design.data import Data
from jaxreg.design.forms import Response, Rows
from jaxreg.design.outputs import Outputs
from jaxreg.design.training import Training
from jaxreg.model.losses import Family, Misfit
from jaxreg.model.penalties import Lasso
from jaxreg.model.term import Columns
from jaxreg.solvers import newton, proximal_newton
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Limits, Solution


def pose(family: Family, training: Training, penalty: Any) -> Nonlinear:
    """The problem. Its null model may be a guess, which `settle` mends."""
    problem = _pose(family, training, penalty)
    return problem.replace(design=problem.design.replace(rows=training.design))


@jit
def _pose(family: Family, training: Training, penalty: Any) -> Nonlinear:
    """The problem without its rows, which would come back as a copy of X."""
    data, rows, layout = training.data, training.design, training.data.layout
    assert isinstance(rows, Rows)
    y, count = jnp.atleast_2d(data.y), data.outputs or 1
    intercept = layout.intercept and family.has_level
    offset = jnp.zeros((count, y.shape[1]), y.dtype)
    offset += 0 if data.offset is None or family.location else data.offset
    offset += 0 if layout.intercept else -jnp.reshape(layout.y_shift, (-1, 1))
    misfit = family.on(y, rows.weight)

    level = family.level(y, rows.weight, offset) if intercept else jnp.zeros(count, y.dtype)
    fixed, level, eta = jax.lax.stop_gradient((misfit, level, offset + level[:, None]))
    by = proximal_newton.power_of_two(root(_curvature(family, fixed, eta)))
    design = Outputs(rows, 1 / by, count, intercept)
    has_units = data.outputs is None and not family.likelihood
    penalty = penalty.given(root(training.response.total) if has_units else jnp.ones_like(by))
    problem = Nonlinear(
        design=design,
        response=training.response,
        penalty=penalty.spread(count, intercept),
        columns=training.scaling.columns.spread(count, intercept).stretched(by),
        family=family,
        misfit=misfit,
        offset=offset,
        rest=design.join(jnp.zeros((count, rows.shape[1]), y.dtype), level * by),
        null_curvature=by**2,
        guessed=intercept and not family.knows_level(data.offset is not None),
    )
    response = _null_response(jax.lax.stop_gradient(problem))
    return problem.replace(design=design.replace(rows=None), response=response)


def free_fit(problem: Nonlinear) -> Array:
    """The fit of the unpenalized columns, with the others as near to zero as bounds allow."""
    columns, b = problem.columns, problem.term.clip(problem.rest)
    if columns.free is None:
        return b
    if columns.lower is not None:
        return _unpenalized(problem.replace(columns=columns.pinned(b)), b)
    if len(columns.free) == problem.design.count * problem.design.intercept:
        return b
    few, start = problem.take(columns.free, as_moments=False), take(b, columns.free)
    return b.at[columns.free].set(
        _unpenalized(few.replace(columns=few.columns.pinned(start)), start)
    )


@jit
def unpack(
    data: Data, columns: Columns, problem: Nonlinear, lams: Array, found: Solution
) -> Solution:
    """The answers as coefficients (L, p) or (L, K, p) on the training set's rows, and levels.

    Where only the differences between outputs count, what is not penalized sums to zero.
    """
    coef, level = problem.design.split(found.coef)
    if problem.family.relative:
        level -= level.mean(-1, keepdims=True)
        free = lams[:, None, None] * columns.factor == 0
        if columns.lower is not None:
            free &= jnp.isinf(columns.lower) & jnp.isinf(columns.upper)
        coef -= jnp.where(free, coef.mean(1, keepdims=True), 0)
    level -= 0 if data.layout.intercept else data.layout.y_shift
    if data.outputs is None:
        coef, level = coef[:, 0], level[:, 0]
    return found.replace(coef=coef, level=level)


def pack(problem: Nonlinear, coef: Array) -> Array:
    """Coefficients as `unpack` gives them, with the null model's intercepts."""
    design = problem.design
    return design.join(jnp.atleast_2d(coef), design.split(problem.rest)[1]) / design.gain


def _curvature(family: Family, misfit: Misfit, eta: Array) -> Array:
    """A robust loss may be flat at most rows, so its chord stands in for its curvature."""
    if family.location:
        found = ratio(_square(misfit, eta), misfit.deviance(eta))
    else:
        found = jnp.abs(misfit.diagonal(eta)).sum() / len(eta)
    return jnp.where((found > 0) & (found < jnp.inf), found, 1)


def _square(misfit: Misfit, eta: Array) -> Array:
    """The weighted mean squared residual."""
    return ratio(misfit.residual(eta) ** 2, misfit.weight).sum()


def _null_response(problem: Nonlinear) -> Response:
    """Without a known least loss, the total is what least squares would have."""
    eta, misfit = problem.offset + problem.design.split(problem.rest)[1][:, None], problem.misfit
    cross = problem.design.gather(misfit.residual(eta))
    if problem.family.dual:
        return Response(cross, jnp.maximum(misfit.deviance(eta), 0))
    return Response(cross, _square(misfit, eta) / problem.null_curvature)


@jit
def settle(problem: Nonlinear) -> tuple[Array, Response]:
    """The true null model, and its `response`."""
    count = problem.design.count
    index = (1 + jnp.arange(count)) * (problem.width // count) - 1
    levels = problem.replace(penalty=Lasso()).take(index, as_moments=False)
    rest = problem.rest.at[index].set(_unpenalized(levels, take(problem.rest, index)))
    return rest, _null_response(problem.replace(rest=rest))


def _unpenalized(problem: Nonlinear, b: Array) -> Array:
    zero, limits = jnp.zeros((), b.dtype), Limits(jnp.ones((), b.dtype), jnp.int32(10**6), None)
    problem = problem.replace(penalty=Lasso())
    return proximal_newton.solve(newton.fallback, problem, b, zero, limits)[0]

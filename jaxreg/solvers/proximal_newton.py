"""Proximal Newton: any smooth loss, as a series of penalized least-squares problems.

Each step hands the loss's quadratic model to a least-squares method. The model is damped, by more
after a step that fell short of its promise and by less after one that kept it, so the method
descends from any start, and where the loss is flat or not convex.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import either, when
from jaxreg.base.numerics import eps, ratio
from jaxreg.base.tree import Record
from jaxreg.design.forms import Gram
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Limits, Method, Point, Problem


class _Iterate(Record):
    """A point, its correlations and objective, and the size of its largest descent."""

    b: Array
    correlation: Array
    objective: Array
    violation: Array
    solved: Array


@functools.cache
def around(inner: Method) -> Method:
    """The method whose steps `inner` solves."""

    def method(problem: Problem, start: Point, lams: Array, limits: Limits) -> tuple[Array, Array]:
        def advance(b: Array, lam: Array) -> tuple[Array, tuple[Array, Array]]:
            assert isinstance(problem, Nonlinear)
            found = solve(inner, problem, b, lam, limits)
            return found[0], found

        return jax.lax.scan(advance, start.coef, lams)[1]

    return method


def solve(
    inner: Method, problem: Nonlinear, b: Array, lam: Array, limits: Limits
) -> tuple[Array, Array]:
    """The solution at one lambda, starting from b, and the steps that it took."""
    term, budget = problem.term, jnp.minimum(limits.max_iter, 300)

    def visit(b: Array) -> _Iterate:
        correlation, deviance = problem.residual(b)
        move = jnp.abs(problem.descent(b, correlation, lam))
        solved = ~jnp.any(move > problem.near(b).goal(b, lam, limits))
        return _Iterate(b, correlation, deviance / 2 + term.value(b, lam).sum(), move.max(), solved)

    def step(state: tuple[_Iterate, Array, Array]) -> tuple[_Iterate, Array, Array]:
        now, damping, count = state
        near = problem.near(now.b)
        model, by = _model(near, now, damping)
        b = inner(model, Point(now.b * by, lam), lam[None], limits)[0][0]
        pull = (now.correlation + by * model.residual(b)[0]) / 2
        new, size = visit(b / by), problem.size(now.b)
        promise = jnp.sum((new.b - now.b) * pull + term.value(now.b, lam) - term.value(new.b, lam))
        rounding = 8 * eps(b) * (jnp.abs(now.objective) + near.size(now.b) * near.size(0 * b))
        kept = now.objective - new.objective >= jnp.maximum(promise, 0) / 10 - rounding
        kept &= new.solved | jnp.any(new.b != now.b) | (damping > 1)
        stalled = (promise <= rounding) & (new.violation > 0.9 * now.violation)
        stalled &= (new.violation < 1000 * near.noise(new.b)) | (damping > 1)
        new = new.replace(solved=new.solved | stalled)
        less = damping * jnp.minimum(ratio(new.violation, now.violation), 0.25)
        least = jnp.maximum(problem.steepness_at(now.b) / 8, ratio(now.violation, size))
        after = either(kept, new, now)
        more = jnp.maximum(8 * damping, least)
        if problem.family.location and term.penalty.convex:
            after = when(~kept, lambda _: visit(_lowest_between(problem, lam, now.b, new.b)), after)
            more = jnp.maximum(2 * damping, ratio(now.violation, size) / 100)
        return after, jnp.where(kept, less, more), count + 1

    first = visit(b)
    if not term.penalty.convex:  # zero may be stationary, and yet not the best that a step can do
        first = first.replace(solved=jnp.isnan(first.violation))
    state = first, ratio(first.violation, problem.size(b)) / 100, jnp.int32(0)
    last, _, count = jax.lax.while_loop(lambda s: ~s[0].solved & (s[2] < budget), step, state)
    return last.b, count


def _model(problem: Nonlinear, now: _Iterate, damping: Array) -> tuple[Problem, Array]:
    """The least-squares problem in `by * b`, whose columns have lengths up to about 1, and `by`."""
    local = problem.hessian(now.b).replace(damping=damping * problem.null_curvature)
    # Only coordinate descent, for concave penalties, needs a strict limit on each column's length.
    square = problem.steepness(local.eta) if problem.penalty.convex else local.diagonal().max()
    least = jnp.minimum(problem.echo + damping, 1) if problem.penalty.convex else 1
    by = power_of_two(jnp.sqrt(jnp.maximum(square, least)))
    local = local.replace(design=local.design.shrunk(by))
    design: Any = Gram(local.gram()) if problem.width <= 512 else local
    response = problem.response.replace(cross=now.correlation / by + design.curvature(now.b * by))
    return Problem(design, response, problem.penalty, problem.columns.stretched(by)), by


def _lowest_between(problem: Nonlinear, lam: Array, start: Array, end: Array) -> Array:
    """The least point of a step, by bisection. Damping alone would miss Huber's narrow bend."""
    step = end - start
    eta, change = problem.eta(start), problem.design.predict(step)

    def halve(i: Array, low: Array) -> Array:
        middle = low + 0.5 ** (i + 1).astype(low.dtype)
        rise = jax.jvp(
            lambda b: problem.term.value(b, lam).sum(), (start + middle * step,), (step,)
        )[1]
        falling = rise < jnp.sum(problem.misfit.residual(eta + middle * change) * change)
        return jnp.where(falling, middle, low)

    share = jax.lax.fori_loop(0, 48, halve, jnp.zeros((), start.dtype))
    return problem.term.clip(start + share * step)


def power_of_two(x: Array) -> Array:
    """The next one above x. Scaling by it is exact, so a coefficient at a bound stays there."""
    return jnp.ldexp(jnp.ones_like(x), jnp.frexp(x * (1 - 1e-3))[1])

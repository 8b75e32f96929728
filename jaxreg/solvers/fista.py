"""Proximal gradient descent, plain (ISTA) or accelerated (FISTA), on a block of problems at once.

Each row of the block has its own step size, found by backtracking, and its own momentum, which
restarts when it points uphill. One iteration is one matrix product for the whole block.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, ratio
from jaxreg.base.tree import Record
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.problem import Limits, Point, Problem

_CHECK_EVERY = 10


class _Iterate(Record):
    """The iterate x, the point y that the next step starts from, and the descent at each."""

    x: Array
    x_descent: Array
    y: Array
    y_descent: Array
    momentum: Array
    curvature: Array


def ista(problem: Problem, start: Point, lams: Array, limits: Limits) -> tuple[Array, Array]:
    """The coefficients at lams (B,), and the iterations that each took."""
    return _block(problem, start, lams, limits, accelerate=False)


def fista(problem: Problem, start: Point, lams: Array, limits: Limits) -> tuple[Array, Array]:
    """As `ista`, with momentum."""
    return _block(problem, start, lams, limits, accelerate=True)


def _block(
    problem: Problem, start: Point, lams: Array, limits: Limits, accelerate: bool
) -> tuple[Array, Array]:
    b, n_iter, _ = descend(
        descent=lambda b: problem.residual(b)[0],
        prox=lambda v, step: problem.term.prox(v, step, lams[:, None]),
        solved=lambda b, _: ~(certify(problem, b, lams).gap > limits.tol / 2),
        x=jnp.broadcast_to(start.coef, (len(lams), problem.width)),
        max_iter=limits.max_iter,
        accelerate=accelerate,
        affine=problem.affine,
    )
    return b, n_iter


def descend(
    descent: Callable[[Array], Array],
    prox: Callable[[Array, Array], Array],
    solved: Callable[[Array, Array], Array],
    x: Array,
    max_iter: Array,
    accelerate: bool,
    step: Array | float = 1.0,
    longest: float = jnp.inf,
    affine: bool = True,
) -> tuple[Array, Array, Array]:
    """Iterate on the rows of x (B, p) until all are `solved(x, step)`.

    `descent` is minus the gradient of the smooth part. If it is affine, it is evaluated once per
    iteration and not twice. Returns x, each row's iterations, and its last step size (B, 1).
    """

    def iterate(_: Array, now: _Iterate) -> _Iterate:
        step = 1 / now.curvature
        x = prox(now.y + step * now.y_descent, step)
        x_descent = descent(x)
        move = x - now.y
        length = _total(move**2)
        met = ratio(_total((now.y_descent - x_descent) * move), length)
        resolved = length > (8 * eps(x)) ** 2 * _total(x**2)
        too_long = (resolved & (met > now.curvature)) | ~jnp.isfinite(_total(x_descent))

        uphill = _total(move * (x - now.x)) < 0
        momentum = jnp.where(uphill, 1, (1 + jnp.sqrt(1 + 4 * now.momentum**2)) / 2)
        carry = jnp.where(uphill, 0, (now.momentum - 1) / momentum) if accelerate else 0
        y, y_descent = x + carry * (x - now.x), x_descent + carry * (x_descent - now.x_descent)
        if accelerate and not affine:
            y_descent = descent(y)
            defined = jnp.isfinite(_total(y_descent))
            y, y_descent = jnp.where(defined, y, x), jnp.where(defined, y_descent, x_descent)
        curvature = jnp.maximum(jnp.where(resolved, 0.97, 1) * now.curvature, 1 / longest)
        after = _Iterate(x, x_descent, y, y_descent, momentum, curvature)
        growth = jnp.where(jnp.isfinite(met), jnp.clip(met / now.curvature, 1.5, 30), 30)
        retry = now.replace(curvature=growth * now.curvature)
        return jax.tree.map(lambda old, new: jnp.where(too_long, old, new), retry, after)

    def burst(state: tuple[_Iterate, Array, Array]) -> tuple[_Iterate, Array, Array]:
        now, counts, done = state
        length = jnp.minimum(_CHECK_EVERY, max_iter - counts.max())
        now = jax.lax.fori_loop(0, length, iterate, now)
        counts = jnp.where(done, counts, counts.max() + length).astype(jnp.int32)
        return now, counts, solved(now.x, 1 / now.curvature)

    ones, first = jnp.ones((len(x), 1), x.dtype), descent(x)
    start = _Iterate(x, first, x, first, ones, ones / step)
    state = start, jnp.zeros(len(x), jnp.int32), solved(x, ones * step)
    last, counts, _ = jax.lax.while_loop(
        lambda state: ~state[2].all() & (state[1].max() < max_iter), burst, state
    )
    return last.x, counts, 1 / last.curvature


def _total(x: Array) -> Array:
    return x.sum(-1, keepdims=True)

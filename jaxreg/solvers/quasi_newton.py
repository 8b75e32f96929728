"""A quick method for any smooth loss with L1, L2 and bounds: neighbouring lambdas move together.

Each lambda is a lane of L-BFGS steps, projected on its own face. The lanes share one factorized
Hessian, and one iteration is two matrix products for them all. A round takes the columns that any
lane uses or wants, factorizes, and iterates. It may give up, so a surer method must follow it.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import at, dot, ratio, take
from jaxreg.base.tree import Record
from jaxreg.design import support
from jaxreg.design.outputs import Local, in_float32
from jaxreg.model.curvature import Curvature
from jaxreg.model.term import Term
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Limits, Method, Point, Problem

_MEMORY = 3
_ROUND, _ROUNDS = 25, 40  # iterations with one factorization, and factorizations before giving up
_DOUBT = 0.1  # curvature added to a column that the lanes do not use, relative to its own


class _Lanes(Record):
    """The lanes (B, P) between rounds."""

    b: Array
    eta: Array
    correlation: Array
    unsolved: Array
    rounds: Array
    count: Array


class _Iterate(Record):
    """The lanes within a round.

    Attributes:
        pull: minus the gradient of the loss and the L2 term.
        pairs: the latest steps and the falls in pull that they met, newest first.
        length: the share of the next step to take.
    """

    b: Array
    pull: Array
    descent: Array
    pairs: list[tuple[Array, Array]]
    length: Array
    count: Array


@functools.cache
def quasi_newton(lanes: int) -> Method:
    """The method for a multiple of this many lambdas."""
    return functools.partial(_path, lanes)


def _path(
    lanes: int, problem: Problem, start: Point, lams: Array, limits: Limits
) -> tuple[Array, Array]:
    assert isinstance(problem, Nonlinear)
    term = problem.term

    def advance(
        history: tuple[Point, Point, Array], lam: Array
    ) -> tuple[tuple[Point, Point, Array], tuple[Array, Array]]:
        older, last, going = history
        ahead = 0.8 * ratio(last.lam - lam, older.lam - last.lam)
        ahead = jnp.where(ahead < 2 * lanes, ahead, 0)
        _, low, high = term.piece(last.coef, last.coef, term.levels(lam)[0])
        guess = jnp.clip(last.coef + ahead * (last.coef - older.coef), low, high)
        guess = jnp.where(term.support(last.coef, lam), guess, last.coef)
        found = _rounds(problem, guess, lam, limits, going)
        older, last = (Point(found.b[i], lam[i, 0]) for i in (-2, -1))
        return (older, last, ~found.unsolved.any()), (found.b, found.count)

    history = start, start, jnp.array(True)
    b, n_iter = jax.lax.scan(advance, history, lams.reshape(-1, lanes, 1))[1]
    return b.reshape(len(lams), -1), n_iter.ravel()


def _rounds(problem: Nonlinear, b: Array, lam: Array, limits: Limits, going: Array) -> _Lanes:
    term = problem.term

    def measure(b: Array) -> tuple[Array, Array, Array]:
        eta = problem.eta(b)
        correlation = problem.design.gather(problem.misfit.residual(eta))
        small = jnp.abs(term.descent(b, correlation, lam)) <= problem.goal(b, lam, limits)
        return eta, correlation, ~small.all(1)

    def round_(now: _Lanes) -> _Lanes:
        share = now.unsolved.astype(b.dtype) / now.unsolved.sum(dtype=b.dtype)
        move = jnp.where(
            now.unsolved[:, None], jnp.abs(term.descent(now.b, now.correlation, lam)), 0
        )
        moving = term.support(now.b, lam)
        used = jnp.any(moving | (now.b != 0), 0)
        keenness = jnp.where(used, 0, move.max(0))
        bar = at(-jnp.sort(-keenness), jnp.minimum(10 + 3 * used.sum() // 10, len(used) - 1))
        joining = (keenness > 0) & (keenness >= bar)

        local = Local(
            problem.design, problem.misfit, jnp.sum(share[:, None, None] * now.eta, 0), rough=True
        )
        doubt = _DOUBT * (1 - dot(share, jnp.where(moving, 1, 0.7 * (move > 0)).astype(b.dtype)))
        doubt = (doubt + 0.02 * problem.family.relative) * problem.steepness(local.eta)
        bend = Curvature(term.levels(dot(share, lam))[1] + doubt)
        early = move.max() * jnp.where(joining.any() & (now.rounds == 0), 0.1, 1e-6)
        goal = jnp.maximum(problem.goal(now.b, lam, limits) * 0.9, early)
        goal = jnp.where(now.unsolved[:, None], goal, jnp.inf)
        budget = jnp.minimum(_ROUND, limits.max_iter - now.count.max())

        def iterate(face: support.Factorized) -> tuple[Array, Array]:
            part, near = (
                problem.take(face.index, as_moments=False),
                _nearby(problem, now, face.index),
            )
            b, correlation, aim = (take(x, face.index, 1) for x in (now.b, now.correlation, goal))
            found = _iterate(
                part.term, near, face, jnp.where(face.used, b, 0), correlation, lam, aim, budget
            )
            return now.b.at[:, face.index].set(found.b, mode="drop"), found.count

        moved, count = support.factorized(local, used | joining, bend, iterate, spacing=1.5)
        return _Lanes(moved, *measure(moved), now.rounds + 1, now.count + now.unsolved * count)

    def unfinished(now: _Lanes) -> Array:
        return (
            going
            & now.unsolved.any()
            & (now.rounds < _ROUNDS)
            & (now.count.max() < limits.max_iter)
        )

    first = _Lanes(b, *measure(b), jnp.int32(0), jnp.zeros(len(b), jnp.int32))
    return jax.lax.while_loop(unfinished, round_, first)


def _nearby(problem: Nonlinear, now: _Lanes, index: Array) -> Callable[[Array], Array]:
    """The correlations as a function of the entries `index`.

    Only changes since the round began go through products, so float32 does for them.
    """
    design, misfit = in_float32(problem.design, index), problem.misfit
    start, first = take(now.b, index, 1), take(now.correlation, index, 1)
    start, r = jnp.where(index < problem.width, start, 0), misfit.residual(now.eta)

    def correlation(b: Array) -> Array:
        eta = now.eta + design.predict((b - start).astype(jnp.float32))
        return first + design.gather((misfit.residual(eta) - r).astype(jnp.float32))

    return correlation


def _iterate(
    term: Term,
    correlate: Callable[[Array], Array],
    face: support.Factorized,
    b: Array,
    correlation: Array,
    lam: Array,
    goal: Array,
    budget: Array,
) -> _Iterate:
    l1, l2 = term.levels(lam)

    def steepest(b: Array, pull: Array) -> Array:
        return jnp.where(face.used, pull - jnp.clip(pull, *term.slopes(b, l1)), 0)

    def step(now: _Iterate) -> _Iterate:
        free = (face.used & term.support(now.b, lam)) | (now.descent != 0)
        slope, low, high = term.piece(now.b, now.descent, l1)
        b = jnp.clip(now.b + now.length * _direction(face, free, now), low, high)
        b = jnp.where(free, b, now.b)
        pull = correlate(b) - l2 * b
        lower = _total((b - now.b) * ((now.pull + pull) / 2 - slope)) >= 0
        finite = jnp.isfinite(_total(pull))
        pair = jnp.where(finite, b - now.b, 0), jnp.where(finite, now.pull - pull, 0)
        b, pull = jnp.where(lower, b, now.b), jnp.where(lower, pull, now.pull)
        length = jnp.where(lower, 1, now.length / 2)
        return _Iterate(b, pull, steepest(b, pull), [pair, *now.pairs[:-1]], length, now.count + 1)

    def unfinished(now: _Iterate) -> Array:
        return jnp.any(jnp.abs(now.descent) > goal) & (now.count < budget)

    pull, pairs = correlation - l2 * b, [(jnp.zeros_like(b), jnp.zeros_like(b))] * _MEMORY
    first = _Iterate(b, pull, steepest(b, pull), pairs, jnp.ones_like(lam), jnp.int32(0))
    return jax.lax.while_loop(unfinished, step, first)


def _direction(face: support.Factorized, free: Array, now: _Iterate) -> Array:
    """The two-loop recursion, on the free entries. A pair that mostly lies off them is skipped."""
    q, terms = now.descent, []
    for whole_s, whole_y in now.pairs:
        s, y = jnp.where(free, whole_s, 0), jnp.where(free, whole_y, 0)
        met = _total(s * y)
        rho = jnp.where(met > jnp.abs(_total(whole_s * whole_y)) / 2, 1 / met, 0)
        alpha = rho * _total(s * q)
        q = q - alpha * y
        terms.append((s, y, met, rho, alpha))
    _, y, met, *_ = terms[0]
    direction, echo = jnp.split(face.solve(jnp.concatenate([q, y])), 2)
    direction *= jnp.where(met > 0, jnp.clip(met / _total(y * echo), 0.05, 4), 1)
    for s, y, _, rho, alpha in reversed(terms):
        direction += (alpha - rho * _total(y * direction)) * s
    return direction


def _total(x: Array) -> Array:
    return x.sum(-1, keepdims=True)

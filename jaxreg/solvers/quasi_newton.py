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
from jaxreg.solvers import lbfgs, newton
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Limits, Method, Point, Problem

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
        guess = newton.extrapolated(term, older.coef, last.coef, ahead, lam)
        found = _rounds(problem, guess, lam, limits, going)
        older, last = (Point(found.b[i], lam[i, 0]) for i in (-2, -1))
        return (older, last, ~found.unsolved.any()), (found.b, found.count)

    history = start, start, jnp.array(True)
    b, n_iter = jax.lax.scan(advance, history, lams.reshape(-1, lanes, 1))[1]
    return b.reshape(len(lams), -1), n_iter.ravel()


def _rounds(problem: Nonlinear, b: Array, lam: Array, limits: Limits, going: Array) -> _Lanes:
    term = problem.term

    def measure(b: Array) -> tuple[Array, Array, Array, Array]:
        eta = problem.eta(b)
        correlation = problem.design.gather(problem.misfit.residual(eta))
        small = jnp.abs(term.descent(b, correlation, lam)) <= problem.goal(b, lam, limits)
        return b, eta, correlation, ~small.all(1)

    def round_(now: _Lanes) -> _Lanes:
        share = now.unsolved.astype(b.dtype) / now.unsolved.sum(dtype=b.dtype)
        move = jnp.abs(term.descent(now.b, now.correlation, lam))
        move, moving = jnp.where(now.unsolved[:, None], move, 0), term.support(now.b, lam)
        used = jnp.any(moving | (now.b != 0), 0)
        keenness = jnp.where(used, 0, move.max(0))
        bar = at(-jnp.sort(-keenness), jnp.minimum(10 + 3 * used.sum() // 10, len(used) - 1))
        joining = (keenness > 0) & (keenness >= bar)

        eta = jnp.sum(share[:, None, None] * now.eta, 0)
        hessian = Local(problem.design, problem.misfit, eta, rough=True)
        doubt = _DOUBT * (1 - dot(share, jnp.where(moving, 1, 0.7 * (move > 0)).astype(b.dtype)))
        doubt += 0.02 * problem.family.relative  # its Hessian is flat along the outputs' sum
        bend = Curvature(term.levels(dot(share, lam))[1] + doubt * problem.steepness(eta))
        early = move.max() * jnp.where(joining.any() & (now.rounds == 0), 0.1, 1e-6)
        goal = jnp.maximum(problem.goal(now.b, lam, limits) * 0.9, early)
        goal = jnp.where(now.unsolved[:, None], goal, jnp.inf)
        budget = jnp.minimum(_ROUND, limits.max_iter - now.count.max())

        def iterate(face: support.Factorized) -> tuple[Array, Array]:
            part = problem.take(face.index, as_moments=False)
            correlate = _correlations(problem, now, face.index)
            b, correlation, aim = (take(x, face.index, 1) for x in (now.b, now.correlation, goal))
            b, guess = jnp.where(face.used, b, 0), lbfgs.Face(face.used, face.solve, (0.05, 4))
            found = lbfgs.iterate(part.term, correlate, guess, b, correlation, lam, aim, budget)
            return now.b.at[:, face.index].set(found.b, mode="drop"), found.count

        moved, count = support.factorized(hessian, used | joining, bend, iterate, spacing=1.5)
        return _Lanes(*measure(moved), now.rounds + 1, now.count + now.unsolved * count)

    def unfinished(now: _Lanes) -> Array:
        within = (now.rounds < _ROUNDS) & (now.count.max() < limits.max_iter)
        return going & now.unsolved.any() & within

    first = _Lanes(*measure(b), jnp.int32(0), jnp.zeros(len(b), jnp.int32))
    return jax.lax.while_loop(unfinished, round_, first)


def _correlations(problem: Nonlinear, now: _Lanes, index: Array) -> Callable[[Array], Array]:
    """Those of the entries `index`, as a function of them. Only the change is in float32."""
    design, misfit = in_float32(problem.design, index), problem.misfit
    start = jnp.where(index < problem.width, take(now.b, index, 1), 0)
    first, r = take(now.correlation, index, 1), misfit.residual(now.eta)

    def correlate(b: Array) -> Array:
        eta = now.eta + design.predict((b - start).astype(jnp.float32))
        return first + design.gather((misfit.residual(eta) - r).astype(jnp.float32))

    return correlate

"""A quick method for any smooth loss with L1, L2 and bounds: neighbouring lambdas move together.

Each lambda is a lane of L-BFGS steps, projected on its own face. One step is two matrix products
for all lanes, and they share one Hessian. That is dear to form and cheap to factorize, so it is
formed for all the columns that may come into use, and factorized often for those that have. A round
of steps ends with exact correlations. The method may give up, so a surer one must follow it.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import at, ratio, take
from jaxreg.base.tree import Record, static
from jaxreg.design import support
from jaxreg.design.outputs import Local, in_float32
from jaxreg.model.curvature import Curvature
from jaxreg.model.term import Term
from jaxreg.solvers import lbfgs, newton
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Limits, Method, Point, Problem

_STEPS, _ROUND, _AGE = 10, 30, 45  # steps with one factorization, in a round, and with one Hessian
_ROUNDS = 40  # before giving up
_SPACING = 1.7  # between the sizes of the Hessian, each of which is compiled
_DOUBT = 0.25  # curvature added to a column that the lanes do not use, relative to its own


class _Lanes(Record):
    """The lanes (B, P) between rounds. `move` is the largest descent, and `far` those too large."""

    b: Array
    eta: Array
    correlation: Array
    far: Array
    move: Array
    rounds: Array
    count: Array


@functools.cache
def quasi_newton(lanes: int, tall: bool = False) -> Method:
    """The method for a multiple of this many lambdas.

    On a `tall` X, it does all that it can with the Hessian alone between two products with X.
    """
    return functools.partial(_path, lanes, tall)


def _path(
    lanes: int, tall: bool, problem: Problem, start: Point, lams: Array, limits: Limits
) -> tuple[Array, Array]:
    assert isinstance(problem, Nonlinear)
    term = problem.term
    tall = tall and not problem.family.relative  # whose Hessian is singular

    def advance(
        history: tuple[Point, Point, Array], lam: Array
    ) -> tuple[tuple[Point, Point, Array], tuple[Array, Array]]:
        older, last, going = history
        ahead = 0.8 * ratio(last.lam - lam, older.lam - last.lam)
        ahead = jnp.where(ahead < 2 * lanes, ahead, 0)
        guess = newton.extrapolated(term, older.coef, last.coef, ahead, lam)
        found = _Block(problem, lam, limits, tall).solve(guess, going)
        older, last = (Point(found.b[i], lam[i, 0]) for i in (-2, -1))
        return (older, last, ~found.far.any()), (found.b, found.count)

    history = start, start, jnp.array(True)
    b, n_iter = jax.lax.scan(advance, history, lams.reshape(-1, lanes, 1))[1]
    return b.reshape(len(lams), -1), n_iter.ravel()


class _Block(Record):
    """The problem at one lambda (B, 1) for each lane."""

    problem: Nonlinear
    lam: Array
    limits: Limits
    tall: bool = static()

    def solve(self, b: Array, going: Array) -> _Lanes:
        """From the guess b, unless it is no longer `going`."""
        first = self._measure(b, jnp.int32(0), jnp.zeros(len(b), jnp.int32))
        return jax.lax.while_loop(lambda now: going & self._unfinished(now), self._rounds, first)

    def _measure(self, b: Array, rounds: Array, count: Array) -> _Lanes:
        problem, eta = self.problem, self.problem.eta(b)
        correlation = problem.design.gather(problem.misfit.residual(eta))
        move = jnp.abs(problem.term.descent(b, correlation, self.lam))
        far = ~(move <= problem.goal(b, self.lam, self.limits))
        return _Lanes(b, eta, correlation, far, move.max(), rounds, count)

    def _unfinished(self, now: _Lanes) -> Array:
        return now.far.any() & (now.rounds < _ROUNDS) & (now.count.max() < self.limits.max_iter)

    def _rounds(self, first: _Lanes) -> _Lanes:
        """As many as one Hessian serves, which ends when it is old or lacks a column."""
        problem, eta = self.problem, _mean(first.eta, first.far.any(1))
        hessian = Local(problem.design, problem.misfit, eta, rough=True)
        chosen = self._candidates(first, support.sizes(hessian, _SPACING))

        def serves(now: _Lanes) -> Array:
            good = (now.count.max() - first.count.max() < _AGE) & ~jnp.any(now.far & ~chosen)
            return (now.rounds == first.rounds) | (good & self._unfinished(now))

        def on(columns: support.Factorized) -> _Lanes:
            design = in_float32(problem.design, columns.index)
            round_ = functools.partial(self._round, columns, design, problem.steepness(eta))
            return jax.lax.while_loop(serves, round_, first)

        flat = Curvature(jnp.zeros_like(first.b[0]))
        return support.factorized(hessian, chosen, flat, on, _SPACING)

    def _candidates(self, now: _Lanes, sizes: list[int]) -> Array:
        """The columns in use, and as many of those nearest to moving as fill one of the sizes."""
        term = self.problem.term
        used = jnp.any(term.support(now.b, self.lam) | (now.b != 0), 0)
        count, spare = used.sum(), self.problem.design.shape[0] - used.sum()
        most = 10 + jnp.clip(spare / 2, 0.25 * count, count)  # near the rank, a crowd overshoots
        need = count + jnp.minimum(1.3 * jnp.sum(now.far.any(0) & ~used), most)
        size = at(jnp.array(sizes), jnp.sum(need > jnp.array(sizes[:-1])))
        nearness = ratio(term.entry(now.b, now.correlation), self.lam)
        nearness = jnp.where(now.far, jnp.clip(nearness, 1, 1e30), jnp.fmin(nearness, 1)).max(0)
        return jnp.argsort(jnp.argsort(-jnp.where(used, jnp.inf, nearness))) < size

    def _round(
        self, columns: support.Factorized, design: Any, steepness: Array, now: _Lanes
    ) -> _Lanes:
        """Steps on these columns, in which only the changes are in float32."""
        problem, lam, index = self.problem, self.lam, columns.index
        term, misfit = problem.take(index, as_moments=False).term, problem.misfit
        start, first = (
            jnp.where(columns.used, take(x, index, 1), 0) for x in (now.b, now.correlation)
        )
        r, unsolved = misfit.residual(now.eta), now.far.any(1)

        def correlate(b: Array) -> Array:
            eta = now.eta + design.predict((b - start).astype(jnp.float32))
            return first + design.gather((misfit.residual(eta) - r).astype(jnp.float32))

        # A short first round finds the columns that were left out.
        scouting = (now.rounds == 0) & (len(index) < problem.width and not self.tall)
        goal = 0.9 * take(problem.goal(now.b, lam, self.limits), index, 1)
        goal = jnp.maximum(goal, now.move * jnp.where(scouting, 0.03, 1e-6))
        goal = jnp.where(unsolved[:, None] & columns.used, goal, jnp.inf)
        budget = jnp.minimum(_ROUND, self.limits.max_iter - now.count.max())
        faces = _Faces(term, lam, columns, steepness, 0.02 * problem.family.relative)
        if self.tall:
            found = faces.descend_by_models(correlate, start, first, goal, budget)
        else:
            found = faces.descend(correlate, start, first, goal, budget, cold=now.rounds == 0)
        b = now.b.at[:, index].set(found.b, mode="drop")
        return self._measure(b, now.rounds + 1, now.count + unsolved * found.count)


class _Faces(NamedTuple):
    """The Hessian on some columns, whose typical curvature is `steepness`, and the term there.

    `flat` is relative curvature to add to every column, where the loss has none along their sum.
    """

    term: Term
    lam: Array
    columns: support.Factorized
    steepness: Array
    flat: float

    def descend(
        self,
        correlate: lbfgs.Correlate,
        b: Array,
        correlation: Array,
        goal: Array,
        budget: Any,
        cold: Any = False,
    ) -> lbfgs.Iterate:
        """L-BFGS steps from b. From a `cold` start, the first faces do not last long."""
        term, lam, columns, steepness, flat = self

        def steps(lanes: lbfgs.Iterate) -> lbfgs.Iterate:
            """A few, with one factorization for the faces as they are."""
            moving = jnp.any(jnp.abs(lanes.descent) > goal, 1)
            use = jnp.where(term.support(lanes.b, lam), 1, 0.7 * (lanes.descent != 0))
            use, l2 = _mean(use.astype(b.dtype), moving), term.levels(_mean(lam, moving))[1]
            added = l2 + (_DOUBT * (1 - use) + flat) * steepness
            face = columns.on(columns.used & (use > 0), Curvature(added))

            def solve(x: Array) -> Array:
                return jnp.where(face.used, face.solve(x), x / (steepness + l2))

            end = lanes.count + jnp.where(cold & (lanes.count == 0), _STEPS // 3, _STEPS)
            guess = lbfgs.Face(columns.used, solve, (0.05, 4))
            return lbfgs.iterate(term, correlate, guess, lanes, lam, goal, jnp.minimum(end, budget))

        first = lbfgs.begin(term, b, correlation, lam)
        return jax.lax.while_loop(lambda lanes: lanes.unfinished(goal, budget), steps, first)

    def descend_by_models(
        self, correlate: lbfgs.Correlate, b: Array, correlation: Array, goal: Array, budget: Array
    ) -> lbfgs.Iterate:
        """Fewer steps, each of which is a whole `descend` on a quadratic model."""

        def minimize(model: lbfgs.Correlate, b: Array, correlation: Array, enough: Array) -> Array:
            return self.descend(model, b, correlation, jnp.maximum(enough, goal / 2), _ROUND).b

        guide = lbfgs.Quadratic(self.columns.used, self.columns.gram, minimize)
        first = lbfgs.begin(self.term, b, correlation, self.lam)
        return lbfgs.iterate(self.term, correlate, guide, first, self.lam, goal, budget)


def _mean(x: Array, lanes: Array) -> Array:
    return jnp.mean(x, 0, where=lanes.reshape(-1, *[1] * (x.ndim - 1)))

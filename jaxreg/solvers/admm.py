"""A quick method for any convex penalty and smooth loss: ADMM, with a lane for each lambda.

A block of neighbouring lambdas shares one factorization of the Hessian plus a weight for each
column. A column that all lanes surely use gets next to none, and one that they surely do not gets
a large one, or is left out. So the steps are Newton's, except in the few columns that are in doubt.

The Hessian is dear to form and cheap to factorize, so it serves several rounds of steps, and
several blocks. A round ends at the certificate's dual point, whose correlations are exact. The
method may give up, so a surer one must follow it.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import either, when
from jaxreg.base.numerics import at, put, ratio
from jaxreg.base.tree import Record, static
from jaxreg.design.guide import Guide
from jaxreg.solvers.certificate import Certificate, judge
from jaxreg.solvers.dual_point import dual_point
from jaxreg.solvers.lanes import Lanes
from jaxreg.solvers.problem import Limits, Point, Problem, Visit
from jaxreg.solvers.splitting import Effort, Splitting

_STEPS, _ROUNDS = 12, 25  # in a round, and in a block before giving up


@dataclass(frozen=True)
class ADMM:
    """The method, for a multiple of `lanes` lambdas.

    Attributes:
        whole: it sees all the columns, so it certifies its answers as it goes.
        shares: those of the columns for which the Hessian is compiled, besides all.
        effort: how far each step solves its model.
        pinned: as for `Guide`.
    """

    lanes: int
    whole: bool
    shares: tuple[float, ...]
    effort: Effort
    pinned: bool

    def __call__(self, problem: Problem, start: Point, lams: Array, limits: Limits) -> Any:
        """The coefficients, their steps, and any certificate."""
        problem = problem if self.whole else _plain(problem)
        end = _Path(problem, lams.reshape(-1, self.lanes, 1), limits, self).follow(start)
        coef, *proof = jax.tree.map(lambda x: x.reshape(len(lams), *x.shape[2:]), end.found)
        return coef, jnp.repeat(end.n_iter, self.lanes), *proof


def _plain(problem: Problem) -> Problem:
    """The problem whose dual points are just residuals, with no projection."""
    return problem.replace(columns=problem.columns.replace(free=None))


class _State(Record):
    """The block under way, and each block's steps and what it `found`: b, and any certificate."""

    block: Array
    lanes: Lanes
    guide: Guide
    found: tuple[Any, ...]
    n_iter: Array


class _Path(Record):
    """The problem at blocks of lambdas (blocks, B, 1)."""

    problem: Problem
    lams: Array
    limits: Limits
    method: ADMM = static()

    def follow(self, start: Point) -> _State:
        """All the blocks, or those before the first that defeats it."""
        problem, both = self.problem, jax.tree.map(lambda *x: jnp.stack(x), *start.history())
        known = dual_point(_plain(problem), both.coef, both.lam[:, None], None).visit
        room = 1 - jnp.sum(start.coef != 0, dtype=known.b.dtype) / problem.design.shape[0]
        stiffness = jnp.maximum(room, 0.1) / 2 * known.steepness[-1, 0]
        lanes = Lanes.after(problem.term, known, both.lam, self.lams[0], stiffness)
        coef = jnp.zeros((len(self.lams), *lanes.far.shape), known.b.dtype)
        unknown = jnp.nan * self.lams[..., 0]
        proof = Certificate(unknown, unknown, unknown > 0, None, unknown)
        found = (coef, proof) if self.method.whole else (coef,)
        b, n_iter = jnp.zeros_like(start.coef), jnp.zeros(len(coef), jnp.int32)
        guide = Guide.blank(problem.hessian(b), b, self.method.shares, self.method.pinned)
        first = _State(jnp.int32(0), lanes, guide, found, n_iter)
        return jax.lax.while_loop(self._going, self._with_hessian, first)

    def _going(self, now: _State) -> Array:
        within = (now.lanes.rounds < _ROUNDS) & (now.n_iter.max() < self.limits.max_iter)
        return (now.block < len(self.lams)) & within

    def _goal(self, points: Visit, lam: Array) -> Array:
        return self.problem.as_steep_as(points.steepness).goal(points.b, lam, self.limits)

    def _with_hessian(self, first: _State) -> _State:
        """As many rounds as one Hessian serves, which ends when it is stale or lacks a column."""
        problem, lanes = self.problem, first.lanes
        b = jnp.where(lanes.used(problem.term), lanes.typical(lanes.guess.b), 0)
        candidates = lanes.candidates(problem.term, problem.design.shape[0])
        guide, steepness = first.guide.of(problem.hessian(b), *candidates), problem.steepness_at(b)
        lifetime = jnp.inf if problem.affine else 12 + guide.size // 25  # steps: twice its cost

        def serves(now: _State) -> Array:
            guess, age = now.lanes.guess, jnp.sum(now.n_iter - first.n_iter)
            lacks = jnp.any(((guess.b != 0) | now.lanes.far) & ~guide.chosen)
            fresh = (age < lifetime) & (now.lanes.typical(guess.steepness)[0] > 0.75 * steepness)
            return self._going(now) & ((age == 0) | (fresh & ~lacks))

        start = first.replace(guide=guide)
        return jax.lax.while_loop(serves, partial(self._round, steepness), start)

    def _round(self, steepness: Array, now: _State) -> _State:
        """One factorization and its steps. A block that is solved gives way to the next."""
        problem, term, lanes, lam = self.problem, self.problem.term, now.lanes, now.lanes.lam
        weight, doubtful = lanes.weights(term)
        scale = jnp.clip(ratio(lanes.guess.steepness, steepness, 1), 0.1, 10)
        guide = now.guide.on(weight / lanes.typical(scale))
        steps = Splitting(problem, lanes, guide, scale, self.method.effort)
        budget = jnp.minimum(_STEPS, self.limits.max_iter - at(now.n_iter, now.block))
        b, slope, count = steps.descend(0.9 * self._goal(lanes.guess, lam), budget)

        b = problem.tidied(b, lam)
        dual = dual_point(problem, b, lam, None)
        known, descent = dual.visit, jnp.abs(term.descent(b, dual.inside, lam))
        slope = jnp.where(guide.chosen, slope, known.correlation)
        far = ~(descent <= self._goal(known, lam))
        guess = known.replace(correlation=slope, eta=None)
        lanes = Lanes(lam, lanes.rounds + 1, known, guess, far, steps.stiffness_among(doubtful))
        stiffness = jnp.maximum(
            lanes.stiffness, lanes.least_stiffness(term, problem.design.shape[0])
        )
        later = Lanes.after(term, known, lam[:, 0], at(self.lams, now.block + 1), stiffness)
        after = now.replace(
            block=now.block + ~far.any(),
            lanes=either(far.any(), lanes.replace(stiffness=stiffness), later),
            guide=guide,
            n_iter=now.n_iter.at[now.block].add(count),
        )

        def record(found: tuple[Any, ...]) -> tuple[Any, ...]:
            own: tuple[Any, ...] = (b,)
            if self.method.whole:
                own += (judge(problem, b, lam[:, 0], dual).replace(correlation=None),)
            return jax.tree.map(lambda old, new: put(old, now.block, new), found, own)

        return after.replace(found=when(~far.any() | ~self._going(after), record, now.found))

"""A quick method for any smooth loss with L1, L2 and bounds, where a product with X is cheap.

It takes one lambda at a time by L-BFGS steps, and forms no matrix, so a support may have any size.
It may give up, so a surer method must follow it.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import ratio
from jaxreg.solvers import lbfgs, newton
from jaxreg.solvers.problem import Limits, Point, Problem

_ROUND, _ROUNDS = 50, 100  # steps before the curvature is measured again, and the most rounds


def matrix_free(problem: Problem, start: Point, lams: Array, limits: Limits) -> tuple[Array, Array]:
    """The coefficients at falling lams (B,), and the steps that each took."""
    term = problem.term
    budget = jnp.minimum(limits.max_iter, min(_ROUND * _ROUNDS, 2 * problem.width + _ROUND))

    def solve(b: Array, lam: Array) -> tuple[Array, Array]:
        def round_(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            b, correlation, count, _ = state
            l2 = term.levels(lam)[1]
            inverse = ratio(1, problem.diagonal(b[0]) + l2)
            face = lbfgs.Face(jnp.array(True), lambda r: r * inverse, (0, jnp.inf))
            goal, steps = problem.goal(b, lam, limits), jnp.minimum(_ROUND, budget - count)
            first = lbfgs.begin(term, b, correlation, lam[None, None])
            found = lbfgs.iterate(term, correlate, face, first, lam[None, None], goal, steps)
            going = (found.count == _ROUND) & jnp.any(found.b != b)
            return found.b, found.pull + l2 * found.b, count + found.count, going

        state = b[None], correlate(b[None]), jnp.int32(0), jnp.array(True)
        b, _, count, _ = jax.lax.while_loop(lambda state: state[3], round_, state)
        return b[0], count

    def correlate(b: Array) -> Array:
        return problem.residual(b)[0]

    return newton.along(solve, term, start, lams)

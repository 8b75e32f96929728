"""Approximate leave-one-out: one Newton step from the fit on all rows towards each refit.

The step keeps the support, and the scales of the columns. Leaving out row i takes away its
residual and its curvature, and also its share of the weight, which the penalty is set against.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import take
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.solvers.nonlinear import Nonlinear


@jit
def left_out(problem: Nonlinear, lams: Array, coef: Array) -> Array:
    """Each row's linear predictors (L, K, n), had it been left out of the fits `coef` (L, P)."""
    count, weight = problem.design.count, problem.misfit.weight
    each_output = jnp.eye(count, dtype=coef.dtype)

    @jax.checkpoint
    def at(row: tuple[Array, Array]) -> Array:
        b, lam = row
        local = problem.hessian(b)
        r = problem.misfit.residual(local.eta)
        pull = problem.design.gather(r)

        def leverages(face: support.Factorized) -> tuple[Array, Array]:
            part, solve = problem.design.take(face.index), face.solve
            solve = solve if face.rows is None else face.solve_exactly
            rows = take(each_output, part.output, 1)[:, None] * part.Z.T
            solved = solve(rows.reshape(-1, len(part.Z))).reshape(rows.shape)
            Q = jnp.sum(rows[:, None] * solved, -1).T
            return Q, part.predict(solve(take(pull, face.index)))

        active, bend = problem.active(b, lam), problem.term.curvature(b, lam)
        Q, relief = support.factorized(local, active, bend, leverages, spacing=2.0)
        curvature = local.bend(each_output[..., None] * jnp.ones_like(weight)).T
        kept = each_output - jnp.sum(Q[..., None] * curvature[:, None], 2)
        push = (weight * relief).T - jnp.sum(Q * r.T[:, None], -1)
        step = (
            push / kept[..., 0] if count == 1 else jnp.linalg.solve(kept, push[..., None])[..., 0]
        )
        return local.eta + step.T

    return jax.lax.map(at, (coef, lams))

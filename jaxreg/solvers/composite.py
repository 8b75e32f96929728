"""Any smooth function plus any penalty that has a proximal map.

There is no dual in general, so the certificate is the fixed-point residual: how far one proximal
gradient step moves the answer, over the step size, relative to the size of a gradient.
"""

from functools import partial
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array
lazy from jax.scipy.sparse.linalg import cg

from jaxreg.base.control import in_lanes
from jaxreg.base.numerics import eps, ratio
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.solvers import implicit
from jaxreg.solvers.fista import descend
from jaxreg.solvers.problem import Limits

_BLOCK = 20


class Composite(Protocol):
    """A pytree that poses a problem in one vector x."""

    @property
    def longest_step(self) -> float:
        """A limit on the step size. A nonconvex penalty's proximal map may need one."""
        ...

    def descent(self, x: Array) -> Array:
        """Minus the gradient of the smooth part."""
        ...

    def prox(self, v: Array, step: Array, lam: Array) -> Array:
        """The penalty's proximal map."""
        ...

    def size(self, x: Array) -> Array:
        """What a gradient at x is small beside: a scalar, or one for each entry."""
        ...


class Answers(Record):
    """`x` is (L, p), and the rest (L,). `step` is the step size that the gap was measured at."""

    x: Array
    gap: Array
    n_iter: Array
    step: Array


class _Conditions(Record):
    """The optimality conditions of a block of answers, as `implicit` needs them."""

    problem: Composite
    lams: Array
    step: Array

    def forward(self, x: Array) -> Array:
        return x + self.step[:, None] * jax.vmap(self.problem.descent)(x)

    def backward(self, v: Array, x: Array) -> Array:
        return jax.vmap(self.problem.prox)(v, self.step, self.lams)

    def advance(self, x: Array) -> Array:
        return self.backward(self.forward(x), x)

    def gap(self, x: Array) -> Array:
        # A step too short to register in x proves nothing, so x's rounding error counts too.
        residual = (jnp.abs(self.advance(x) - x) + eps(x) * jnp.abs(x)) / self.step[:, None]
        size = jax.vmap(self.problem.size)(x).reshape(len(x), -1)
        return ratio(residual, size, residual).max(1)

    def solve(self, x: Array, c: Array) -> Array:
        """`J (J - J M J)^-1 J c` by conjugate gradients, or NaN if they find no solution."""

        def row(lam: Array, step: Array, x: Array, c: Array) -> Array:
            M, J = implicit.jacobians(_Conditions(self.problem, lam[None], step[None]), x[None])
            rhs = J(c[None])
            scale = jnp.abs(rhs).max()
            rhs = ratio(rhs, scale, rhs)

            def operator(u: Array) -> Array:
                return J(u - M(J(u)))

            u, _ = cg(operator, rhs, tol=eps(x) ** 0.8, maxiter=20 * len(x) + 100)
            solved = jnp.abs(operator(u) - rhs).max() <= eps(x) ** 0.35
            return jnp.where(solved, scale * J(u)[0], jnp.nan)

        return jax.vmap(row)(self.lams, self.step, x, c)


@partial(jit, static_argnames="solver")
def solve(solver: str, problem: Composite, start: Array, lams: Array, limits: Limits) -> Answers:
    """The differentiable answers at falling lams. `"auto"` finishes FISTA with Newton steps."""
    found = in_lanes(lambda args: _path(solver, *args), (problem, start, lams, limits))
    conditions = _Conditions(problem, lams, found.step)
    return found.replace(x=implicit.differentiable(conditions, found.x, found.gap <= limits.tol))


def _path(solver: str, problem: Composite, start: Array, lams: Array, limits: Limits) -> Answers:
    def block(last: tuple[Array, Array], lams: Array) -> tuple[tuple[Array, Array], Answers]:
        def conditions(step: Array) -> _Conditions:
            return _Conditions(problem, lams, step[:, 0])

        x, n_iter, step = descend(
            descent=jax.vmap(problem.descent),
            prox=lambda v, step: conditions(step).backward(v, v),
            solved=lambda x, step: ~(conditions(step).gap(x) > limits.tol / 2),
            x=jnp.tile(last[0], (len(lams), 1)),
            max_iter=limits.max_iter,
            accelerate=solver != "ista",
            step=last[1],
            longest=problem.longest_step,
            affine=False,
        )
        x = _finish(conditions(step), x) if solver == "auto" else x
        return (x[-1], step[-1, 0]), Answers(x, conditions(step).gap(x), n_iter, step[:, 0])

    count = -(-len(lams) // _BLOCK)
    blocks = jnp.pad(lams, (0, -len(lams) % count), "edge").reshape(count, -1)
    found = jax.lax.scan(block, (start, _first_step(problem, start)), blocks)[1]
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(lams)], found)


def _first_step(problem: Composite, x: Array) -> Array:
    """One over the curvature along the gradient, so that units do not matter."""
    direction = problem.descent(x)
    direction = ratio(direction, jnp.abs(direction).max(), 1)
    step = 1 / jnp.abs(jax.jvp(problem.descent, (x,), (direction,))[1]).max()
    return jnp.minimum(jnp.where((step > 0) & (step < jnp.inf), step, 1), problem.longest_step)


def _finish(conditions: _Conditions, x: Array) -> Array:
    """Newton's method on the fixed point, for as long as it helps."""

    def newton(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, gap, _ = state
        moved, (M, _) = conditions.advance(x), implicit.jacobians(conditions, x)
        trial = conditions.advance(moved + conditions.solve(x, M(moved - x)))
        new = conditions.gap(trial)
        promising = jnp.any((new < gap / 4) & (new > eps(x) ** 0.8))
        return jnp.where((new < gap)[:, None], trial, x), jnp.fmin(new, gap), promising

    state = x, conditions.gap(x), jnp.array(True)
    return jax.lax.while_loop(lambda state: state[2], newton, state)[0]

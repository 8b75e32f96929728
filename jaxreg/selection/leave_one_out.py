"""Ridge's leave-one-out residuals, from the decomposition of all rows.

With hat matrix H, row i's residual is `((I - H) y)_i / (I - H)_ii`. Both are computed from
`I - H = N + U diag(a / (d^2 + a)) U'`, where N projects on what no column can fit, so a small
penalty cancels nothing. A refit has less total weight and the same lambda: `a = lam (1 - w_i)`.
Where the penalty is fixed beside the summed loss instead, `a = lam`.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import dot, eps, inner, ratio, root
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.forms import Gram, Rows
from jaxreg.solvers import ridge
from jaxreg.solvers.problem import Problem


class Leverage(Record):
    """The part that all targets share: U (n, r), and the diagonal of N (n,)."""

    U: Array
    unfitted: Array


@partial(jit, static_argnames="intercept")
def leverage(rows: Rows, spectrum: ridge.Spectrum, intercept: bool) -> Leverage:
    """Each row's coordinates in the decomposition."""
    n, p = rows.shape
    if n >= p:
        directions = ratio(spectrum.vectors * spectrum.stretch, root(spectrum.values)[:, None])
        U = inner(rows.dense(), directions)
        U = U if spectrum.free is None else spectrum.free.remove(U.T).T
    else:
        U = spectrum.vectors.T * (spectrum.values > 0)
    fitted = jnp.sum(U**2, 1) + intercept * rows.weight
    if spectrum.free is not None:
        fitted += jnp.sum(spectrum.free.basis**2, 1)
    return Leverage(U, 1 - fitted)


@partial(jit, static_argnames=("equal_weights", "summed"))
def residuals(
    lever: Leverage,
    problem: Problem,
    spectrum: ridge.Spectrum,
    lams: Array,
    equal_weights: bool,
    summed: bool,
) -> Array:
    """One target's residuals (n, L). NaN at a row that only an unpenalized column fits."""
    rows, response, U = problem.design, problem.response, lever.U
    assert isinstance(rows, Rows)
    weight, tiny = rows.weight, eps(U) ** 0.55
    kept = jnp.ones_like(weight) if summed else 1 - weight
    y = rows.root_weight * response.y
    y = y if spectrum.free is None else spectrum.free.remove(y)
    left = y - dot(U, spectrum.projection)
    l2 = lams * problem.term.penalty.mix()[1]

    def inverse(a: Array) -> Array:
        return jnp.where(spectrum.values > 0, ratio(1, spectrum.values + a[:, None]), 0)

    def sums_at(level: Array) -> tuple[Array, Array]:
        weighted = U * inverse(level * kept)
        return jnp.sum(weighted * spectrum.projection, 1), jnp.sum(weighted * U, 1)

    if equal_weights or summed:
        shared = inverse(l2 * kept[0])
        top, bottom = inner(U, shared * spectrum.projection), inner(U**2, shared)
    else:
        top, bottom = (sums.T for sums in jax.lax.map(sums_at, l2))

    # Where N is zero, `a` divides out, and lambda = 0 gives the limit.
    exact = (lever.unfitted < tiny) & (jnp.abs(left) <= tiny * root(response.total))
    a = jnp.where(exact[:, None], 1, l2 * kept[:, None])
    top = jnp.where(exact, 0, left)[:, None] + a * top
    bottom = jnp.where(exact, 0, lever.unfitted)[:, None] + a * bottom
    alone = exact & (jnp.sum(U**2, 1) < tiny)
    return jnp.where(alone[:, None], jnp.nan, ratio(top, bottom * rows.root_weight[:, None]))


def formula(intercept: bool, problem: Problem, spectrum: ridge.Spectrum, lams: Array) -> Array:
    """The same residuals from the normal equations, to take derivatives from.

    The decomposition only solves those equations, so it needs no derivative of its own.
    """
    rows, response, term = problem.design, problem.response, problem.term
    assert isinstance(rows, Rows)
    (n, p), Z = rows.shape, rows.unweighted()
    design = Gram(rows.gram()) if n >= p else rows

    @jax.checkpoint
    def at(lam: Array) -> Array:
        each_row = lam * (1 - rows.weight)
        l2, a = term.levels(each_row[:, None])[1], each_row * term.penalty.mix()[1]
        t = jax.lax.custom_linear_solve(
            lambda t: design.curvature(t) + l2 * t,
            Z,
            solve=lambda _, rhs: ridge.solve(rows, spectrum, a, rhs),
            symmetric=True,
        )
        own_share = rows.weight * (jnp.sum(t * Z, 1) + intercept)
        return ratio(response.y - dot(t, response.cross), 1 - own_share)

    return jax.lax.map(at, lams).T

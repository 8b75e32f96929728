"""Where the penalty does not bend, the degrees of freedom are the rank of the support."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import in_rows
from jaxreg.base.programs import jit
from jaxreg.design import support
from jaxreg.model.curvature import Curvature
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Problem


@jit
def less_aliased(problem: Problem, counts: Array) -> Array:
    """The supports' sizes, less the unpenalized columns that depend on others of their kind."""
    assert problem.columns.free is not None
    few = problem.take(problem.columns.free, as_moments=False)
    free, flat = few.columns.factor == 0, Curvature(jnp.zeros_like(few.columns.factor))
    rank = support.hat_trace(few.design, free, flat, spacing=support.SELDOM)
    aliased = free.sum() - jnp.round(rank)
    if problem.columns.lower is None:
        return counts - aliased
    return jnp.where(aliased == 0, counts, jnp.nan)  # they may not all be in a support


@jit
def counted(problem: Problem, lams: Array, coef: Array) -> Array:
    """Along a wide path, more columns come and go than can be independent. So it goes in runs."""
    (n, p), count = problem.design.shape, len(lams)
    runs = in_rows(np.arange(count), count if p < n or problem.design.sparse else min(count, 5))
    found = jax.lax.map(lambda run: _counts(problem, lams[run], coef[run]), runs)
    return found.ravel()[:count]


def _counts(problem: Problem, lams: Array, coef: Array) -> Array:
    """The sizes of the supports, if all the columns that they use are independent, or else NaN."""
    rows: Any = problem.design
    on = problem.term.support(coef, lams[:, None])[:, None]
    count = on.sum((1, 2))
    if isinstance(problem, Nonlinear):
        rows, on = rows.rows, on.reshape(len(lams), rows.count, -1)
        count -= problem.family.relative * on.all(1).sum(1)
    (n, p), flat = rows.shape, Curvature(jnp.zeros_like(rows.unit))
    used = on.any((0, 1))[:p]
    if rows.sparse and p > support.DIRECT:  # columns that enter after these count as independent
        entry = jnp.where(used, jnp.argmax(on.any(1)[:, :p], 0), len(lams))
        first = jax.lax.top_k(-entry.astype(jnp.float32), support.DIRECT)[1]
        rows, used, flat = rows.take(first), used[first], flat.take(first)
    spacing = support.SELDOM if len(lams) >= 5 else 2.5  # beside one fit, too large a size shows
    rank = support.hat_trace(rows, used & (used.sum() < n), flat, spacing=spacing)
    return jnp.where(jnp.round(rank) == used.sum(), count, jnp.nan).astype(coef.dtype)

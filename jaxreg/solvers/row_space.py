"""Ridge with any loss on a wide X, as the same problem in only n columns.

Its optimality conditions make the coefficients a combination of the rows of X. So the principal
directions lose nothing, and in them the penalty is still a sum of squares.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import either, known, when
from jaxreg.base.numerics import dot, eps, ratio, root
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.forms import Rows
from jaxreg.design.training import Training
from jaxreg.model.term import Columns
from jaxreg.solvers import ridge
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.freedom import degrees_of_freedom
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.plan import Plan
from jaxreg.solvers.problem import Limits, Solution
from jaxreg.solvers.solve import solve


class RowSpace(Record):
    """Orthonormal `rows` (n, n), and the coefficients on Z that give each column, `basis` (n, p).

    The penalty sees `scale` (n,) times the coefficients on those columns.
    """

    rows: Rows
    basis: Array
    scale: Array

    @staticmethod
    def of(training: Training) -> RowSpace:
        """That of a training set without unpenalized columns."""
        return _row_space(training.design, ridge.decompose(training, 0.0))

    def solve(self, plan: Plan, problem: Nonlinear, lams: Array, limits: Limits) -> Solution:
        """The answers, certified in all the columns. Where that fails, they may do better there."""
        exact = limits.replace(accuracy=0.0)  # which costs little beside the work on X
        found = solve(plan, _reduced(self, problem), lams, exact)
        found, unsure = _restored(self, problem, lams, limits, found)
        return when(known(unsure), lambda x: _better(x, solve(plan, problem, lams, limits)), found)

    def degrees_of_freedom(self, problem: Nonlinear, lams: Array, found: Solution) -> Array:
        """Those of answers in all the columns."""
        found = found.replace(coef=_projected(self, problem, found.coef))
        return degrees_of_freedom(_reduced(self, problem), lams, found)


@jit
def _better(first: Solution, second: Solution) -> Solution:
    """At each lambda, the answer with the smaller gap."""
    return jax.vmap(either)((first.gap < second.gap) | jnp.isnan(second.gap), first, second)


@jit
def _row_space(rows: Rows, spectrum: ridge.Spectrum) -> RowSpace:
    scale = ratio(1, root(spectrum.values), 1)
    basis = scale[:, None] * ridge.directions(rows, spectrum) * spectrum.stretch
    return RowSpace(Rows.plain(rows.predict(basis).T).replace(weight=rows.weight), basis, scale)


@jit
def _reduced(space: RowSpace, problem: Nonlinear) -> Nonlinear:
    design = problem.design.replace(rows=space.rows)
    columns = Columns(jnp.ones_like(space.scale), space.scale, None, None, None)
    level = problem.design.split(problem.rest)[1] / design.gain
    reduced = problem.replace(
        design=design,
        columns=columns.spread(design.count, design.intercept).stretched(1 / design.gain),
        rest=design.join(jnp.zeros((design.count, len(space.scale)), level.dtype), level),
    )
    cross = reduced.residual(reduced.rest)[0]
    return reduced.replace(response=problem.response.replace(cross=cross))


@jit
def _projected(space: RowSpace, problem: Nonlinear, b: Array) -> Array:
    design = problem.design
    coef, level = design.split(b)
    fitted = space.rows.weight * design.rows.predict(coef)
    return design.join(space.rows.gather(fitted), level) / design.gain


@jit
def _restored(
    space: RowSpace, problem: Nonlinear, lams: Array, limits: Limits, found: Solution
) -> tuple[Solution, Array]:
    design = problem.design
    coef, level = design.replace(rows=space.rows).split(found.coef)
    b = design.join(dot(coef, space.basis), level) / design.gain
    proof = certify(problem, b, lams)
    allowed = jnp.maximum(limits.accuracy, eps(b) ** 0.6)
    sure = (proof.gap <= limits.tol) & (proof.violation <= allowed)
    return found.replace(coef=b, rss=proof.rss, gap=proof.gap), ~sure.all()

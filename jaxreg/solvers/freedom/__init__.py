"""Degrees of freedom: the trace of the hat matrix on each answer's support.

A factorization for each answer can cost far more than the answers did. So a quicker way goes first
where there is one, and leaves NaN wherever it cannot be sure.
"""

from functools import partial

from jax import Array

from jaxreg.base.control import known, when
from jaxreg.model.penalties import Lasso
from jaxreg.solvers.freedom import counts, shared, trace
from jaxreg.solvers.nonlinear import Nonlinear
from jaxreg.solvers.problem import Problem, Solution


def degrees_of_freedom(problem: Problem, lams: Array, found: Solution) -> Array:
    """Those that the solver knew, and the rest."""
    df, gap = known(_quickly(problem, lams, found)), known(found.gap)
    missing = ((df != df) & (gap == gap)).any()
    return when(missing, partial(trace.completed, problem, lams, found.coef), df)


def _quickly(problem: Problem, lams: Array, found: Solution) -> Array:
    dense, lasso = not problem.design.sparse, isinstance(problem.penalty, Lasso)
    if lasso and not (problem.affine and dense):
        return counts.counted(problem, lams, found.coef)
    if isinstance(problem, Nonlinear):
        squares = problem.family.name == "gaussian" and dense
        return shared.traces(problem, lams, found.coef) if squares else found.df
    if problem.columns.free is not None and (lasso or not problem.penalty.convex):
        return counts.less_aliased(problem, found.df)
    return found.df

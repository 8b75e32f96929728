"""Duality gaps, relative to the null model's objective."""

import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import when
from jaxreg.base.numerics import apart, ratio, root
from jaxreg.model.penalties import Lasso, Ridge
from jaxreg.model.term import CurvedTerm, Term
from jaxreg.solvers.dual_point import DualPoint
from jaxreg.solvers.problem import Problem


def elastic_gap(problem: Problem, b: Array, lams: Array, dual: DualPoint, most: Array) -> Array:
    """The relative gap between b and a multiple of the dual point, which is at most `most`.

    The gap is summed as a Fenchel-Young term for the loss, and one for each column. None is
    negative, so nothing cancels. A column without any penalty has no usable dual: its correlation,
    over the length of y, is added instead.
    """
    term, lam, correlation, joined = problem.term, lams[:, None], dual.visit.correlation, 0 * lams
    (l1, l2), (lower, upper), curved = term.levels(lam), term.bounds, _curved(term, lam)
    if curved is not False:  # an L2 weight that is lost in rounding joins the loss
        flat, l2 = jnp.where(curved, 0, l2), jnp.where(curved, l2, 0)
        correlation, joined = correlation - flat * b, apart(flat * b**2).sum(-1)
    null, bounded = problem.response.total, term.columns.lower is not None
    entry = jnp.abs(correlation) - problem.noise(b)[:, None]
    entry *= apart(ratio(1, term.levels(1.0)[0]))
    if bounded:  # bounds can hold b away from zero where y is constant
        null = jnp.where(null > 0, null, dual.deviance + 2 * term.value(b, lam).sum(-1))
        entry = jnp.where(jnp.where(correlation > 0, b < upper, b > lower), entry, 0)

    def feasible(entry: Array) -> Array:
        """The largest multiple, up to 1, at which no column pulls harder than its L1 weight."""
        first = apart(entry).max(-1)
        return jnp.where((first > lams) & (lams > 0), lams / first, 1)

    def gap_at(shrink: Array) -> Array:
        shrink = jnp.minimum(shrink, most)

        def without_dual(_: Array) -> Array:
            left_over = _usable(term, b, lam, shrink[:, None] * correlation)[1]
            return apart(jnp.where(_penalized(term, lam), 0, left_over)).max(-1)

        usable, left_over = _usable(term, b, lam, shrink[:, None] * correlation)
        young = l1 * jnp.abs(b) - b * usable
        if bounded or curved is not False:  # otherwise the dual point's own primal is 0
            beyond = usable - jnp.clip(usable, -l1, l1)
            corner = jnp.where(beyond > 0, upper, jnp.where(beyond < 0, lower, 0))
            best = term.clip(jnp.where(curved, beyond / l2, corner))
            young = l1 * (jnp.abs(b) - jnp.abs(best)) + (b - best) * (l2 * (b + best) / 2 - usable)
        young = jnp.where(_penalized(term, lam), young + left_over * jnp.abs(b), young)
        stationarity = when(~_penalized(term, lams.min()).all(), without_dual, 0 * lams)
        absolute = dual.young(shrink) + (1 - shrink) ** 2 * joined + 2 * apart(young).sum(-1)
        return ratio(absolute, null, absolute) + ratio(stationarity, root(null), stationarity)

    if isinstance(term.penalty, Ridge):
        return jnp.maximum(gap_at(jnp.ones_like(lams)), 0)
    gap = gap_at(feasible(entry))
    if curved is not False:  # an L2 term makes any residual feasible as it is
        gap = jnp.minimum(gap, gap_at(feasible(jnp.where(curved, 0, entry))))
    return jnp.maximum(gap, 0)


def _curved(term: Term, lam: Array) -> Array | bool:
    return not isinstance(term.penalty, Lasso) and term.levels(lam)[1] > 1e-12


def _penalized(term: Term, lam: Array) -> Array:
    return (term.levels(lam)[0] > 0) | _curved(term, lam)


def _usable(term: Term, b: Array, lam: Array, u: Array) -> tuple[Array, Array]:
    """The nearest correlations to u at which the penalty's conjugate is finite, and how far."""
    l1, (lower, upper) = term.levels(lam)[0], term.bounds
    curved, penalized = _curved(term, lam), _penalized(term, lam)
    usable = jnp.clip(
        u,
        jnp.where(curved | (b <= lower) | (penalized & (lower > -jnp.inf)), -jnp.inf, -l1),
        jnp.where(curved | (b >= upper) | (penalized & (upper < jnp.inf)), jnp.inf, l1),
    )
    return usable, jnp.abs(u - usable)


def curved_gap(problem: Problem, b: Array, lam: Array, dual: DualPoint, move: Array) -> Array:
    """As `elastic_gap`, for a convex `Curved` penalty. A column without a dual adds its `move`."""
    term, null, noise = problem.term, problem.response.total, problem.noise(b)[:, None]
    assert isinstance(term, CurvedTerm)
    scale, level, correlation = term.columns.scale, lam * term.columns.factor, dual.everywhere
    sure = correlation - jnp.clip(correlation, -noise, noise)
    shrink, penalized = jnp.ones_like(dual.deviance), level > 0
    if term.penalty.sparse:
        entry = term.entry(jnp.zeros_like(b), sure).max(1)
        shrink = jnp.where((entry <= lam[:, 0]) | (lam[:, 0] == 0), 1, lam[:, 0] / entry)
        shrink = jnp.where(term.penalty.strong, 1, shrink)
    else:  # The conjugate can be very steep, so stay short of it. Rounding may hide the penalty.
        largest = jnp.maximum(jnp.abs(b).max(1, keepdims=True), root(null))
        steepest = term.slope(largest * jnp.ones_like(b), lam)
        penalized = steepest > 1000 * noise
        unbounded = jnp.isinf(jnp.where(sure > 0, term.bounds[1], term.bounds[0]))
        room = ratio(steepest, jnp.abs(sure), 1)
        shrink = jnp.where(penalized & unbounded, room, 1).min(1, initial=1)
    pull = shrink[:, None] * sure
    if term.penalty.sparse:  # a bound of 0 takes up any pull against it
        pull = jnp.where(jnp.where(pull > 0, *term.bounds[::-1]) == 0, 0, pull)
    best = term.clip(term.penalty.conjugate(pull / scale, level) / scale)
    young = term.value(b, lam) - term.value(best, lam) - shrink[:, None] * correlation * (b - best)
    absolute = dual.young(shrink) + 2 * jnp.where(penalized, young, 0).sum(1)
    stationarity = jnp.where(penalized, 0, move).max(1)
    null = jnp.where(null > 0, null, dual.deviance + 2 * term.value(b, lam).sum(1))
    gap = ratio(absolute, null, absolute) + ratio(stationarity, root(null), stationarity)
    return jnp.maximum(gap, 0)

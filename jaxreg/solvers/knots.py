"""Every knot of the homotopy. Their number is not known in advance, so this runs eagerly."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.numerics import eps, ratio, root
from jaxreg.base.programs import jit
from jaxreg.design.forms import Design
from jaxreg.solvers import homotopy
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.homotopy import Batch, Swept
from jaxreg.solvers.problem import Limits, Problem, Solution
from jaxreg.solvers.solve import origin, polish

_BLOCK = 64  # knots are certified this many at a time, so that their number compiles nothing


def knots(
    problem: Problem, limits: Limits, drops: bool, max_steps: int
) -> tuple[np.ndarray, Solution, np.ndarray]:
    """The knots (K,), the answers there, and the support (K - 1, p) between each and the next.

    Without `drops`, a coefficient that reaches zero stays active: that is least angle regression.
    """
    found = list(_walk(problem, drops, max_steps))
    lams, coef = (np.concatenate(x) for x in zip(*found, strict=True))
    lams, coef, active = _distinct(problem, lams, coef)
    lams, coef, active = lams[: max_steps + 1], coef[: max_steps + 1], active[:max_steps]

    blocks = []
    for first in range(0, len(lams), _BLOCK):
        rows = np.minimum(np.arange(first, first + _BLOCK), len(lams) - 1)
        block = _certified(problem, lams[rows], coef[rows], drops)
        if drops and (unsure := ~(np.asarray(block.gap) <= limits.tol)).any():
            block = polish(problem, lams[rows], limits, unsure, block)
        blocks.append(block)
    solution = jax.tree.map(lambda *x: np.concatenate(x)[: len(lams)], *blocks)
    df = np.append(np.count_nonzero(coef[0]), active.sum(1)).astype(lams.dtype)
    return lams, solution.replace(df=df, n_iter=np.arange(len(lams), dtype=np.int32)), active


def _walk(problem: Problem, drops: bool, max_steps: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The lambdas and coefficients of every sweep, a batch at a time."""
    (n, p), seen = problem.design.shape, 0
    # Where Z'Z would be too large, sweeps are never applied to it, and the one batch grows.
    flushes = p <= max(2 * n, 1024)
    design = _unswept(problem.design) if flushes else problem.design
    room = homotopy.delay(p) if flushes else 64 * -(-min(n, max_steps + 1) // 64)
    batch, floor = _first(problem, room)
    yield np.asarray(batch.lams)[:1], np.asarray(batch.coefs)[:1]
    steps = sweeps = 0
    while steps <= max_steps and sweeps < 100 * p + 100:
        batch = _advance(problem, design, batch, floor, drops)
        count, lams = int(batch.count), np.asarray(batch.lams)
        yield lams[seen + 1 : count + 1], np.asarray(batch.coefs)[seen + 1 : count + 1]
        if not lams[count] > float(floor):
            yield np.zeros(1, lams.dtype), np.asarray(_at_zero(problem, batch))
            return
        steps += int(np.sum(lams[seen + 1 : count + 1] < (1 - 1e-9) * lams[seen:count]))
        sweeps += count - seen
        if flushes:
            design, batch = _flush(design, batch)
        else:
            batch, seen = _widen(batch), count


def _distinct(
    problem: Problem, lams: np.ndarray, coef: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge the sweeps that share a lambda, and leave out those that change no support."""
    tiny = np.finfo(lams.dtype).eps
    apart = lams[:-1] - lams[1:] > tiny**0.7 * lams[:-1] + 16 * tiny * lams[0]
    starts, last = np.flatnonzero(np.append(True, apart)), lams[-1]
    zero = np.logical_or.reduceat(coef == 0, starts)
    lams, coef = lams[starts], np.where(zero, 0, coef[starts])
    lams[-1] = last
    coef[np.abs(coef) <= 4 * tiny * np.abs(coef).sum(1, keepdims=True)] = 0
    middle, (lower, upper) = (coef[:-1] + coef[1:]) / 2, map(np.asarray, problem.term.bounds)
    active = ((coef[:-1] != 0) | (coef[1:] != 0)) & (middle > lower) & (middle < upper)
    kept = np.ones(len(lams), bool)
    kept[1:-1] = np.any((active[:-1] != active[1:]) | (active[1:] & (coef[1:-1] == 0)), 1)
    return lams[kept], coef[kept], active[kept[:-1]]


@jit
def _unswept(design: Design) -> Swept:
    return Swept.of(design.gram())


@partial(jit, static_argnames="room")
def _first(problem: Problem, room: int) -> tuple[Batch, Array]:
    """The first batch, and the lambda under which a knot would come from rounding error."""
    knot = homotopy.first_knot(problem, origin(problem))
    steepest = problem.term.levels(1.0)[0].max()
    floor = eps(steepest) ** 0.7 * ratio(root(problem.response.total), steepest)
    return homotopy.empty_batch(knot, room), jnp.minimum(floor, knot.lam)


@jit
def _at_zero(problem: Problem, batch: Batch) -> Array:
    knot = batch.knot
    return problem.term.clip(knot.replace(z=knot.z + knot.lam * knot.rate).coef)[None]


@partial(jit, static_argnames="drops")
def _advance(
    problem: Problem, design: Design | Swept, batch: Batch, floor: Array, drops: bool
) -> Batch:
    return homotopy.fill(design, batch, problem.term, len(batch.U), floor, drops)


@jit
def _flush(design: Swept, batch: Batch) -> tuple[Swept, Batch]:
    return homotopy.flush(design, batch), homotopy.empty_batch(batch.knot, len(batch.U))


@jit
def _widen(batch: Batch) -> Batch:
    more = homotopy.empty_batch(batch.knot, len(batch.U))
    fields = ("U", "inverse", "lams", "coefs")
    return batch.replace(
        **{x: jnp.append(getattr(batch, x), getattr(more, x)[-len(more.U) :], 0) for x in fields}
    )


@partial(jit, static_argnames="drops")
def _certified(problem: Problem, lams: Array, b: Array, drops: bool) -> Solution:
    """Least angle regression minimises nothing. Its proof is that the active correlations tie."""
    certificate = certify(problem, b, lams)
    gap = certificate.gap
    if not drops:
        excess = jnp.abs(certificate.correlation) - problem.term.levels(lams[:, None])[0]
        worst = jnp.where(b == 0, jnp.maximum(excess, 0), jnp.abs(excess)).max(1)
        gap = ratio(worst, root(problem.response.total), worst)
    return Solution(b, certificate.rss, gap, jnp.zeros(len(lams), jnp.int32), lams)

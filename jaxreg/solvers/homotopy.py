"""The exact lasso path, followed from knot to knot with the sweep operator.

Between knots, an active column's coefficient and an inactive column's correlation are both
linear in lambda. Call either one z. A knot comes where some z meets a wall: a coefficient reaches
zero or a bound, or a correlation reaches the penalty's slope. That column then changes sides, by
one rank-one sweep of the Gram matrix. Sweeps are saved up and applied as one matrix product.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import largest_of_lanes, when
from jaxreg.base.devices import for_cpu
from jaxreg.base.numerics import apart, at, combined, eps, put, ratio, take
from jaxreg.base.tree import Record
from jaxreg.design.forms import Design
from jaxreg.model.term import Term
from jaxreg.solvers.problem import Limits, Point, Problem


class Knot(Record):
    """The path at one lambda. All fields but `lam` have an entry for each column.

    Attributes:
        z, rate: the moving quantity, and how fast it grows as lambda falls.
        held: the other one. It is an inactive column's coefficient, or an active column's
            correlation divided by lambda.
        side: 1 if active, 0 if not, and -1 if barred for depending on the active columns.
    """

    lam: Array
    z: Array
    rate: Array
    held: Array
    side: Array

    @property
    def coef(self) -> Array:
        """The coefficients."""
        return jnp.where(self.side > 0, self.z, self.held)


class Batch(Record):
    """Sweeps not yet applied: the swept matrix is `fresh * matrix * fresh - U' diag(inverse) U`.

    A swept row and column are replaced, not updated by a cancelling sum: `fresh` masks the old
    ones. `lams` and `coefs` record the path before the first sweep and after each.
    """

    count: Array
    knot: Knot
    U: Array
    inverse: Array
    fresh: Array
    lams: Array
    coefs: Array


class Swept(Record):
    """A symmetric matrix, as strips of rows that end at the diagonal. Updates skip the rest."""

    strips: list[Array]

    @staticmethod
    def of(matrix: Array) -> Swept:
        """One strip is quicker for a small matrix, and where branching is dear."""
        size, most = len(matrix), 6 if for_cpu() else 1
        height = -(-size // min(max(size // 240, 1), most))
        return Swept([matrix[i : i + height, : i + height] for i in range(0, size, height)])

    def column(self, j: Array) -> Array:
        """Column j: a row of one strip, and a column of each below it."""
        height = len(self.strips[0])

        def within(i: int) -> Array:
            below = [at(strip, j, 1) for strip in self.strips[i + 1 :]]
            return jnp.concatenate([at(self.strips[i], j - i * height), *below])

        return jax.lax.switch(j // height, [partial(within, i) for i in range(len(self.strips))])


_State = tuple[Swept, Knot, Array, Array]


def homotopy(problem: Problem, start: Point, lams: Array, limits: Limits) -> tuple[Array, Array]:
    """The lasso's coefficients at falling lams (B,), and the knots passed on the way to each."""
    term, width = problem.term, problem.width
    budget = jnp.minimum(limits.max_iter * jnp.float32(len(lams)), 100 * width + 100)

    def run_batch(state: _State) -> _State:
        swept, knot, coefs, passed = state
        allowed = jnp.minimum(delay(width), budget - passed[-1]).astype(jnp.int32)
        batch = fill(swept, empty_batch(knot, delay(width)), term, allowed, lams[-1])
        above = jnp.sum(batch.lams > lams[:, None], 1, dtype=jnp.int32)
        coefs = jnp.where((above > 0)[:, None], _interpolate(batch, above, lams), coefs)
        onward = largest_of_lanes(batch.knot.lam > lams[-1])
        swept = when(onward, partial(flush, batch=batch), swept)
        return swept, batch.knot, coefs, passed + jnp.minimum(above, allowed)

    def unfinished(state: _State) -> Array:
        _, knot, coefs, passed = state
        crowded = (lams >= knot.lam) & limits.crowded(coefs)
        return largest_of_lanes((knot.lam > lams[-1]) & (passed[-1] < budget) & ~crowded.any())

    coefs, passed = jnp.tile(start.coef, (len(lams), 1)), jnp.zeros(len(lams), jnp.int32)
    state = Swept.of(problem.design.gram()), first_knot(problem, start), coefs, passed
    *_, coefs, passed = jax.lax.while_loop(unfinished, run_batch, state)
    return coefs, jnp.diff(passed, prepend=0)


def delay(width: int) -> int:
    """How many sweeps to save up."""
    return 12 if width <= 128 else 32 if width <= 768 else 48


def first_knot(problem: Problem, start: Point) -> Knot:
    """Every column starts inactive. Those in the support lie on a wall, so they enter at once."""
    left, right = problem.term.slopes(start.coef, problem.term.levels(start.lam)[0])
    z = jnp.clip(problem.residual(start.coef)[0], left, right)
    return Knot(start.lam, z, jnp.zeros_like(z), start.coef, jnp.zeros_like(z))


def empty_batch(knot: Knot, room: int) -> Batch:
    """A batch that starts at this knot."""
    width, dtype = len(knot.z), knot.z.dtype
    return Batch(
        count=jnp.int32(0),
        knot=knot,
        U=jnp.zeros((room, width), dtype),
        inverse=jnp.zeros(room, dtype),
        fresh=jnp.ones(width, dtype),
        lams=jnp.full(room + 1, -1, dtype).at[0].set(knot.lam),
        coefs=jnp.broadcast_to(knot.coef, (room + 1, width)),
    )


def fill(
    swept: Design | Swept, batch: Batch, term: Term, allowed: Any, last: Any, drops: bool = True
) -> Batch:
    """Go on to the lambda `last`, or until the batch holds the sweeps allowed."""
    slope = term.levels(1.0)[0]

    def goal(batch: Batch) -> Array:
        return jnp.where(batch.count < allowed, last, batch.knot.lam)

    # Under vmap, a lane at its goal marks time. That is quicker than masking its whole state.
    return jax.lax.while_loop(
        lambda batch: largest_of_lanes(batch.knot.lam > goal(batch)),
        lambda batch: _next_knot(swept, batch, term, slope, goal(batch), drops),
        batch,
    )


def flush(swept: Swept, batch: Batch) -> Swept:
    """Apply the batch's sweeps."""
    U, fresh = batch.U, batch.fresh

    def updated(strip: Array) -> Array:
        end = strip.shape[1]
        rows = slice(end - len(strip), end)
        change = combined(U[:, rows].T * batch.inverse, U[:, :end])
        return fresh[rows, None] * strip * fresh[:end] - change

    return Swept(list(map(updated, swept.strips)))


def _next_knot(
    design: Design | Swept, batch: Batch, term: Term, slope: Array, last: Array, drops: bool
) -> Batch:
    """Move to the next knot, or to the last lambda, and sweep the column that changes sides."""
    knot, k = batch.knot, batch.count
    active, tiny = knot.side > 0, eps(slope) ** 0.7

    # How far lambda can fall before each z meets its wall. An inactive column's walls close in
    # on zero, so the one to meet is on the side where its correlation would end.
    left, right = term.slopes(knot.held, slope)
    _, start, end = term.piece(knot.held, knot.held, slope)
    up = jnp.where(active, knot.rate, knot.z + knot.lam * knot.rate) > 0
    wall = jnp.where(active, jnp.where(up, end, start), jnp.where(up, right, left))
    speed = jnp.where(active, knot.rate, knot.rate + wall)
    distance = jnp.where(active, wall, knot.lam * wall) - knot.z
    closing = jnp.where(up, speed, -speed) > jnp.where(active, 0, tiny * slope)
    closing &= jnp.isfinite(wall) & ((knot.side >= 0) if drops else (knot.side == 0))
    falls = jnp.where(closing, jnp.maximum(distance / speed, 0), jnp.inf)

    j = jax.lax.argmin(falls, 0, jnp.int32)
    room = knot.lam - last
    arrived = ~(at(falls, j) < room * (1 - tiny))
    fall = jnp.where(arrived, room, at(falls, j))
    lam = jnp.where(arrived, last, knot.lam - fall)

    column = design.column(j) * batch.fresh * at(batch.fresh, j)
    column = apart(column - combined(at(batch.U, j, 1) * batch.inverse, batch.U))
    pivot, leaving = at(column, j), at(active, j)
    sweeps = ~arrived & (leaving | (pivot > 100 * eps(slope)))
    inverse = jnp.where(sweeps, 1 / pivot, 0)
    push = jnp.where(sweeps, at(speed, j) * inverse, 0)

    chosen = jnp.arange(len(slope), dtype=jnp.int32) == j
    swept = chosen & sweeps
    z = knot.z + fall * knot.rate
    knot = Knot(
        lam=lam,
        z=jnp.where(swept, jnp.where(active, lam * knot.held, knot.held), z),
        rate=jnp.where(
            swept, jnp.where(active, -knot.held - push, push), knot.rate - push * column
        ),
        held=jnp.where(swept, wall, knot.held),
        side=jnp.where(
            chosen & ~arrived,
            jnp.where(sweeps, 1 - knot.side, -1),
            jnp.where(leaving, jnp.maximum(knot.side, 0), knot.side),
        ),
    )
    U = put(batch.U, j, jnp.where(sweeps, 0, at(batch.U, j, 1)), 1)
    return Batch(
        count=k + 1,
        knot=knot,
        U=put(U, k, jnp.where(chosen, jnp.where(active, 1, -1), column)),
        inverse=put(batch.inverse, k, inverse),
        fresh=jnp.where(swept, 0, batch.fresh),
        lams=put(batch.lams, k + 1, lam),
        coefs=put(batch.coefs, k + 1, knot.coef),
    )


def _interpolate(batch: Batch, above: Array, lams: Array) -> Array:
    """The coefficients at lams, each of which has `above` of the batch's knots before it."""
    before, after = jnp.maximum(above - 1, 0), jnp.minimum(above, batch.count)
    high, low = take(batch.lams, before), take(batch.lams, after)
    share = ratio(lams - low, high - low)[:, None]
    ahead = take(batch.coefs, after)
    return ahead + share * (take(batch.coefs, before) - ahead)

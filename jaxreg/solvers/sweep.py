"""The one loop driver: it takes a method down the lambdas, a block at a time, and certifies.

On wide data the method sees only a working set of columns. The certificate looks at them all, so
it also tells which columns the set was missing. The driver keeps the answers up to the first
failure, and resumes from there with a better set.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import either, is_tracer, known, largest_of_lanes, namespace
from jaxreg.base.numerics import apart, at, eps, ratio, take
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record, static
from jaxreg.design.forms import Gram, Rows
from jaxreg.solvers.certificate import Certificate, certify
from jaxreg.solvers.problem import Limits, Method, Point, Problem, Solution

_PATIENCE = 4  # rounds without progress before a stage gives up
_SLICE_WORK = 2**26  # in entries of X read, before an eager sweep reports to Python


class Stage(Record):
    """One way to make progress.

    Attributes:
        method: solves a block of lambdas from a starting point.
        width: the columns in its working set.
        block: the lambdas in a block.
        stride: the least ratio of a lambda to the one before. Longer jumps get stops in between,
            which move closer together while the working set keeps falling short.
        exact: ask for optimality to rounding error, since a small gap does not bound coefficients.
        last_resort: no other method follows, so keep its answers whatever their gap.
        independent: only unpenalized columns can be dependent in its supports.
        on_moments: least squares on rows goes by the working set's Gram matrix.
        leaps: it makes no stops on the way, so it is only tried where the support looks small.
        hands_over: a failed answer is a better start than the last good one.
        opening: an exact method with `independent` supports, which takes the first round and
            makes no stops. The two then share one compiled certificate.
        fill: the share of the working set that the support may take before the stage gives way.
    """

    method: Method = static()
    width: int = static()
    block: int = static()
    stride: float = static(default=0.0)
    exact: bool = static(default=False)
    last_resort: bool = static(default=False)
    independent: bool = static(default=False)
    on_moments: bool = static(default=False)
    leaps: bool = static(default=False)
    hands_over: bool = static(default=False)
    opening: Method | None = static(default=None)
    fill: float = static(default=0.8)


class Position(Record):
    """The first `done` rows of `solution` are final, and the next block starts from `point`.

    `priority` (p,) ranks the columns by how soon they are expected to move.
    """

    solution: Solution
    done: Array
    point: Point
    priority: Array


class _State(NamedTuple):
    """A sweep between rounds. Below the lambda `floor`, it makes no stops on the way."""

    now: Position
    setbacks: Any
    stride: Array
    floor: Array


def sweep(
    stage: Stage, problem: Problem, lams: Array, limits: Limits, start: Position | Point
) -> Position:
    """Go on down the falling lams until all are solved, or this stage can do no more.

    Eagerly, a large problem goes in slices, so that it can show its progress and be interrupted.
    """
    n, p = problem.design.shape
    work = max(n * p, min(n, p) ** 3 // 16)
    if problem.design.sparse:
        work = sum(leaf.size for leaf in jax.tree.leaves(problem.design))
    rounds = max(1, _SLICE_WORK // work)
    traced = any(map(is_tracer, jax.tree.leaves((problem, lams, limits, start))))

    def begun() -> Position:
        return start if isinstance(start, Position) else _begin(problem, start, len(lams))

    if not traced and not _worth_trying(stage, problem, lams, start):
        return begun()  # and the method is not compiled
    if rounds > 200 or traced:
        return _slice(stage, problem, lams, limits, start, None)[0].now
    state, going = _enter(stage, begun()), True
    while going:
        state, going = _slice_in_place(stage, problem, lams, limits, state, rounds)
        progress.reach(int(state.now.done) / len(lams))
    return state.now


def _rounds(
    stage: Stage,
    problem: Problem,
    lams: Array,
    limits: Limits,
    start: _State | Position | Point,
    rounds: int | None,
) -> tuple[_State, Array]:
    """The state after at most so many rounds, and whether the sweep would go on."""
    start = _begin(problem, start, len(lams)) if isinstance(start, Point) else start
    start = _enter(stage, start) if isinstance(start, Position) else start

    def round_(state: _State, count: Any) -> _State:
        now, setbacks, stride, floor = state
        opens = (count == 0) if stage.opening else np.False_
        rows, block = _next_block(stage, lams, now, stride * ~opens, floor)
        here = now.replace(point=now.point.replace(earlier=_earlier(now, lams)))
        index, found, certificate, good = _attempt(stage, problem, block, limits, here, opens)
        good &= going(state)  # under vmap, a lane that has ended marks time
        kept = jax.lax.argmin(jnp.append(good, False), 0, jnp.int32)
        last, first_failure = jnp.maximum(kept - 1, 0), jnp.minimum(kept, len(block) - 1)

        rows = jnp.where(jnp.arange(len(block)) < kept, rows, len(lams))
        place = jnp.where(block > take(lams, rows), len(lams), rows)
        solution = _store(now.solution, place, index, found)
        n_iter = now.solution.n_iter.at[rows].add(found.n_iter, mode="drop")
        stored = place < len(lams)
        crowded = jnp.any(stored & limits.crowded(found.coef))
        done = jnp.where(crowded, len(lams), now.done + stored.sum(dtype=jnp.int32))

        last = first_failure if stage.hands_over else last
        coef = at(found.coef, last)
        coef = coef if index is None else jnp.zeros_like(now.point.coef).at[index].set(coef)
        point = Point(coef, jnp.minimum(at(block, last), now.point.lam))
        point = either((kept > 0) | stage.hands_over, point, now.point)
        hopeless = (kept < len(block)) & ~at(certificate.missed, first_failure) & ~opens
        priority = now.priority
        if index is not None:
            correlation = certificate.correlation
            priority = _priority(problem, correlation, index, found.coef, block, first_failure)
            priority = jnp.where(hopeless, now.priority, priority)
            if stage.block > 1:
                priority = jnp.where(kept > 0, priority, jnp.maximum(priority, now.priority))
            else:  # with no stops on the way, the columns of the failed answer are the progress
                priority = priority.at[index].add(jnp.where(found.coef[0] != 0, jnp.inf, 0))
        advanced = stored.any() | (point.lam < 0.999 * now.point.lam)  # stops can close up for ever
        setbacks = jnp.where(hopeless, _PATIENCE, jnp.where(advanced, 0, setbacks + 1))
        stride = jnp.where(2 * kept > len(block), jnp.maximum(stride**2, stage.stride), stride)
        stride = jnp.where(kept > 0, stride, stride**0.25)
        now = Position(solution.replace(n_iter=n_iter), done, point, priority)
        return _State(now, setbacks, stride, floor)

    def going(state: _State) -> Array:
        now, setbacks, *_ = state
        return (now.done < len(lams)) & (setbacks < _PATIENCE) & _fits(stage, problem, now.point)

    end, _ = jax.lax.while_loop(
        lambda x: largest_of_lanes(going(x[0])) & (rounds is None or x[1] < rounds),
        lambda x: (round_(*x), x[1] + 1),
        (start, 0),
    )
    return end, going(end)


_slice = jit(_rounds)
_slice_in_place = jit(_rounds, donate_argnames="start")  # a wide path is dear to copy


def _enter(stage: Stage, now: Position) -> _State:
    floor = 1e-5 * known(now.point.lam)
    return _State(now, np.int32(0), namespace(floor).full_like(floor, stage.stride), floor)


@partial(jit, static_argnames="count")
def _begin(problem: Problem, point: Point, count: int) -> Position:
    unknown = jnp.full(count, jnp.nan, point.coef.dtype)
    coef = jnp.zeros((count, problem.width), unknown.dtype)
    solution = Solution(coef, unknown, unknown, jnp.zeros(count, jnp.int32), unknown)
    priority = problem.term.entry(point.coef, problem.response.cross)
    return Position(solution, jnp.int32(0), point, ratio(priority, priority.max()))


def _next_block(
    stage: Stage, lams: Array, now: Position, stride: Array, floor: Array
) -> tuple[Array, Array]:
    """The next lambdas to solve, and the row of `lams` that each one is or leads up to."""
    if not stage.stride:
        rows = now.done + jnp.arange(stage.block, dtype=jnp.int32)
        return rows, take(lams, rows)

    def stop(
        state: tuple[Array, Array], _: None
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        row, previous = state
        target = take(lams, row)
        lam = jnp.where(previous > floor, jnp.maximum(target, stride * previous), target)
        return (row + ~(lam > target), jnp.minimum(lam, previous)), (row, lam)

    return jax.lax.scan(stop, (now.done, now.point.lam), length=stage.block)[1]


def _earlier(now: Position, lams: Array) -> Point:
    """The answer before the last, or the present point if there is none."""
    answer = Point(take(now.solution.coef, now.done - 2), take(lams, now.done - 2))
    return either(now.done > 1, answer, now.point)


def _attempt(
    stage: Stage, problem: Problem, lams: Array, limits: Limits, now: Position, opens: Any
) -> tuple[Array | None, Solution, Certificate, Array]:
    """The working set, the block's answers in it, their certificate, and which are good."""
    index, part, start, lam = None, problem, now.point, lams[:, None]
    as_moments = stage.on_moments and isinstance(problem.design, Rows)
    if stage.width < problem.width:
        priority = jnp.where(_must_keep(problem, start), jnp.inf, now.priority)
        index = jnp.sort(jax.lax.top_k(priority.astype(jnp.float32), stage.width)[1])
        part = problem.take(index, as_moments)
        start = jax.tree.map(lambda x: take(x, index) if x.ndim else x, start)
    elif as_moments:
        part = problem.replace(design=Gram(problem.design.gram()))

    method = stage.method
    if stage.opening:
        method = partial(jax.lax.cond, opens, stage.opening, method)
    b, n_iter, *given = method(part, start, lams, limits)
    b = b if given else part.tidied(b, lam)
    certificate = given[0] if given else certify(problem, b, lams, index)
    df = jnp.full_like(lams, jnp.nan)
    if stage.independent or stage.opening:
        used = part.term.support(b, lam) & ((b != 0) | (part.columns.factor == 0))
        df = jnp.where(stage.independent | opens, used.sum(1, dtype=df.dtype), df)

    good = (certificate.gap <= limits.tol) & (n_iter <= limits.max_iter)
    if stage.exact:
        allowed = jnp.maximum(limits.accuracy, max(eps(b) ** problem.digits, 40 * eps(b)))
        optimal = certificate.violation <= allowed
        good &= optimal & ~certificate.missed
        if not stage.last_resort:  # a wrong answer says nothing of the other columns
            certificate = certificate.replace(missed=certificate.missed & optimal)
    if stage.last_resort:
        good |= ~certificate.missed & ~opens
    return index, Solution(b, certificate.rss, certificate.gap, n_iter, df), certificate, good


def _store(solution: Solution, rows: Array, index: Array | None, found: Solution) -> Solution:
    """Write the block's answers to these rows, in the columns `index`."""
    places = jnp.arange(len(rows), dtype=jnp.int32)
    source = jnp.full_like(solution.n_iter, -1).at[rows].set(places, mode="drop")

    def merged(old: Array, new: Array) -> Array:
        if old.ndim == 2 and index is not None:
            return old.at[rows[:, None], index].set(new, mode="drop")
        return jnp.where(source.reshape(-1, *[1] * (old.ndim - 1)) < 0, old, take(new, source))

    return jax.tree.map(merged, solution, found)


def _must_keep(problem: Problem, point: Point) -> Array:
    return (known(point.coef) != 0) | (known(problem.columns.factor) == 0)


def _fits(stage: Stage, problem: Problem, point: Point) -> Any:
    """Whether the working set has room for the support, and for some candidates."""
    whole = stage.width >= problem.width
    return whole or _must_keep(problem, point).sum() <= stage.fill * stage.width


def _worth_trying(stage: Stage, problem: Problem, lams: Array, start: Position | Point) -> Any:
    if isinstance(start, Position) and not _fits(stage, problem, start.point):
        return False
    return not stage.leaps or _looks_small(stage, problem, lams)


@jit
def _looks_small(stage: Stage, problem: Problem, lams: Array) -> Array:
    """The null model would let in a few times as many columns as end up in the support."""
    cross = problem.response.cross
    return jnp.sum(problem.term.entry(jnp.zeros_like(cross), cross) > lams[-1]) <= 3 * stage.width


def _priority(
    problem: Problem, correlation: Array, index: Array, coef: Array, lams: Array, row: Array
) -> Array:
    """How near each column is to moving, at the first unsolved lambda or in the block after it.

    Past the block's end, that nearness keeps its trend. It also wanders, so a distance that is
    k lambdas ahead counts for less by the root of k.
    """
    last, back = len(lams) - 1, max(len(lams) // 3, 1)
    k = np.unique([0, last // 8, last // 3, 2 * last // 3, last])
    rows = jnp.clip(jnp.append(last - back, row + k), 0, last)
    entry = jax.vmap(partial(problem.term.entry, jnp.zeros_like(correlation[0])))
    entries = entry(take(correlation, rows).at[:, index].add(take(coef, rows)))  # as if at zero
    nearness = ratio(entries, take(lams, rows)[:, None], ratio(entries, entries.max()))
    beyond, k = jnp.maximum(row + k - last, 0)[:, None], k[:, None].astype(lams.dtype)
    ahead = nearness[1:] + beyond * (nearness[-1] - nearness[0]) / back
    distance = jnp.maximum(1 - ahead, 0) / np.sqrt(k + 1) + 0.003 * k
    return jnp.fmax(nearness[1], 1 - apart(distance).min(0))  # later answers may overflow

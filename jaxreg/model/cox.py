"""Cox's partial likelihood. y has two rows: the times, and 1 for an event or 0 for censoring."""

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.control import by_size, each
from jaxreg.base.numerics import apart, at, inner, ratio, take
from jaxreg.base.tree import Record, static
from jaxreg.model.losses import Family


class Cox(Family):
    """Proportional hazards, with Breslow's or Efron's rule for events at the same time."""

    ties: Literal["breslow", "efron"] = static(default="breslow")
    name, has_level, dual = "cox", False, 1

    def __post_init__(self) -> None:
        if not (isinstance(self.ties, str) and self.ties in ("breslow", "efron")):
            raise ValueError(f"ties must be 'breslow' or 'efron', got {self.ties!r}")

    @staticmethod
    def mean(eta: Array) -> Array:
        """The relative risk."""
        return jnp.exp(eta)

    def on(self, y: Array, weight: Array) -> RiskSets:
        """The loss on these rows."""
        time, event = jax.lax.stop_gradient(y)
        order = jnp.lexsort((event, -time))
        time, event, rows = time[order], event[order], jnp.arange(len(order))
        new = jnp.append(True, (time[1:] != time[:-1]) | (event[1:] != event[:-1]))
        first = jax.lax.cummax(jnp.where(new, rows, 0))
        last = jax.lax.cummin(jnp.where(jnp.roll(new, -1), rows, len(rows)), reverse=True)

        def run_total(x: Array) -> Array:
            return jax.ops.segment_sum(x, first, len(rows))[first]

        share = event * weight[order]
        total, gone = run_total(share), None
        least = total
        if self.ties == "efron":
            counted = (share > 0).astype(share.dtype)
            before, count = jnp.cumsum(counted) - counted, run_total(counted)
            gone = counted * ratio(before - before[first], count)
            share, least = counted * ratio(total, count), total * (1 - gone)
        least = jnp.sum(share * jnp.log(jnp.where(least > 0, least, 1)))
        return RiskSets(
            weight, y[1] * weight, order, jnp.argsort(order), first, last, share, gone, least
        )

    def margins(self, y: Any) -> tuple[Any, ...]:
        """Minus the events' distance from 0 or 1."""
        return (-abs(y[:, 1] * (1 - y[:, 1])),)


class RiskSets(Record):
    """The `Misfit`. Rows are sorted by falling time, so that each risk set is a running sum.

    Rows with one time and one status form a run, and the censored run comes first.

    Attributes:
        events: the weights of the events, in the given order.
        order, back: the sort, and its inverse. The fields below are sorted.
        first, last: where each row's run starts and ends.
        share: the weight of the log of each row's risk set.
        gone: for Efron's rule, the part of its own run that each row's risk set lacks.
        least: the infimum of the loss.
    """

    weight: Array
    events: Array
    order: Array
    back: Array
    first: Array
    last: Array
    share: Array
    gone: Any
    least: Array

    def deviance(self, eta: Array) -> Array:
        """Twice the loss, less its infimum."""
        return 2 * (self._sums(eta)[0] - jnp.sum(self.events * eta, (-2, -1)) - self.least)

    def residual(self, eta: Array) -> Array:
        """The martingale residuals."""
        return self.events - self.diagonal(eta)

    def diagonal(self, eta: Array) -> Array:
        """Each row's expected events, which bound the Hessian."""
        return self._sums(eta)[1]

    def gram(self, eta: Array, Z: Array, output: Array, damping: Any) -> Array:
        """`Z (Hessian + damping diag(weight)) Z'`."""
        slope = jax.linearize(self.diagonal, eta)[1]

        def bent(z: Array) -> Array:
            return (slope(z[None].astype(eta.dtype))[0] + damping * self.weight * z).astype(z.dtype)

        height = max(2**20 // eta.size, 8)  # so that each step stays in the caches
        return inner(each(lambda j: bent(at(Z, j)), len(Z), traced=True, batch=height), Z)

    def young(self, eta: Array, shrink: Array, turn: Array) -> Array:
        """The gap is convex in `shrink`, 0 at 1, and the deviance at 0. It ignores `turn`."""
        return (1 - shrink) * self.deviance(eta)

    def _sums(self, eta: Array) -> tuple[Array, Array]:
        """The sum of the shares of the risk sets' logs, and each row's expected events."""
        shape, end = eta.shape, len(self.order) - 1
        eta = take(apart(eta.reshape(-1, end + 1).T), self.order)  # lanes side by side, from here
        columns = take(self.weight, self.order), self.share, self.gone
        weight, share, gone = jax.tree.map(lambda x: x[:, None], columns)
        fixed = jax.lax.stop_gradient(eta)
        low = fixed.min(0)
        present = jnp.where(weight > 0, fixed, low)
        high, limit = apart(present).max(0), int(0.3 * math.log(jnp.finfo(eta.dtype).max))

        def sums(span: int) -> tuple[Array, Array]:
            top, decay = high, None
            if span > limit:  # no one scale suits every risk set, so each gets its own
                top = take(jax.lax.cummax(present), self.last)
                decay = jnp.exp(-jnp.diff(top, axis=0, prepend=top[:1]))
            risk = weight * jnp.exp(jnp.minimum(eta - top, limit))
            at_risk = _running(risk, decay)
            size = take(at_risk, self.last)
            if gone is not None:
                size = (1 - gone) * size + gone * take(_behind(at_risk, decay), self.first)
            size = jnp.where(size > 0, size, 1)
            hazard = share / size
            decay = decay if decay is None else jnp.roll(decay, -1, 0)[::-1]

            def since(x: Array) -> Array:
                return _running(x[::-1], decay)

            exposure = take(since(hazard * (1 if gone is None else 1 - gone)), end - self.first)
            if gone is not None:
                exposure += take(_behind(since(hazard * gone), decay), end - self.last)
            return apart(share * (jnp.log(size) + top)).sum(0), take(risk * exposure, self.back)

        logs, expected = by_size(jnp.max(high - low), [limit, limit + 1], sums)
        return logs.reshape(shape[:-2]), apart(expected.T).reshape(shape)


def _running(x: Array, decay: Array | None) -> Array:
    """Running sums down the rows. Each step first multiplies the sum so far by `decay`."""

    def step(total: Array, row: tuple[Array, Any]) -> tuple[Array, Array]:
        return ((total if decay is None else total * row[1]) + row[0],) * 2

    def in_turn(x: Array) -> Array:
        return jax.lax.scan(step, jnp.zeros_like(x[0]), (x, decay))[1]

    if decay is None:  # on a CPU, `cumsum` takes five times as long as the loop
        return jax.lax.platform_dependent(x, cpu=in_turn, default=jax.lax.cumsum)
    return in_turn(x)


def _behind(sums: Array, decay: Array | None) -> Array:
    """The running sums without each row's own term."""
    earlier = jnp.concatenate([jnp.zeros_like(sums[:1]), sums[:-1]])
    return earlier if decay is None else earlier * decay

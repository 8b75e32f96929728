"""How often each column is selected, over complementary pairs of half-samples."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import each, known
from jaxreg.base.numerics import take
from jaxreg.base.programs import jit
from jaxreg.design.moments import summarize
from jaxreg.design.training import training_set
from jaxreg.selection.many import fit_each
from jaxreg.selection.model import Job, Model, prepare
from jaxreg.solvers.problem import Solution
from jaxreg.solvers.solve import briefly

_PILOTS = 6


def units(job: Job) -> Array:
    """`Scaling.unit` on all rows, which is 0 at the columns that are constant or left out."""
    return training_set(job.data, summarize(job.data, False)).scaling.unit


def selection_shares(job: Job, halves: Any, size: int) -> tuple[np.ndarray, Any, np.ndarray]:
    """Each column's share of the halves (R, m), the lambda, and the gaps (R,).

    Without a lambda, the job gets the least at which the first few halves select `size` on average.
    """
    halves = known(halves)
    if job.lams is None:
        progress.reach(0, 0.05)
        job = job.replace(lams=_calibrated(job, halves[:_PILOTS], size), count=1)
    with progress.split([1])[0].running():
        selected, gap = fit_each(job, _select, job, halves, 5 * size)
    return selected.mean(0), known(job.lams)[0], gap


def _calibrated(job: Job, halves: np.ndarray, size: int) -> np.ndarray:
    top = known(_on_half(job.replace(count=1), halves[0]).job.lams)[0]
    lams = (top * np.geomspace(4, 1e-4, 150)).astype(top.dtype)
    penalized = known(job.data.layout.columns.factor) > 0
    most = np.int32((2 * size + 10 + np.sum(~penalized)) * (job.data.outputs or 1))
    job = job.replace(lams=lams, count=len(lams), limits=job.limits.replace(max_features=most))

    def sizes(k: int) -> np.ndarray:
        model = _on_half(job, halves[k])
        used, gap = map(known, model.per_target(lambda model: _support(model, model.solve())))
        return np.where(np.isnan(gap), np.inf, (used & penalized).sum(-1))

    mean = each(sizes, len(halves), traced=False).mean(0)
    return lams[[max(np.argmax(np.append(mean > size, True)) - 1, 0)]]


def _select(job: Job, rows: Array, width: int | None) -> tuple[Array, Array]:
    def solved(model: Model) -> tuple[Array, Array]:
        found = briefly(model.problem, job.lams, job.limits, width) if width else model.solve()
        return _support(model, found)

    used, gap = _on_half(job, rows).per_target(solved)
    return (used[0], gap[0]) if width else (known(used)[0], known(gap)[0])


def _support(model: Model, found: Solution) -> tuple[Any, Array]:
    coef = known(model.unpacked(found).coef)
    return (coef != 0).reshape(len(coef), -1, coef.shape[-1]).any(1), found.gap


def _on_half(job: Job, rows: Any) -> Model:
    data = _some_rows(job.data, rows)
    return prepare(job.replace(data=data), data.weight)


@jit
def _some_rows(data: Any, rows: Array) -> Any:
    y, offset = jax.tree.map(lambda x: take(x, rows, -1), (data.y, data.offset))
    weight = jnp.where(rows < len(data.weight), take(data.weight, rows), 0)
    data = data.replace(X=data.rows(rows), copies=None, sharded=False)
    return data.replace(y=y, offset=offset, weight=weight)

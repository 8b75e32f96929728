"""Thousands of fits, each at one lambda.

A small lasso takes less time than the Python that drives it. So runs of them go through as one
program, on a narrow working set. Those that it cannot certify get a wider one, and in the end the
usual solver.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jax import Array

from jaxreg.base import progress
from jaxreg.base.control import each, in_rows, known, pick
from jaxreg.base.programs import jit
from jaxreg.selection.model import Job

Task = Callable[[Any, Any, int | None], tuple[Array, Array]]
"""From what all share, one item and a width for `solve.briefly` or None, to a value and a gap."""

_RUN = 8


def fit_each(
    job: Job, task: Task, shared: Any, items: np.ndarray, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each item's value and gap, for fits like the job's that should need about so many columns."""
    plan, (n, p), todo = job.plan, job.data.X.shape, np.arange(len(items))
    quick = plan.kind == "lasso" and plan.gaussian and plan.solver == "auto" and not plan.sparse
    first = 32 * (columns // 32 + 1)
    widths: list[Any] = sorted({min(first, p), min(3 * first, p)}) if quick else []
    found: Any = None
    for width in [*widths, None]:
        progress.reach(1 - len(todo) / len(items))
        if width is None:
            new = _singly(task, shared, items[todo])
        else:
            batch = min(plan.batch(width * (n + width) + n * p), 1024)
            new = _in_runs(task, shared, items[todo], width, batch)
        found = found or [np.empty_like(x) for x in new]
        found[0][todo], found[1][todo] = new
        if not len(todo := todo[~(new[1] <= known(job.limits.tol))]):
            break
    return found[0], found[1]


def _singly(task: Task, shared: Any, items: np.ndarray) -> Any:
    return each(lambda i: task(shared, items[i], None), len(items), traced=False)


def _in_runs(task: Task, shared: Any, items: np.ndarray, width: int, batch: int) -> Any:
    runs = in_rows(items, max(_RUN, batch))
    found = each(lambda k: _run(task, width, batch, shared, runs[k]), len(runs), traced=False)
    return [np.concatenate(x)[: len(items)] for x in found]


@partial(jit, static_argnums=(0, 1, 2))
def _run(task: Task, width: int, batch: int, shared: Any, items: Array) -> tuple[Array, Array]:
    return each(lambda i: task(shared, pick(items, i), width), len(items), traced=True, batch=batch)

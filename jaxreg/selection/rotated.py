"""Ridge's folds for many targets, scored in the principal directions.

There, a lambda only rescales coordinates. The held-out rows are rotated once, and no target's
coefficients are ever formed, which would cost p times more. One check of the decomposition against
X then bounds every answer's duality gap.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import dot, inner, ratio, root, take
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.training import Training
from jaxreg.selection import scoring
from jaxreg.selection.metrics import Measure
from jaxreg.selection.model import Job, Model
from jaxreg.solvers import ridge
from jaxreg.solvers.problem import Problem, Solution


class Basis(Record):
    """The directions V (r, p), the held-out rows in them (m, r), and the size of `V A'A - D V`."""

    V: Array
    rows: Array
    defect: Array


def pays(job: Job) -> bool:
    """Whether the job can go this way, and has enough answers for it to be quicker."""
    data = job.data
    plain = job.plan.closed_form and not job.plan.traced and data.layout.columns.free is None
    many = data.targets is not None and data.targets * job.count > 2 * min(data.X.shape)
    return plain and many and not (data.sharded or data.sparse)


@jit
def basis(training: Training, spectrum: ridge.Spectrum, rows: Array) -> Basis:
    """The part that all targets share."""
    design, scaling, stretch = training.design, training.scaling, spectrum.stretch
    V = ridge.directions(design, spectrum)
    defect = design.curvature(V * stretch) * stretch - spectrum.values[:, None] * V
    held = (training.data.rows(rows) - scaling.x_centre) * scaling.unit * stretch
    return Basis(V, inner(held, V), root(jnp.sum(defect**2)))


def on_fold(
    measure: Measure, shared: Basis, rows: Array, keep: bool, model: Model
) -> tuple[Any, Any, Array]:
    """One target's scores and predictions, as `scoring.on_fold` gives them, and its gaps."""
    problem = model.problem.replace(design=None)
    z, gap = _solve(shared, problem, model.spectrum, model.job.lams)
    data, scaling = model.job.data, model.training.scaling
    y, weight, offset = _held((data.y, data.weight, data.offset), rows)
    data = data.replace(X=shared.rows, y=y, weight=weight, offset=offset)
    scaling, own = _unscaled(scaling.replace(columns=None), shared.V, rows, len(model.job.data.X))
    training = model.training.replace(scaling=scaling)
    rotated = model.replace(job=model.job.replace(data=data), training=training)
    return *scoring.on_fold(measure, rotated, Solution(z, gap, gap, gap, gap), own, keep), gap


@jit
def _solve(
    shared: Basis, problem: Problem, spectrum: ridge.Spectrum, lams: Array
) -> tuple[Array, Array]:
    """The coordinates z (L, r), and bounds on the gaps `|gradient|^2 / (l2 y'y)` of `z V`."""
    l2, response = lams * problem.term.penalty.mix()[1], problem.response
    cross = root(spectrum.values) * spectrum.projection
    z = ratio(cross, spectrum.values + l2[:, None])
    outside = jnp.linalg.norm(response.cross * spectrum.stretch - dot(cross, shared.V))
    gradient = outside + shared.defect * jnp.linalg.norm(z, axis=1)
    return z, jnp.where(gradient == 0, 0, gradient**2 / (l2 * response.total))


@jit
def _held(fields: Any, rows: Array) -> Any:
    return jax.tree.map(lambda x: take(x, rows), fields)


@jit
def _unscaled(scaling: Any, V: Array, rows: Array, n: int) -> tuple[Any, Array]:
    """The scaling that leaves the rotated rows as they are, and their places, padded with m."""
    ones = jnp.ones_like(V[:, 0])
    places = jnp.where(rows < n, jnp.arange(len(rows)), len(rows))
    return scaling.replace(x_centre=0 * ones, unit=ones), places

"""From the shared data and one vector of row weights to a standardized training set."""

import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import eps, ratio, root
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.data import Data, Layout
from jaxreg.design.forms import Design, Gram, Response, Rows
from jaxreg.design.moments import Summary
from jaxreg.model.term import Columns


class Scaling(Record):
    """The map from a training set to coordinates in which each column has unit length.

    Attributes:
        x_centre, y_centre: what is subtracted from the shifted X and y.
        unit: multiplies a column, and takes its coefficient back to the units of X. It is 0 at
            masked columns: those that are constant or have an infinite penalty factor.
        columns: penalty factors and bounds, in the new coordinates.
        blur: how far rounding in the caller's X may have moved each new column.
        rank_limit: the rows with positive weight, less one for an intercept.
    """

    x_centre: Array
    y_centre: Array
    unit: Array
    columns: Columns
    blur: Array
    rank_limit: Array


class Training(Record):
    """One training set: `data` with this set's weights, in the form that solvers should use."""

    data: Data
    scaling: Scaling
    design: Design
    response: Response

    def as_rows(self) -> Training:
        """The same set as `Rows`, which keeps digits that second moments lose."""
        if isinstance(self.design, Rows):
            return self
        scaling, data = self.scaling, self.data
        weight, y = _weigh(data.weight, data.y, scaling.y_centre)
        rows = Rows.of(data.rows(), weight, scaling.x_centre, scaling.unit, **(data.copies or {}))
        return self.replace(design=rows, response=self.response.replace(y=y))


def training_set(data: Data, summary: Summary) -> Training:
    """Standardize the weighted rows of `data`, whose moments are `summary`."""
    scaling, gram, response = _standardize(data.layout, summary)
    training = Training(data, scaling, Gram(gram), response)
    return training if gram.ndim == 2 else training.as_rows()


@jit
def _weigh(weight: Array, y: Array, centre: Array) -> tuple[Array, Array]:
    return weight / weight.sum(), y - centre[..., None]


@jit
def _standardize(layout: Layout, summary: Summary) -> tuple[Scaling, Array, Response]:
    xx, full = summary.xx, summary.xx.ndim == 2
    squares, xy, yy = (
        sums / summary.weight for sums in (jnp.diag(xx) if full else xx, summary.xy, summary.yy)
    )
    x_centre, y_centre = summary.x_mean, summary.y_mean
    x_level, y_level = x_centre + layout.x_shift, y_centre + layout.y_shift
    sd, xx = root(squares), xx / summary.weight
    if not layout.intercept:
        x_centre, y_centre = -layout.x_shift, -layout.y_shift
        xx += (x_level[:, None] if full else x_level) * x_level
        squares += x_level**2
        xy += y_level[..., None] * x_level
        yy += y_level**2
    length = root(squares)

    rounding = layout.resolution * jnp.abs(x_level) + eps(sd) * jnp.abs(summary.x_mean)
    live = (sd > rounding) if layout.intercept or layout.standardize else (length > 0)
    live &= jnp.isfinite(layout.columns.factor)
    unit = jnp.where(live, ratio(1, length), 0)

    def bound(limit: Array | None) -> Array | None:
        if limit is None:
            return None
        finite = jnp.isfinite(limit)
        return jnp.where(live, jnp.where(finite, jnp.where(finite, limit, 0) * length, limit), 0)

    columns = layout.columns.replace(
        factor=jnp.where(live, layout.columns.factor, 1),
        scale=jnp.where(live, sd * unit if layout.standardize else unit, 1),
        lower=bound(layout.columns.lower),
        upper=bound(layout.columns.upper),
    )
    blur = (rounding + layout.resolution * sd) * unit
    scaling = Scaling(x_centre, y_centre, unit, columns, blur, summary.count - layout.intercept)
    gram = (unit[:, None] if full else unit) * xx * unit
    return scaling, gram, Response(xy * unit, yy)

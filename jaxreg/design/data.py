"""A data set as the core receives it."""

from typing import Any

from jax import Array

from jaxreg.base.control import pick
from jaxreg.base.numerics import take
from jaxreg.base.tree import Record, static
from jaxreg.design.sparse import Sparse
from jaxreg.model.term import Columns


class Layout(Record):
    """What all training sets share, apart from the rows.

    Attributes:
        x_shift, y_shift: what was subtracted from X and y before any digits could be lost.
        columns: penalty factors and bounds, in the units of X.
        resolution: the relative rounding error of X as the caller held it.
        width: the caller's number of columns. X may have been padded with more.
    """

    x_shift: Array
    y_shift: Any
    columns: Columns
    resolution: Any
    width: Any
    intercept: bool = static()
    standardize: bool = static()


class Data(Record):
    """A checked and shifted data set: X (n, p), dense or `Sparse`, y (n,) or (T, n), and weights.

    The rows of y are separate targets, unless they are `joint`: classes, targets that share a
    support, or time and event. `outputs` counts the linear predictors where there are several.
    For a loss of `y - eta`, the offset is already subtracted from y, and serves only predictions.
    Read X through `rows`: it may still be `unshifted`, where that spares a copy of it.
    Rows of an X that is `sharded` must be picked by weights, and never by index.
    Where the rows are stand-ins, `counts` (n,) says how many real ones each stands for.
    `copies` are those of X that `Rows` can use, by name. All training sets share them.
    """

    X: Any
    y: Array
    weight: Array
    layout: Layout
    offset: Any = None
    counts: Any = None
    copies: dict[str, Array] | None = None
    unshifted: bool = static(default=False)
    sharded: bool = static(default=False)
    joint: bool = static(default=False)
    outputs: int | None = static(default=None)

    @property
    def targets(self) -> int | None:
        """The number of separate problems, or None if there is just one."""
        return len(self.y) if self.y.ndim == 2 and not self.joint else None

    @property
    def sparse(self) -> bool:
        """Whether X is."""
        return isinstance(self.X, Sparse)

    def of_targets(self, index: Any) -> Data:
        """The data set of one of the separate problems, or of some."""
        y, offset, shift = pick((self.y, self.offset, self.layout.y_shift), index)
        return self.replace(y=y, offset=offset, layout=self.layout.replace(y_shift=shift))

    def rows(self, index: Array | None = None) -> Any:
        """Some rows of the shifted X, or all of them. Those of a sparse X must be distinct."""
        if self.sparse:
            return self.X if index is None else self.X.some_rows(index)
        X = self.X if index is None else take(self.X, index)
        return X - self.layout.x_shift if self.unshifted else X

"""What one pass over the rows keeps of them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxreg.design import sketch
from jaxreg.design.sketch import Sketch
from jaxreg.inputs.encoding import Encoding


class StandIns(NamedTuple):
    """Rows to fit in place of the real ones. `counts` says how many of those each stands for."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    counts: np.ndarray
    folds: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The means and second moments of X and y in each fold: all that least squares needs.

    Its size does not depend on the number of rows. `a + b`, or `sum`, merges the moments of
    different rows, fold by fold. Any verb takes it as X, with `y=None`.
    """

    folds: dict[Any, Sketch]
    encoding: Encoding
    target_names: tuple[str, ...] | None
    dtype: np.dtype
    has_offset: bool

    @property
    def n_rows(self) -> int:
        """The rows with positive weight."""
        return sum(part.count for part in self.folds.values())

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        for kind, (mine, theirs) in {
            "columns or levels": (self._columns(), other._columns()),
            "targets": (self.target_names, other.target_names),
            "use of an offset": (self.has_offset, other.has_offset),
        }.items():
            if mine != theirs:
                raise ValueError(f"moments cannot be added, since they differ in their {kind}")
        parts = [*self.folds.values(), *other.folds.values()]
        if len({len(part.mean) for part in parts}) > 1:
            raise ValueError("moments cannot be added, since they differ in their targets")
        both = {
            k: sketch.merge(x, other.folds[k]) for k, x in self.folds.items() if k in other.folds
        }
        dtype = np.promote_types(self.dtype, other.dtype)
        return dataclasses.replace(self, folds=self.folds | other.folds | both, dtype=dtype)

    def __radd__(self, other: Any) -> Moments:
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        p = len(self.encoding.labels)
        return f"Moments({self.n_rows} rows, {p} columns, {len(self.folds)} folds)"

    def _columns(self) -> Any:
        return self.encoding.terms, self.encoding.factors

    def _stand_ins(self, by_fold: bool) -> StandIns:
        if not self.folds:
            raise ValueError("X has no rows with positive weight")
        parts = [self.folds[label] for label in sorted(self.folds)]
        parts = parts if by_fold else [sketch.merge(*parts)]
        rows, p = np.concatenate([part.stand_ins() for part in parts]), len(self.encoding.labels)
        folds, first = np.divmod(np.arange(len(rows)), len(rows) // len(parts))
        weight, count = (
            np.array([getattr(x, name) for x in parts]) for name in ("weight", "count")
        )
        return StandIns(rows[:, :p], rows[:, p:], weight[folds], count[folds] * (first == 0), folds)

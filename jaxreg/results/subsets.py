"""The result of `best_subset`."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.base.tree import static
from jaxreg.inputs import arrays
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.path import Path
from jaxreg.results.report import Report
from jaxreg.results.text import Summary
from jaxreg.selection import rules
lazy from jaxreg.results.plots import axes, curves


class Subsets(Report):
    """The best subset of each size, from 1 or from the number of forced columns.

    Attributes:
        subsets: names for a data frame, and else column indices.
        proven: whether the search ruled out every other subset of that size.
        path: their least-squares fits, with criteria. `path[i]` is the fit on `subsets[i]`.
    """

    proven: Values
    path: Path
    subsets: tuple[tuple[Any, ...], ...] = static()

    @property
    def rss(self) -> Values:
        """The residual sums of squares."""
        return self.path.deviance

    def select(self, criterion: str, **options: Any) -> Fit:
        """The fit with the least criterion, as in `Path.select`. Ties go to the smaller subset."""
        return self.path.select(criterion, **options)

    def summary(self) -> Summary:
        """A table with a row for each size."""
        table = self._table() | {"proven": np.where(self.proven, "yes", "no")}
        rows = zip(*table.values(), strict=True)
        return Summary.of(repr(self), ["columns", "size", "RSS", "proven"], rows)

    def plot(self, kind: str = "rss", *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the RSS, or a criterion with the options of `Path.criterion`, against the size."""
        axis = axes.Axis("columns", self._table()["size"])
        if arrays.choice("kind", kind, ["rss", *rules.CRITERIA]) == "rss":
            return curves.curve(ax, axis, np.asarray(self.rss), "RSS", {})
        score = np.asarray(self.path.criterion(kind, **options))
        marks = {kind.upper(): axis.x[np.nanargmin(score)]}
        return curves.curve(ax, axis, score, kind.upper(), marks)

    def _table(self) -> dict[str, Any]:
        return {
            "columns": [" ".join(map(str, subset)) for subset in self.subsets],
            "size": np.array(list(map(len, self.subsets))),
            "rss": np.asarray(self.rss),
            "proven": np.asarray(self.proven),
        }

    def _library(self) -> str | None:
        return self.path._library()

    def __repr__(self) -> str:
        doubtful = np.count_nonzero(~np.asarray(self.proven))
        proof = f"{doubtful} NOT PROVEN" if doubtful else "all proven"
        return f"Subsets(sizes {len(self.subsets[0])} to {len(self.subsets[-1])}, {proof})"

"""The result of `best_subset`."""

from typing import Any

import numpy as np

from jaxreg.base.tree import Record, static
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.path import Path
from jaxreg.results.text import Text, table


class Subsets(Record):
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

    def summary(self) -> str:
        """A table with a row for each size."""
        columns = self.subsets, np.asarray(self.rss), np.where(self.proven, "yes", "no")
        rows = [
            [" ".join(map(str, subset)), len(subset), rss, proven]
            for subset, rss, proven in zip(*columns, strict=True)
        ]
        return Text(f"{self!r}\n{table(['columns', 'size', 'RSS', 'proven'], rows)}")

    def __repr__(self) -> str:
        doubtful = np.count_nonzero(~np.asarray(self.proven))
        proof = f"{doubtful} NOT PROVEN" if doubtful else "all proven"
        return f"Subsets(sizes {len(self.subsets[0])} to {len(self.subsets[-1])}, {proof})"

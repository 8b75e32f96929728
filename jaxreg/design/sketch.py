"""Any number of weighted rows, as a few that have the same means and second moments.

Least squares cannot tell the two apart, in training or in testing. So data that never fits in
memory needs no solver of its own. This runs in NumPy, on the host that reads the data.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.base.numerics import triangular

_LEAST_PIVOT = 1e-4  # of a unit-diagonal Gram matrix, below which it has lost too many digits


class Sketch(NamedTuple):
    """Rows of d columns.

    Attributes:
        count: how many have positive weight.
        weight: their total weight.
        root: `root' root` is their centred and weighted sum of products.
    """

    count: int  # type: ignore[assignment]
    weight: float
    mean: np.ndarray
    root: np.ndarray

    def stand_ins(self) -> np.ndarray:
        """d + 1 rows that, sharing the weight equally, have these moments."""
        d = len(self.mean)
        root, size = np.pad(self.root, ((0, d - len(self.root)), (0, 0))), (d + 1) ** 0.5
        total = root.sum(0)
        rows = np.vstack([root - total * (1 - 1 / size) / d, -total / size])  # a reflection
        return self.mean + rows * (size / self.weight**0.5)


def of_rows(rows: np.ndarray, weight: np.ndarray) -> Sketch:
    """The rows, which it overwrites, before any compression. All have positive weight."""
    anchor, total = rows[weight.argmax()].copy(), float(weight.sum())
    rows -= anchor  # so that a constant column's mean is exact
    mean = weight @ rows / total
    rows -= mean
    if np.any(weight != 1):
        rows *= np.sqrt(weight)[:, None]
    return Sketch(len(rows), total, anchor + mean, rows)


def merge(*parts: Sketch) -> Sketch:
    """All their rows together, with a root of at most d rows."""
    weight, means = np.array([x.weight for x in parts]), np.stack([x.mean for x in parts])
    between = of_rows(means, weight)
    root = _root([between.root, *(x.root for x in parts)])
    return between._replace(count=sum(x.count for x in parts), root=root)


def _root(blocks: list[np.ndarray]) -> np.ndarray:
    """The R of the stacked blocks: from their Gram matrix, or by QR where that loses digits."""
    gram = np.sum([block.T @ block for block in blocks], 0)
    length = np.sqrt(np.diag(gram))
    unit = 1 / np.where(length > 0, length, 1)
    try:
        factor = np.linalg.cholesky(unit[:, None] * gram * unit + np.diag(length == 0), upper=True)
        if np.diag(factor).min() ** 2 > _LEAST_PIVOT:
            return factor * length
    except np.linalg.LinAlgError:
        pass
    return triangular(np.vstack(blocks))

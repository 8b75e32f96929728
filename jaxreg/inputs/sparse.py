"""SciPy's sparse matrices, which stay sparse."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import scipy.sparse

from jaxreg.inputs import arrays


def is_sparse(value: Any) -> bool:
    """Whether it is one. Nobody holds one without having imported the module."""
    return (module := sys.modules.get("scipy.sparse")) is not None and module.issparse(value)


def checked(value: Any, names: Sequence[str] | None, most: float) -> Any:
    """A copy in compressed rows, with finite entries that are each stored once."""
    arrays.numbers("X", np.empty(0, value.dtype))
    if value.ndim != 2:
        raise ValueError(f"X must be a matrix of rows by columns, got shape {value.shape}")
    X = scipy.sparse.csr_array(value, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    if not (fine := np.abs(X.data) < np.float64(most)).all():
        i = np.argmin(fine)
        row = int(np.searchsorted(X.indptr, i, "right")) - 1
        raise arrays.not_finite("X", X.data[i], (row, int(X.indices[i])), names)
    return X


def shifted(X: Any, shift: np.ndarray) -> tuple[Any, np.ndarray]:
    """X in float64, less the shift in the columns that are mostly stored, and what was subtracted.

    Only such a column can lie far from zero, and shifting it at most doubles its entries.
    """
    n, p = X.shape
    shift = np.where(2 * np.bincount(X.indices, minlength=p) > n, shift, 0)
    ones, row = scipy.sparse.csr_array(np.ones((n, 1))), scipy.sparse.csr_array(shift[None])
    return X - ones @ row if shift.any() else X.astype(float), shift

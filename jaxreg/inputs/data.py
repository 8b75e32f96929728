"""The arguments that have an entry for each row or column."""

from typing import Any

import numpy as np

from jaxreg.base.control import is_tracer
from jaxreg.inputs import arrays
from jaxreg.model.term import Columns


def read_design(value: Any) -> tuple[Any, tuple[str, ...] | None]:
    """X as a matrix, and its column names."""
    X, names = arrays.matrix(value)
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise ValueError(f"X must be a matrix of rows by columns, got shape {X.shape}")
    if X.size == 0:
        raise ValueError(f"X has no {'columns' if len(X) else 'rows'}: its shape is {X.shape}")
    return X, names


def read_weight(value: Any, n: int) -> Any:
    """The row weights."""
    if value is None:
        return np.ones(n)
    weight = arrays.vector("sample_weight", value, n, "rows").astype(float)
    arrays.not_negative("sample_weight", arrays.finite("sample_weight", weight))
    if not is_tracer(weight) and not weight.any():
        raise ValueError("sample_weight is all zero: at least one row must have positive weight")
    return weight if is_tracer(weight) else weight / weight.max()


def read_columns(factor: Any, bounds: Any, p: int) -> Columns:
    """The penalty factors and the bounds."""

    def per_column(name: str, value: Any, default: float) -> Any:
        value = default if value is None else value
        return arrays.vector(name, value, p, "columns", scalar=True).astype(float)

    factor = arrays.not_negative("penalty_factor", per_column("penalty_factor", factor, 1))
    free: Any = np.arange(p) if is_tracer(factor) else np.flatnonzero(factor == 0)
    lower = upper = None
    if bounds is not None:
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise ValueError(f"bounds must be a pair (lower, upper), got {bounds!r}")
        lower = per_column("bounds' lower end", bounds[0], -np.inf)
        upper = per_column("bounds' upper end", bounds[1], np.inf)
        if not (is_tracer(lower) or is_tracer(upper)):
            if not (feasible := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
                j = np.argmin(feasible)
                raise ValueError(f"bounds allow no value for column {j}: ({lower[j]}, {upper[j]})")
            if np.isinf(lower).all() and np.isinf(upper).all():
                lower = upper = None
    scale: Any = None
    return Columns(factor, scale, lower, upper, free if len(free) else None)

"""The arguments that have an entry for each row or column."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.base.control import is_tracer
from jaxreg.base.devices import automatic, is_resident, is_spread, on_host
from jaxreg.base.programs import jit
from jaxreg.inputs import arrays, frames, sparse
from jaxreg.inputs.boundary import staging
from jaxreg.inputs.encoding import Encoding
from jaxreg.model.term import Columns


def read_design(value: Any, intercept: bool = True, partial: bool = False) -> tuple[Any, Encoding]:
    """X as a matrix, and what its columns are. `partial` says that more rows will follow."""
    value, encoding = frames.encode(value, intercept, partial)
    X = _checked(value, encoding.names if encoding else None, arrays.SQUARABLE)
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise ValueError(f"X must be a matrix of rows by columns, got shape {X.shape}")
    if 0 in X.shape:
        raise ValueError(f"X has no {'columns' if X.shape[0] else 'rows'}: its shape is {X.shape}")
    return X, encoding or Encoding(range(X.shape[1]))


def read_new_rows(value: Any, encoding: Encoding, most: float = np.inf) -> Any:
    """X as a matrix with the columns that a model was fitted on."""
    p, index = len(encoding.labels), arrays.index(value)
    if encoding.library and index is not None and value.ndim == 1 and encoding.terms[0] in index:
        value = value.to_frame().T.infer_objects()  # one row of a pandas frame
    value = frames.encode_like(value, encoding)
    X = value if _stays(value) or sparse.is_sparse(value) else arrays.numbers("X", value)
    X = X.reshape((-1, 1) if p == 1 else (1, -1)) if X.ndim == 1 else X
    if X.ndim != 2 or X.shape[1] != p:
        raise ValueError(f"X has shape {X.shape}, but the model has {p} columns")
    return _checked(X, encoding.names, most)


def read_weight(value: Any, n: int) -> Any:
    """The row weights."""
    if value is None:
        return np.ones(n)
    weight = arrays.vector("sample_weight", value, n, "rows").astype(float)
    arrays.not_negative("sample_weight", arrays.finite("sample_weight", weight))
    if not is_tracer(weight) and not weight.any():
        raise ValueError("sample_weight is all zero: at least one row must have positive weight")
    return weight if is_tracer(weight) else weight / weight.max()


def read_columns(factor: Any, bounds: Any, encoding: Encoding) -> Columns:
    """The penalty factors and the bounds."""
    p = len(encoding.labels)

    def per_column(name: str, value: Any, default: float) -> Any:
        value = default if value is None else encoding.by_name(name, value, default)
        return arrays.vector(name, value, p, "columns", scalar=True).astype(float)

    factor = per_column("penalty_factor", factor, 1)
    arrays.not_negative("penalty_factor", factor, encoding.names)
    free: Any = np.arange(p) if is_tracer(factor) else np.flatnonzero(factor == 0)
    lower = upper = None
    if bounds is not None:
        if isinstance(bounds, Mapping):
            bounds = [{key: _pair(ends)[i] for key, ends in bounds.items()} for i in (0, 1)]
        lower = per_column("bounds' lower end", _pair(bounds)[0], -np.inf)
        upper = per_column("bounds' upper end", bounds[1], np.inf)
        if not (is_tracer(lower) or is_tracer(upper)):
            if not (feasible := (lower <= upper) & (lower < np.inf) & (upper > -np.inf)).all():
                j = int(np.argmin(feasible))
                column = f"column {encoding.labels[j]!r}"
                raise ValueError(f"bounds allow no value for {column}: ({lower[j]}, {upper[j]})")
            if np.isinf(lower).all() and np.isinf(upper).all():
                lower = upper = None
    scale: Any = None
    return Columns(factor, scale, lower, upper, free if len(free) else None)


def _stays(value: Any) -> bool:
    return is_resident(value) and value.ndim == 2


def _checked(value: Any, names: tuple[str, ...] | None, most: float) -> Any:
    """Finite numbers. A resident matrix stays where it is, and a sparse one stays sparse."""
    if sparse.is_sparse(value):
        return sparse.checked(value, names, most)
    if not _stays(value):
        return arrays.finite("X", arrays.numbers("X", value), names, most)
    if jnp.iscomplexobj(value):
        raise ValueError(f"X must hold real numbers, but it holds {value.dtype} values")
    X = automatic(value) if is_spread(value) else value
    if staging():
        return X
    mesh = jax.typeof(X).sharding.mesh
    with jax.enable_x64(X.dtype.itemsize == 8), jax.sharding.use_abstract_mesh(mesh):
        sizes = np.asarray(on_host(_sizes(X)), float)
    if not (fine := sizes < most).all():
        if not is_spread(X):
            return _checked(on_host(X), names, most)
        raise ValueError(
            f"X must be finite and small enough to square, unlike column {fine.argmin()}"
        )
    return X


@jit
def _sizes(X: jax.Array) -> jax.Array:
    return jnp.abs(X).sum(0, float)


def _pair(value: Any) -> Any:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), or pairs by name, got {value!r}")
    return value

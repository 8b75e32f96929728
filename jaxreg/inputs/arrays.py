"""Turning what people pass into arrays of numbers, or saying exactly what is wrong with it."""

import difflib
import operator
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy import narwhals.stable.v2 as nw

from jaxreg.base.control import is_tracer
from jaxreg.base.devices import on_host

SQUARABLE = 1e145  # the squares of larger numbers overflow when they are summed
PLAIN = np.ndarray | jax.Array | int | float | None  # which need no look from narwhals


def numbers(name: str, value: Any) -> Any:
    """A tracer as it is, and anything else as a real NumPy array, without a copy if possible."""
    if is_tracer(value):
        return value
    if isinstance(value, list | tuple) and any(map(is_tracer, jax.tree.leaves(value))):
        return jnp.asarray(value)
    if hasattr(value, "toarray"):
        raise ValueError(f"{name} is a sparse matrix, which cannot serve here: pass .toarray()")
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: drop or fill them")
    try:
        array = on_host(value)
        if array.dtype.kind == "O" and not any(isinstance(x, str | bytes) for x in array.flat):
            array = array.astype(np.float64)
        elif array.dtype == jnp.bfloat16:
            array = array.astype(np.float32)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        found = "text" if array.dtype.kind in "OUST" else f"{array.dtype} values"
        raise ValueError(f"{name} must hold real numbers, but it holds {found}")
    return array


def index(value: Any, default: Any = None) -> Any:
    """The index of a pandas frame or series, and otherwise the default."""
    if isinstance(value, PLAIN):
        return default
    pandas = nw.dependencies.is_pandas_like_dataframe, nw.dependencies.is_pandas_like_series
    return value.index if any(check(value) for check in pandas) else default


def finite(
    name: str, array: Any, columns: Sequence[str] | None = None, most: float = np.inf
) -> Any:
    """The array, if it has no NaN, and no entry as large as `most`."""
    if is_tracer(array) or array.dtype.kind != "f":
        return array
    with np.errstate(all="ignore"):
        axes = list(range(array.ndim))
        if float(np.einsum(array, axes, array, axes, [])) < most**2:  # which needs no memory
            return array
        if (fine := np.abs(array) < np.float64(most)).all():
            return array
    where = tuple(int(i) for i in np.argwhere(~fine)[0])
    raise not_finite(name, array[where], where, columns)


def not_finite(
    name: str, value: float, where: tuple[int, ...], columns: Sequence[str] | None
) -> ValueError:
    """The error for an entry that is NaN, or too large."""
    place = "".join(f"{axis} {i}" for axis, i in zip((" at row", ", column"), where, strict=False))
    place += f" ({columns[where[1]]!r})" if columns else ""
    cause = "NaN" if np.isnan(value) else str(value)
    rule = "small enough to square" if np.isfinite(value) else "finite"
    return ValueError(f"{name} must be {rule}, but it has {cause}{place}")


def not_negative(name: str, array: Any, labels: Sequence[Any] | None = None) -> Any:
    """The array, if no entry is negative or NaN."""
    if not is_tracer(array) and not np.all(array >= 0):
        i = int(np.argmin(np.ravel(array >= 0)))
        place = f" for {labels[i]!r}" if labels else f" at index {i}" if array.ndim else ""
        raise ValueError(f"{name} must not be negative or NaN, but it is {array.flat[i]}{place}")
    return array


def vector(name: str, value: Any, length: int, of: str, scalar: bool = False) -> Any:
    """One number for each row or column of X. With `scalar`, one number may stand for all."""
    array = numbers(name, value)
    if array.ndim == 0 and scalar:
        return array + np.zeros(length, bool)
    if array.ndim == 2 and 1 in array.shape:
        array = array.reshape(-1)
    if array.shape != (length,):
        raise ValueError(f"{name} has shape {array.shape}, but X has {length} {of}")
    return array


def labels(name: str, value: Any, length: int, of: str) -> np.ndarray:
    """One label for each row or column of X, as numbers from 0 in the labels' sorted order."""
    array = on_host(value)
    if array.shape not in ((length,), (length, 1)):
        raise ValueError(f"{name} has shape {array.shape}, but X has {length} {of}")
    return distinct(name, array, "ids")[1]


def distinct(name: str, array: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values, and each entry's place among them."""
    try:
        values, ids = np.unique(array.ravel(), return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} has missing {kind}, or {kind} of mixed types") from None
    if np.any(values != values):
        raise ValueError(f"{name} has missing {kind} (NaN)")
    return values, ids


def whole_number(name: str, value: Any, least: int) -> int:
    """An integer of at least `least`."""
    whole = hasattr(value, "__index__") and not isinstance(value, bool) and np.ndim(value) == 0
    if not whole or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return operator.index(value)


def limit(name: str, value: Any, least: int) -> int:
    """A cap on a count, which fits in 32 bits. None is no cap."""
    return 2**30 if value is None else min(whole_number(name, value, least), 2**30)


def amount(name: str, value: Any, positive: bool = False) -> float:
    """One finite number that is not negative."""
    array = numbers(name, value)
    if array.ndim or not 0 <= array < np.inf or (positive and array == 0):
        kind = "positive number" if positive else "number of at least 0"
        raise ValueError(f"{name} must be one finite {kind}, got {value!r}")
    return float(array)


def choice(name: str, value: Any, options: Collection[Any], besides: str = "") -> Any:
    """One of the options. `besides` names what else the caller would have accepted."""
    if isinstance(value, str | bool | int | np.bool_ | None) and value in options:
        return value
    listed = f"{besides}one of " + ", ".join(map(repr, options))
    raise ValueError(f"{name} must be {listed}, got {value!r}{hint(value, options)}")


def some(values: Sequence[Any]) -> str:
    """The first few values, for a message."""
    return ", ".join([*map(repr, values[:6]), *["..."] * (len(values) > 6)])


def hint(word: Any, options: Collection[Any]) -> str:
    """A suggestion, if the word looks like a misspelling of an option."""
    close = difflib.get_close_matches(str(word).lower(), list(map(str, options)), 1)
    return f". Did you mean {close[0]!r}?" if close else ""


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that JAX's CPU backend can share rather than copy."""
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)

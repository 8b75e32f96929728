"""Frames that hold only numbers, read whole by their own library.

Looking at thousands of columns one by one, as narwhals does, would take longer than fitting them.
"""

import re
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals.stable.v2 as nw

from jaxreg.inputs import arrays

_POLARS_NUMBER = re.compile(r"(U?Int|Float)(8|16|32|64)|Boolean")


class Numbers(NamedTuple):
    """The values, column after column, and the columns' names."""

    values: np.ndarray
    names: tuple[str, ...]
    library: str


def read(value: Any) -> Numbers | None:
    """The frame's numbers, or None if it holds anything else, or is not such a frame."""
    if isinstance(value, arrays.PLAIN):
        return None
    if nw.dependencies.is_pandas_dataframe(value):
        values, names, library = _of_pandas(value), value.columns.tolist(), "pandas"
    elif nw.dependencies.is_polars_dataframe(value):
        values, names, library = _of_polars(value), value.columns, "polars"
    elif nw.dependencies.is_pyarrow_table(value):
        values, names, library = _of_pyarrow(value), value.schema.names, "pyarrow"
    else:
        return None
    if values is None or values.dtype.kind not in "fiub" or not values.size:
        return None
    return Numbers(values, tuple(map(str, names)), library)


def _of_pandas(frame: Any) -> Any:
    """Booleans beside numbers would come as Python objects."""
    kinds = {x.kind if isinstance(x, np.dtype) else "O" for x in set(frame.dtypes.tolist())}
    return frame.to_numpy() if kinds <= set("fiu") or kinds == {"b"} else None


def _of_polars(frame: Any) -> Any:
    plain = all(_POLARS_NUMBER.fullmatch(kind.__name__) for kind in set(map(type, frame.dtypes)))
    return frame.to_numpy() if plain else None


def _of_pyarrow(table: Any) -> Any:
    pa = nw.dependencies.get_pyarrow()
    try:
        values = table.to_tensor(row_major=False).to_numpy()
    except pa.ArrowException:  # other types, or missing values
        return None
    wrapped = values.dtype == np.int64 and pa.uint64() in table.schema.types
    return None if wrapped else values

"""Data frames of any library, as matrices of numbers."""

import collections
import decimal
import itertools
import numbers
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
lazy import narwhals.stable.v2 as nw

from jaxreg.inputs import arrays, numeric_frames
from jaxreg.inputs.encoding import Encoding, Factor

_NUMBER = re.compile(r"\s*[-+]?[$€£]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([T ].*)?")
_MOST_INDICATORS = 2**30


def as_frame(name: str, value: Any) -> nw.DataFrame[Any] | None:
    """The value as a data frame, or None if it is not one."""
    if isinstance(value, arrays.PLAIN):
        return None
    try:
        frame = nw.from_native(value, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} repeats a column name. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(f"{name} is a lazy frame: collect it first")
    return frame if isinstance(frame, nw.DataFrame) else None


def column_names(name: str, value: Any) -> tuple[str, ...] | None:
    """The value's column names, if it is a data frame."""
    frame = as_frame(name, value)
    return None if frame is None else tuple(map(str, frame.columns))


def encode(value: Any, intercept: bool, partial: bool) -> tuple[Any, Encoding | None]:
    """A frame's matrix, and how to make it again from other rows. Anything else stays as it is.

    A factor's first level gets no column. Without an intercept, that of the first factor does.
    """
    if whole := numeric_frames.read(value):
        return whole.values, Encoding(_check_distinct(whole.names), library=whole.library)
    if (frame := as_frame("X", value)) is None or 0 in frame.shape:
        return value if frame is None else np.empty(frame.shape), None
    terms, labelled = _terms(frame), _labelled(frame)
    factors: list[tuple[int, Factor]] = []
    for position, series in labelled.items():
        levels = _levels(series, partial)
        skipped = len(levels) > 1 and (intercept or bool(factors))
        factors.append((position, Factor(levels, int(skipped))))
    encoding = Encoding(terms, tuple(factors), frame.implementation.value)
    if factors:
        _check_distinct(encoding.labels)
    return _matrix(frame, encoding), encoding


def encode_like(value: Any, encoding: Encoding) -> Any:
    """The same for new rows, whose columns are matched by name."""
    whole = None if encoding.factors else numeric_frames.read(value)
    if whole and (_check_distinct(whole.names) == encoding.terms or encoding.library is None):
        return whole.values
    if (frame := as_frame("X", value)) is None:
        return value
    if encoding.library is None:  # the model was fitted on an array, so they go by position
        encoding = Encoding(_terms(frame))
    places = dict(zip(_terms(frame), frame.columns, strict=True))
    if missing := [term for term in encoding.terms if term not in places]:
        raise ValueError(
            f"X lacks the column {arrays.some(missing)}, which the model was fitted on"
        )
    if tuple(places) != encoding.terms:
        frame = frame.select(nw.col([places[term] for term in encoding.terms]))
        return encode_like(frame.to_native(), encoding)
    if strays := list(_labelled(frame, dict(encoding.factors))):
        name = encoding.terms[strays[0]]
        raise ValueError(f"X's column {name!r} holds labels, but the model was fitted on numbers")
    return _matrix(frame, encoding)


def check_aligned(X: Any, **others: Any) -> None:
    """Refuse arguments whose pandas index differs from X's, since rows are matched by position."""
    if (rows := arrays.index(X)) is None:
        return
    for name, value in others.items():
        for part in value if isinstance(value, tuple) and len(value) == 2 else [value]:
            index = arrays.index(part)
            if index is not None and len(index) == len(rows) and not rows.equals(index):
                raise ValueError(
                    f"the index of {name} differs from X's, so their rows may not match: pass "
                    f"{name}.loc[X.index], or {name}.to_numpy() to match them by position"
                )


def check_targets(names: tuple[str, ...] | None, **others: Any) -> None:
    """Refuse arguments that have the targets' names in another order, which goes by position."""
    if names is None:
        return
    for name, value in others.items():
        labels = column_names(name, value) or arrays.index(value, ())
        own = tuple(map(str, labels)) if len(labels) == len(names) else names
        if own != names and set(own) == set(names):
            raise ValueError(f"{name} must list the targets in this order: {arrays.some(names)}")


def _terms(frame: nw.DataFrame[Any]) -> tuple[str, ...]:
    return _check_distinct(tuple(map(str, frame.columns)))


def _check_distinct(names: Any) -> Any:
    if len(set(names)) < len(names):
        raise ValueError(
            f"X repeats the column name {collections.Counter(names).most_common(1)[0][0]!r}"
        )
    return names


def _labelled(frame: nw.DataFrame[Any], known: Collection[int] = ()) -> dict[int, nw.Series[Any]]:
    """The columns of labels by position, besides those known. The others must hold numbers."""
    found: dict[int, nw.Series[Any]] = {}
    for position, (name, dtype) in enumerate(frame.schema.items()):
        if _is_number(dtype):
            continue
        series = frame.get_column(name)
        if missing := series.is_null().arg_true().head(1).to_list():
            raise ValueError(f"X's column {name!r} has a missing value at row {missing[0]}")
        if position in known:
            continue
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            found[position] = series
        elif dtype.is_temporal():
            raise ValueError(f"X's column {name!r} holds dates or times: make numbers of them")
        elif not _holds_numbers(series):
            kinds = sorted({type(x).__name__ for x in series.to_list()})
            raise ValueError(
                f"X's column {name!r} must hold numbers or text, not {' and '.join(kinds)}"
            )
    return found


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or isinstance(dtype, nw.Boolean)


def _holds_numbers(series: nw.Series[Any]) -> bool:
    """For types that narwhals does not know, such as Python objects and pandas' sparse columns."""
    values = series.to_numpy()
    if values.ndim > 1 or values.dtype.kind != "O":
        return values.ndim == 1 and values.dtype.kind in "fiub"
    return all(isinstance(x, numbers.Real | decimal.Decimal | np.bool_) for x in values)


def _levels(series: nw.Series[Any], partial: bool) -> tuple[Any, ...]:
    """The labels in use, sorted unless an order is declared. Later rows may use any declared."""
    present, n, column = series.unique().to_list(), len(series), f"X's column {series.name!r}"
    if series.dtype == nw.String:
        _check_text(column, present)
    if len(present) > max(5, n // 2) or len(present) * n > _MOST_INDICATORS:
        raise ValueError(
            f"{column} has {len(present)} different labels in {n} rows, like an id: drop it, or "
            "merge its rare labels"
        )
    if series.dtype == nw.Enum or (series.dtype != nw.String and series.implementation.is_pandas()):
        used, native = set(present), series.to_native().dtype
        declared = getattr(native, "categories", None)
        declared = series.cat.get_categories() if declared is None else declared
        return tuple(level for level in declared.to_list() if partial or level in used)
    return tuple(sorted(present))


def _check_text(column: str, labels: Sequence[Any]) -> None:
    if odd := [x for x in labels if not isinstance(x, str)]:
        raise ValueError(f"{column} mixes text with other values, such as {odd[0]!r}")
    for kind, pattern in {"numbers": _NUMBER, "dates": _DATE}.items():
        others = [x for x in labels if not pattern.fullmatch(x)]
        if 2 * len(others) < len(labels):
            besides = f", and also {arrays.some(sorted(others))}" if others else ""
            raise ValueError(
                f"{column} holds {kind} stored as text{besides}: make numbers of it, or give it a "
                "categorical type if they are labels"
            )


def _matrix(frame: nw.DataFrame[Any], encoding: Encoding) -> np.ndarray:
    if not encoding.factors:
        return _numeric(frame)
    names, factors = frame.columns, dict(encoding.factors)
    plain = [t not in factors for t in range(len(names))]
    kept = list(itertools.compress(names, plain))
    values = _numeric(frame.select(nw.col(kept))) if kept else np.empty((len(frame), 0))
    dtype = np.float32 if values.dtype == np.float32 else float
    X = np.zeros((len(frame), len(encoding.labels)), dtype, order="F")
    X[:, np.repeat(plain, encoding.widths)] = values
    for t, factor in factors.items():
        series, first = frame.get_column(names[t]), encoding.widths[:t].sum() - factor.skipped
        places = {level: i for i, level in enumerate(factor.levels)}
        for level in series.unique().to_list():
            if level not in places:
                raise ValueError(
                    f"X's column {names[t]!r} has the label {level!r}, but the model was fitted "
                    f"on {arrays.some(factor.levels)}"
                )
            if places[level] >= factor.skipped:
                X[:, first + places[level]] = (series == level).to_numpy()
    return X


def _numeric(frame: nw.DataFrame[Any]) -> np.ndarray:
    """The values of columns that all hold numbers."""
    if whole := numeric_frames.read(frame.to_native()):
        return whole.values
    if frame.implementation.is_pyarrow() and (values := frame.to_numpy()).dtype.kind in "fiub":
        return values  # its own cast refuses to round a large integer
    return frame.select(nw.all().cast(nw.Float64)).to_numpy()

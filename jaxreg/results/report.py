"""What lets a result show itself."""

from typing import Any

import jax
import numpy as np
lazy import narwhals.stable.v2 as nw

from jaxreg.base.control import is_tracer
from jaxreg.base.tree import Record
from jaxreg.results.text import Summary


class Report(Record):
    """A result with a summary, which is also its table in a notebook, and a data frame."""

    def summary(self) -> Summary:
        """The main figures."""
        raise NotImplementedError

    def to_frame(self, backend: str | None = None) -> Any:
        """The whole table as a data frame.

        Args:
            backend: `"pandas"`, `"polars"` or `"pyarrow"`. By default, that of X, or else pandas.
        """
        library: Any = backend or self._library() or "pandas"
        return nw.from_dict(self._table(), backend=library).to_native()

    def _table(self) -> dict[str, Any]:
        raise NotImplementedError

    def _library(self) -> str | None:
        return None

    def _printable(self) -> bool:
        """False under tracing, and for results that `vmap` has stacked."""
        return True

    def _repr_html_(self) -> str | None:
        return self.summary().markup if self._printable() else None


def is_concrete(x: Any) -> bool:
    """Whether x is an array whose values can be read."""
    return isinstance(x, np.ndarray | np.generic | jax.Array) and not is_tracer(x)


def beside(table: dict[str, Any], names: Any, columns: Any) -> dict[str, Any]:
    """The table with more columns. One whose name is taken becomes `coef[name]`."""
    table = dict(table)
    for name, column in zip(names, columns, strict=True):
        while name in table:
            name = f"coef[{name}]"
        table[name] = column
    return table


def long(outputs: list[str], key: str, **fields: Any) -> dict[str, Any]:
    """Fields (L,) or (L, T) as columns: a row for each lambda, and for each output if any."""
    width = max(len(outputs), 1)
    table = {
        name: np.broadcast_to(np.reshape(np.asarray(x), (len(x), -1)), (len(x), width)).ravel()
        for name, x in fields.items()
        if x is not None
    }
    return ({key: outputs * len(fields["lam"])} if outputs else {}) | table

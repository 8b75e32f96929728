"""How the columns that people name stand to the columns that are fitted."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.inputs import arrays


class Factor(NamedTuple):
    """A column of labels. It has an indicator for each level but the first `skipped`."""

    levels: tuple[Any, ...]
    skipped: int

    @property
    def indicated(self) -> tuple[Any, ...]:
        """The levels that have a column."""
        return self.levels[self.skipped :]


@dataclasses.dataclass(frozen=True)
class Encoding:
    """What a result remembers of X.

    Attributes:
        terms: a data frame's column names, or the range of an array's column indices.
        factors: the terms that hold labels, each after its position.
        library: the package that the frame came from.
    """

    terms: Sequence[Any]
    factors: tuple[tuple[int, Factor], ...] = ()
    library: str | None = None

    @functools.cached_property
    def widths(self) -> np.ndarray:
        """How many columns each term has."""
        widths = np.ones(len(self.terms), int)
        for position, factor in self.factors:
            widths[position] = len(factor.indicated)
        return widths

    @functools.cached_property
    def term(self) -> np.ndarray:
        """Each column's term."""
        return np.repeat(np.arange(len(self.terms)), self.widths)

    @functools.cached_property
    def labels(self) -> Sequence[Any]:
        """Each column's name, or else its index."""
        if not self.factors:
            return self.terms
        labels = list(self.terms)
        for t, factor in reversed(self.factors):
            labels[t : t + 1] = [f"{labels[t]}[{level}]" for level in factor.indicated]
        return tuple(labels)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The labels, if they are names."""
        return tuple(self.labels) if self.library else None

    @property
    def shown(self) -> list[str]:
        """What tables and plots call each column."""
        return list(self.names or (f"x{j}" for j in range(len(self.labels))))

    def columns(self, name: str, value: Any, besides: str = "") -> np.ndarray:
        """A mask of the columns that the value lists. A factor's name stands for all of its own."""
        listed = _listed(value)
        factors = {self.terms[t]: t for t, _ in self.factors}
        whole = [x for x in listed if isinstance(x, str) and x in factors]
        mask = members(
            name, [x for x in listed if not whole or x not in whole], self.labels, besides
        )
        return mask | np.isin(self.term, [factors[x] for x in whole])

    def spread(self, name: str, value: Any, keys: Any = None) -> Any:
        """A value for each column, if it was given one for each term, or by name in a series.

        Anything else stays as it is. `keys` stands in for the index of a series.
        """
        if self._are_names(keys := arrays.index(value, ()) if keys is None else keys):
            entries = self.by_name(name, dict(zip(keys, value, strict=True)), None)
            if None in entries:
                raise ValueError(f"{name} lacks the column {self.labels[entries.index(None)]!r}")
            return entries
        if not self.factors or not hasattr(value, "__len__") or getattr(value, "ndim", 1) != 1:
            return value
        if len(value) != len(self.terms):
            return value
        entries = list(value)
        return [entries[t] for t in self.term]

    def by_name(self, name: str, value: Any, default: float | None) -> Any:
        """The same, from a mapping too. Later keys win, and the others get the default."""
        if not (isinstance(value, Mapping) or self._are_names(arrays.index(value, ()))):
            return self.spread(name, value)
        entries = np.full(len(self.labels), default, object)
        places = {label: j for j, label in enumerate(self.labels)}
        for key, entry in value.items():
            key = str(key) if str(key) in places else key
            for j in [places[key]] if key in places else np.flatnonzero(self.columns(name, [key])):
                entries[j] = default if entry is None else entry
        return entries.tolist()

    def _are_names(self, keys: Any) -> bool:
        """Whether an index names a frame's columns. Numbers do only if they are just those."""
        if not (self.library and len(keys)):
            return False
        return any(isinstance(x, str) for x in keys) or set(map(str, keys)) == set(self.terms)


def members(name: str, value: Any, names: Sequence[Any], besides: str = "") -> np.ndarray:
    """A mask of the `names` that the value lists, by name or else by position."""
    places, mask = {label: i for i, label in enumerate(names)}, np.zeros(len(names), bool)
    if all(isinstance(label, str) for label in names):
        places |= {i: i for i in range(len(names))}
    for item in _listed(value):
        plain = isinstance(item, str | int | np.integer) and not isinstance(item, bool)
        if not plain or item not in places:
            raise ValueError(
                f"{name} must be {besides}a list from {arrays.some(names)}, but it has {item!r}"
                f"{arrays.hint(item, names)}"
            )
        mask[places[item]] = True
    return mask


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]

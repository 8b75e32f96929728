"""Immutable records that JAX can trace."""

import dataclasses
from typing import Any, Self, dataclass_transform

import jax


def static(**options: Any) -> Any:
    """Declare a field that is part of the tree's structure, not a leaf."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Record:
    """A frozen dataclass and a pytree. Unflattening bypasses `__init__`, and so its checks."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        as_dataclass: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(as_dataclass)
        leaves = [f.name for f in fields if not f.metadata.get("static")]
        statics = [f.name for f in fields if f.metadata.get("static")]
        keys = [jax.tree_util.GetAttrKey(name) for name in leaves]

        def flatten(record: Record) -> tuple[list[Any], tuple[Any, ...]]:
            values = record.__dict__
            return [values[name] for name in leaves], tuple([values[name] for name in statics])

        def flatten_with_keys(record: Record) -> tuple[list[Any], tuple[Any, ...]]:
            children, structure = flatten(record)
            return list(zip(keys, children, strict=True)), structure

        def unflatten(structure: tuple[Any, ...], children: Any) -> Record:
            record = object.__new__(cls)
            record.__dict__.update(zip(leaves + statics, (*children, *structure), strict=True))
            return record

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        record = object.__new__(type(self))
        record.__dict__.update(self.__dict__, **changes)
        return record

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__dict__.items())
        return f"{type(self).__name__}({fields})"

"""The loss, and y and the offset as that loss takes them."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.base.control import is_tracer, known, namespace
from jaxreg.inputs import arrays
from jaxreg.model.cox import Cox
from jaxreg.model.custom import CustomLoss
from jaxreg.model.losses import Binomial, Family, Gaussian, Huber, Multinomial, Poisson

_BY_NAME = {kind.name: kind for kind in (Gaussian, Binomial, Poisson, Multinomial, Cox)}
FAMILIES = _BY_NAME | {kind.name: kind for kind in (Huber, CustomLoss)}


class Outcome(NamedTuple):
    """y and the offset, with the rows first. `Data` says what `joint` and `outputs` mean."""

    y: Any
    offset: Any
    classes: tuple[Any, ...] | None
    joint: bool
    outputs: int | None


def read_loss(value: Any) -> Family:
    """The family. A user's function is captured later, once the precision is known."""
    if isinstance(value, Huber):
        return value.replace(delta=value.delta * 1.0)
    if isinstance(value, Family):
        return value
    if callable(value) and not isinstance(value, type):
        unknown: Any = None
        return CustomLoss(unknown)
    return _BY_NAME[
        arrays.choice("loss", value, _BY_NAME, "Huber(delta), Cox(ties), a function, or ")
    ]()


def read_outcome(family: Family, value: Any, offset: Any, n: int, shared: bool) -> Outcome:
    """The checked y. With `shared`, its targets are fitted together."""
    classes = None
    if isinstance(family, Cox):
        y = _survival(value, n)
    elif isinstance(family, Binomial | Multinomial):
        y, classes = _classes(family, value, n)
    else:
        y = _shaped(arrays.finite("y", arrays.numbers("y", value), most=arrays.SQUARABLE), n)
    if isinstance(family, Poisson):
        arrays.not_negative("y, as counts,", y)
    several = y.ndim == 2 and not isinstance(family, Cox)
    if shared and not several:
        raise ValueError(
            "shared_support needs several targets or loss='multinomial', but y has one"
        )
    outputs = y.shape[1] if shared or isinstance(family, Multinomial) else None
    if offset is not None:
        shape = y.shape if several else (n,)
        offset = offsets(offset, shape) + np.zeros(shape)
        y = y - offset if family.location else y
    y = y if family.location else y.astype(float)
    return Outcome(y, offset, classes, outputs is not None or isinstance(family, Cox), outputs)


def offsets(value: Any, shape: tuple[int, ...]) -> Any:
    """An offset that can be added to predictions of this shape, (n,) or (n, T)."""
    offset = arrays.finite("offset", arrays.numbers("offset", value)).astype(float)
    if offset.shape == shape:
        return offset
    offset = arrays.vector("offset", offset, shape[0], "rows", scalar=True)
    return offset[:, None] if len(shape) == 2 else offset


def essentials(family: Family, y: Any, classes: Any) -> dict[str, np.ndarray]:
    """The kinds of row that every training set needs, as masks (..., n), for y as `Data` has it."""
    if is_tracer(y):
        return {}
    if classes is not None:
        shares = y if family.relative else (1 - y, y)
        return {f"of class {label!r}": x > 0 for label, x in zip(classes, shares, strict=True)}
    if isinstance(family, Cox):
        return {"with an event": y[1] > 0}
    return {"with a count above 0": y > 0} if isinstance(family, Poisson) else {}


def strata(family: Family, y: Any) -> Any:
    """What default folds should balance (n,), or None."""
    if isinstance(family, Binomial):
        return y > 0.5 if y.ndim == 1 else None
    return y.argmax(0) if family.relative else y[1] if isinstance(family, Cox) else None


def _shaped(y: Any, n: int) -> Any:
    if y.ndim not in (1, 2) or len(y) != n or y.size == 0:
        raise ValueError(f"y has shape {y.shape}, but X has {n} rows")
    return y[:, 0] if y.shape[1:] == (1,) else y


def _classes(family: Family, value: Any, n: int) -> tuple[Any, tuple[Any, ...]]:
    """y as 0 and 1, in a column for each class if it is multinomial, and the sorted labels."""
    y = _shaped(known(value), n)
    if family.relative and y.ndim == 2:
        y = arrays.not_negative("y", arrays.finite("y", arrays.numbers("y", y)))
        if not is_tracer(y) and np.abs(y.sum(1) - 1).max() > 1e-6:
            raise ValueError("y, with a column for each class, must have rows that sum to 1")
        return y, tuple(range(y.shape[1]))
    if is_tracer(y):
        if family.relative:
            raise ValueError(
                "y is traced, so its classes are unknown: pass jax.nn.one_hot(y, count)"
            )
        return y, (False, True) if y.dtype == bool else (0, 1)
    if np.ma.is_masked(value) or y.dtype.kind in "fc":
        arrays.finite("y", arrays.numbers("y", value))
    if y.dtype.kind == "U" and not isinstance(value, np.ndarray):
        y = np.asarray(value, object).reshape(y.shape)  # NumPy would spell a NaN out as text
    distinct, ids = arrays.distinct("y", y, "labels")
    classes = tuple(distinct.tolist())
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes[0]!r}")
    if not family.relative and len(classes) > 2:
        raise ValueError(
            f"y has {len(classes)} classes, but 'binomial' takes two: use 'multinomial'"
        )
    if len(classes) > max(20, n // 2):
        raise ValueError(
            f"y has {len(classes)} classes in {n} rows: it looks like a number or an id"
        )
    return np.eye(len(classes))[ids] if family.relative else ids.reshape(y.shape), classes


def _survival(value: Any, n: int) -> Any:
    """Two columns, from those, a pair of vectors, or a record array with a boolean field."""
    names = getattr(getattr(value, "dtype", None), "names", None)
    if names and len(names) == 2:
        value = tuple(value[name] for name in sorted(names, key=lambda x: value[x].dtype == bool))
    if isinstance(value, tuple) and len(value) == 2:
        value = [arrays.vector("y", part, n, "rows") for part in value]
        value = namespace(*filter(is_tracer, value)).stack(value, 1)
    y = arrays.finite("y", arrays.numbers("y", value))
    if y.shape != (n, 2):
        raise ValueError(f"y must be ({n}, 2) for 'cox', time and then event, but it is {y.shape}")
    if not is_tracer(y) and np.any(odd := (y[:, 1] != 0) & (y[:, 1] != 1)):
        i = np.argmax(odd)
        raise ValueError(
            f"y's second column must be 1 (event) or 0 (censored), but row {i} has {y[i, 1]}"
        )
    return y

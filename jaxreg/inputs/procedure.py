"""A user's procedure: handing it some of the rows, and reading its predictions."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals.stable.v2 as nw

from jaxreg.inputs import arrays, frames, sparse
from jaxreg.inputs.folds import read_scheme
from jaxreg.inputs.options import Options
from jaxreg.inputs.request import Request, request
from jaxreg.inputs.splitters import Splitter
from jaxreg.model.penalties import Lasso
from jaxreg.selection.folds import Folds
from jaxreg.selection.scheme import Scheme


class Procedure(NamedTuple):
    """A function, and its arguments for all n rows."""

    function: Callable[..., Any]
    X: Any
    y: Any
    per_row: dict[str, Any]
    n: int
    library: str | None

    @classmethod
    def of(cls, function: Any, X: Any, y: Any, per_row: dict[str, Any]) -> Procedure:
        """The checked arguments."""
        if not callable(function):
            raise ValueError(f"procedure must be a function of (X, y), got {function!r}")
        frame, X = frames.as_frame("X", X), X.tocsr() if sparse.is_sparse(X) else X
        if isinstance(X, Iterator) or not (n := _count(X)):
            raise ValueError(f"X must have rows to pick from, got {type(X).__name__}")
        per_row = {name: x for name, x in per_row.items() if x is not None}
        for name, value in per_row.items():
            if _count(value) != n:
                raise ValueError(f"{name} must have an entry for each of X's {n} rows")
        frames.check_aligned(X, y=y, **per_row)
        return cls(
            function, X, y, per_row, n, None if frame is None else frame.implementation.value
        )

    def scheme(
        self, loss: Any, folds: Any, seed: int, metric: Any, earlier: Folds | None = None
    ) -> tuple[Request, Scheme]:
        """The call of a model without columns, and how to score. Only strata change `earlier`."""
        if isinstance(folds, str) and folds == "alo":
            raise ValueError("folds='alo' does not apply to assess, which refits: use 'loo'")
        options: Options = {"loss": loss, "progress": False}
        options["sample_weight"], options["offset"] = map(self.per_row.get, _SCORED)
        call = request(np.zeros((self.n, 1)), self.y, Lasso(), np.ones(1), options).eager("assess")
        if earlier is not None and not isinstance(folds, int | np.integer | Splitter):
            folds = earlier
        return call, read_scheme(call, self.X, self.y, folds, metric, seed)

    def fit(self, rows: np.ndarray) -> Any:
        """The model from these rows."""
        others = {name: _some(value, rows) for name, value in self.per_row.items()}
        y = tuple(_some(x, rows) for x in self.y) if _is_pair(self.y) else _some(self.y, rows)
        model = self.function(_some(self.X, rows), y, **others)
        if not callable(getattr(model, "predict", None)):
            raise ValueError(f"procedure must return something with predict, not {model!r}")
        return model

    def predict(self, model: Any, rows: np.ndarray, call: Request, linear: bool) -> np.ndarray:
        """The linear predictors (outputs, rows). A `linear` model can give them as they are."""
        family, classes, data = call.job.loss, call.classes, call.job.data
        offset = {x: _some(self.per_row[x], rows) for x in self.per_row.keys() & {"offset"}}
        linear = linear and family.likelihood
        predict = getattr(model, "predict_proba", model.predict) if classes else model.predict
        found = predict(_some(self.X, rows), **offset, **({"kind": "link"} if linear else {}))
        count = data.outputs or data.targets or 1
        if classes and np.asarray(found).dtype.kind != "f":
            found = np.asarray(found).reshape(-1, 1) == np.array(classes, object)
        found = arrays.numbers(_NAME, found).astype(float)
        if classes and not data.targets and found.shape == (len(rows), count + 1):
            found = found[:, 1:]
        if found.shape[:1] != rows.shape or found.size != len(rows) * count:
            raise ValueError(
                f"{_NAME} has shape {found.shape}, but the loss {family.name!r} needs {count} "
                f"for each of {len(rows)} rows"
            )
        found = arrays.finite(_NAME, found).reshape(len(rows), count).T
        return found if linear else family.link(found)


_NAME, _SCORED = "procedure's prediction", ("sample_weight", "offset")


def guessed_loss(y: Any, classifier: bool | None = None) -> str:
    """The loss that y's form suggests. Numbers are classes only for a `classifier`."""
    if _is_pair(y) or getattr(getattr(y, "dtype", None), "names", None):
        return "cox"
    values = np.asarray(y)
    if values.size != len(values):
        return "gaussian"
    count = len(arrays.distinct("y", values, "values")[0])
    text = isinstance(values.flat[0], str | bytes | bool | np.bool_)
    if text or classifier or (classifier is None and count == 2):
        return "binomial" if count == 2 else "multinomial"
    return "gaussian"


def _is_pair(y: Any) -> bool:
    return isinstance(y, tuple) and len(y) == 2 and np.ndim(y[0]) > 0


def _count(value: Any) -> int:
    shape = getattr(value, "shape", None)
    return shape[0] if shape else len(value) if shape is None and hasattr(value, "__len__") else 0


def _some(value: Any, rows: np.ndarray) -> Any:
    """Some rows, in a container of the same kind."""
    if isinstance(value, list | tuple | range):
        return [value[i] for i in rows]
    wrapped = nw.from_native(value, pass_through=True, allow_series=True)
    return nw.to_native(wrapped[rows], pass_through=True)

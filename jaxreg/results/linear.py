"""What a fit and a path have in common: coefficients, their proof, and predictions."""

from functools import partial
from typing import Any, Literal

import jax
import numpy as np

from jaxreg.base.control import known, namespace
from jaxreg.base.devices import on_auto_axes
from jaxreg.base.numerics import dot
from jaxreg.base.programs import jit
from jaxreg.base.settings import usual_settings
from jaxreg.base.tree import static
from jaxreg.inputs import arrays, frames, sparse
from jaxreg.inputs.boundary import Boundary, boundary
from jaxreg.inputs.data import read_new_rows
from jaxreg.inputs.encoding import Encoding, members
from jaxreg.inputs.response import FAMILIES, offsets
from jaxreg.results.report import Report, is_concrete

Values = Any  # a NumPy or JAX array, whichever kind the caller passed


class Linear(Report):
    """Linear models. A path adds a leading lambda axis, and several targets a trailing one.

    Classes, and targets that share a support, add a trailing axis to `coef` and `intercept` alone.

    Attributes:
        coef: (p,), in the units of X.
        intercept: 0 if none was fitted.
        deviance: twice the loss beyond a saturated model's, with the weights rescaled to sum to the
            row count. For the Gaussian loss it is the residual sum of squares.
        df: the trace of the hat matrix, including 1 for an intercept.
        gap: the duality gap over the null model's objective.
        converged: whether the gap is within `tol`.
        n_iter: iterations, knots or Newton steps. 0 for a closed form.
        blend: the penalized fit's share in a relaxed fit, and otherwise None.
        singular_values: for ridge in closed form, those of the standardized X, (min(n, p),).
        shrinkage: for ridge in closed form, `d^2 / (d^2 + n lam)` for each singular value d.
        centre: a point amid the training rows.
        level: the prediction there.
        scale: (p,), the s by which the penalty multiplies each coefficient. 0 at a masked column.
        encoding: X's columns, and the levels of its factors.
        target_names: the column names of y, if it was a data frame.
        n_targets: the number of targets, or None if there was one problem.
        n_outputs: the number of classes, or of targets that share a support. Otherwise None.
        loss: the name of the loss.
        classes: a classifier's labels, sorted. A binomial model predicts the second.
    """

    coef: Values
    intercept: Values
    deviance: Values
    df: Values
    gap: Values
    converged: Values
    n_iter: Values
    blend: Values
    shrinkage: Values
    level: Values
    singular_values: Values
    centre: Values
    scale: Values
    penalty: Any
    encoding: Encoding = static()
    target_names: tuple[str, ...] | None = static()
    n_targets: int | None = static()
    n_outputs: int | None = static()
    loss: str = static()
    classes: tuple[Any, ...] | None = static()
    has_offset: bool = static()

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """A name for each coefficient, if X was a data frame. A factor's are `name[level]`."""
        return self.encoding.names

    @property
    def n_nonzero(self) -> Values:
        """The number of nonzero coefficients, or of columns that any class uses."""
        nonzero = abs(self.coef) > 0
        return nonzero.any(-1).sum(-1) if self.n_outputs else nonzero.sum(self._column_axis)

    @usual_settings()
    @on_auto_axes
    def predict(
        self, X: Any, *, offset: Any = None, kind: Literal["response", "link", "class"] = "response"
    ) -> Values:
        """Predictions for the rows of X: (m,), with an axis added for lambdas and for targets.

        A data frame's columns are matched by name. A model fitted with an offset needs the new
        rows' offset. The `"response"` is the mean: a probability, a count, or Cox's relative risk.
        `"link"` is the linear predictor, and `"class"` a classifier's likeliest label.
        """
        arrays.choice("kind", kind, ["response", "link", *(["class"] if self.classes else [])])
        if self.has_offset and offset is None:
            raise ValueError("offset is needed, since the model was fitted with one (0 for none)")
        frames.check_aligned(X, offset=offset)
        frames.check_targets(self.target_names, offset=offset)
        given, X, p = X, read_new_rows(X, self.encoding), self.centre.shape[-1]
        edge = boundary(given, X, self, offset)
        coef, level, centre = known(self.coef), known(self.level), known(self.centre)
        coef = namespace(coef).moveaxis(coef, self._column_axis, 0)
        if sparse.is_sparse(X):
            eta = _sparse_product(edge, X, centre, coef.reshape(p, -1))
        elif edge.traced:
            X, shift = (X, 0) if isinstance(X, jax.Array) else edge.shifted(X)
            eta = dot(X + (shift - centre), coef.reshape(p, -1))
        elif edge.mesh:
            eta = edge.run(_centred_product, X, centre, coef.reshape(p, -1))
        else:
            eta = _product_in_strips(X, centre, coef.reshape(p, -1))
        eta = eta.reshape(X.shape[0], *level.shape) + level
        if offset is not None:
            targets = level.shape[-1:] if self._column_axis == -2 else ()
            offset = offsets(offset, (len(eta), *targets))
            eta = eta + (offset[:, None] if eta.ndim > offset.ndim else offset)
        if kind == "class":
            return self._labels(edge, eta)
        if kind == "response" and FAMILIES[self.loss].likelihood:
            eta = edge.run(_mean, eta, loss=self.loss).copy()
        return edge.deliver(eta, writeable=True)

    def _labels(self, edge: Boundary, eta: Values) -> Values:
        classes = np.array(self.classes)
        index = eta.argmax(-1) if self.loss == "multinomial" else (eta > 0).astype(int)
        if classes.dtype.kind in "fiub":
            labels = namespace(index).asarray(classes)[index]
            return edge.replace(result=labels.dtype).deliver(labels, writeable=True)
        if edge.traced:
            raise TypeError("kind='class' cannot give text under jit, vmap or grad: use 'response'")
        return classes[index]

    def _model(self) -> str:
        """The penalty, the loss if it is not Gaussian, and how many targets there are."""
        targets = self.n_targets or (self.loss != "multinomial" and self.n_outputs)
        loss = "" if self.loss == "gaussian" else f", {self.loss} loss"
        return f"{self.penalty!r}{loss}" + (f", {targets} targets" if targets else "")

    @property
    def _column_axis(self) -> int:
        return -2 if self.n_targets or self.n_outputs else -1

    def _column_names(self) -> list[str]:
        return self.encoding.shown

    def _output_names(self) -> list[str]:
        """The classes or targets along the last axis of `coef`, if it has such an axis."""
        if self.loss == "multinomial":
            return list(map(str, self.classes or ()))
        count = self.n_targets or self.n_outputs
        return list(self.target_names or (f"y{t}" for t in range(count))) if count else []

    def _ridge_plots(self) -> list[str]:
        return [] if self.shrinkage is None else ["shrinkage"]

    def _library(self) -> str | None:
        return self.encoding.library

    def _standardized(self, target: Any) -> tuple[np.ndarray, str]:
        """One output's `s_j b_j`, and what to call it."""
        coef, scale = np.asarray(self.coef), np.asarray(self.scale)
        names, t = self._output_names(), self._output(target)
        label = "coefficient" if np.allclose(scale[scale > 0], 1) else "standardized coefficient"
        return (coef[..., t] * scale, f"{label} ({names[t]})") if names else (coef * scale, label)

    def _output(self, target: Any) -> int:
        """The position of the class or target to plot. Labels come before positions."""
        if not self._printable():
            raise TypeError("plot needs one concrete result, not one that is traced or stacked")
        names: Any = self.classes if self.loss == "multinomial" else self._output_names() or [0]
        return 0 if target is None else int(members("target", [target], names).argmax())

    def _of_target(self, field: Values, target: Any) -> np.ndarray:
        """One target's part of a field that several targets give a trailing axis."""
        t = self._output(target)
        return np.asarray(field)[..., t] if self.n_targets else np.asarray(field)

    def _printable(self) -> bool:
        leaves = jax.tree.leaves((self.coef, self.centre))
        return len(leaves) == 2 and all(map(is_concrete, leaves)) and self.centre.ndim == 1


def _sparse_product(edge: Boundary, X: Any, centre: Values, coef: Values) -> Values:
    if edge.traced:
        X, shift = edge.shifted(X)
        return jax.device_put(X).times(coef.T).T + dot(shift - centre, coef)
    X, shift = sparse.shifted(X, centre.astype(float))
    return X @ coef + (shift - centre) @ coef


def _product_in_strips(X: Any, centre: Values, coef: Values) -> Values:
    """A centred copy of all of X would cost more than the product."""
    X, coef = known(X), np.asarray(coef, float)
    eta, step = np.empty((len(X), coef.shape[1])), max(2**16 // len(coef), 64, 4 * coef.shape[1])
    for i in range(0, len(X), step):
        np.matmul(np.subtract(X[i : i + step], centre, dtype=float), coef, eta[i : i + step])
    return eta


@jit
def _centred_product(X: Values, centre: Values, coef: Values) -> Values:
    return dot(X - centre, coef)


@partial(jit, static_argnames="loss")
def _mean(eta: Values, loss: str) -> Values:
    return FAMILIES[loss].mean(eta[..., None])[..., 0]

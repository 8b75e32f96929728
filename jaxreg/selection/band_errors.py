"""The folds' errors of banded ridge, and their slopes, for many targets at one stretch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import each, in_rows, known, together
from jaxreg.base.numerics import dot, inner, root, take
from jaxreg.base.programs import jit
from jaxreg.design.bands import Decomposed, Form, Split, decompose

_CHUNK, SAMPLE = 256, 64  # targets at a time, and in an estimate for them all


class Landscape(NamedTuple):
    """The targets Y (T, n) at unit variance, each fold's form, and the folds' weights."""

    Y: Array
    folds: list[tuple[Form, Split]]
    weights: np.ndarray
    lams: np.ndarray

    def errors(self, stretch: np.ndarray, targets: np.ndarray, lams: Any) -> tuple[np.ndarray, Any]:
        """Their errors (K, T, L) at their own lambdas (T, L), and each fold's decomposition."""
        stretch, (total, n) = stretch.astype(self.Y.dtype), self.Y.shape
        parts = self._across(partial(decompose, stretch=stretch))
        if len(targets) > n * (1 + len(np.unique(lams)) / len(self.folds)):
            return self._by_lambda(stretch, parts, targets, lams), parts

        def fold(*args: Any) -> np.ndarray:
            chunks = runs(len(targets), total)
            found = [_errors(*args, stretch, lams[x], self.Y, targets[x]) for x in chunks]
            return np.concatenate(found)[: len(targets)]

        return np.stack(self._across(fold, parts)), parts

    def slope(self, stretch: np.ndarray, parts: Any, targets: np.ndarray, lam: Any) -> np.ndarray:
        """That of their mean error in the stretches' logarithms, from a sample of them."""
        some = np.linspace(0, len(targets) - 1, min(SAMPLE, len(self.Y))).round().astype(int)
        Y = known(self.Y)[targets[some]].T
        args = stretch.astype(Y.dtype), lam[some].astype(Y.dtype), Y
        slopes = self._across(lambda *fold: known(_slope(*fold, *args)), parts)
        return self.weights @ np.stack(slopes)

    def _by_lambda(self, stretch: Any, parts: Any, targets: np.ndarray, lams: Any) -> np.ndarray:
        """Residuals are linear in y, so one matrix serves all the targets that share a lambda."""
        maps = self._across(lambda *fold: _of_identity(*fold, stretch), parts)
        values, errors = np.unique(lams), np.empty((len(parts), *lams.shape), lams.dtype)

        def at_lambda(i: int) -> None:
            matrix, (row, column) = _matrix(maps, values[i]), np.nonzero(lams == values[i])
            chunks = runs(len(row), len(self.Y))
            found = [_squares(matrix, self.Y, targets[row[x]]) for x in chunks]
            errors[:, row, column] = np.concatenate(found)[: len(row)].T

        each(at_lambda, len(values), traced=False)
        return errors

    def _across(self, run: Callable[..., Any], *others: Any) -> list[Any]:
        """`run(form, split, ...)` for each fold, side by side."""

        def job(fold: tuple[Form, Split], *rest: Any) -> Any:
            return jax.block_until_ready(run(*fold, *rest))

        jobs = [partial(job, *args) for args in zip(self.folds, *others, strict=True)]
        return together(*jobs, traced=False)


class _Rotated(NamedTuple):
    """One fold's targets: their right sides (r, T) along the eigenvectors, and their test rows."""

    parts: Decomposed
    along: Array
    held: Array
    test_weight: Array

    def residuals(self, lam: Array) -> Array:
        """(m, T), times the roots of the weights, for one lambda or one for each target."""
        rows, inverse = self.parts.held, 1 / (self.parts.values + lam)
        fitted = dot(rows, self.along * inverse) if lam.ndim else dot(rows * inverse.T, self.along)
        return (self.held - fitted) * root(self.test_weight)[:, None]


def runs(count: int, total: int) -> np.ndarray:
    """The numbers below `count` in rows of one of two lengths, so that little is compiled."""
    size = min(total, SAMPLE) if count <= 4 * SAMPLE else _CHUNK
    return in_rows(np.arange(count), size)


def _rotated(form: Form, split: Split, parts: Decomposed, stretch: Array, Y: Array) -> _Rotated:
    seen, held = split.centred(Y)
    along = dot(parts.vectors, form.right_side(split, stretch, seen))
    return _Rotated(parts.replace(vectors=None), along, held, split.test_weight)


@jit
def _errors(
    form: Form, split: Split, parts: Decomposed, stretch: Array, lams: Array, Y: Array, some: Array
) -> Array:
    """(T, L)."""
    fold = _rotated(form, split, parts, stretch, take(Y, some).T)
    return jax.lax.map(lambda lam: jnp.sum(fold.residuals(lam) ** 2, 0), lams.T).T


@jit
def _of_identity(form: Form, split: Split, parts: Decomposed, stretch: Array) -> _Rotated:
    return _rotated(form, split, parts, stretch, jnp.eye(len(form.Z), dtype=stretch.dtype))


@jit
def _matrix(maps: list[_Rotated], lam: Array) -> Array:
    """(K, m, n), from y to each fold's residuals."""
    return jnp.stack([fold.residuals(lam) for fold in maps])


@jit
def _squares(matrix: Array, Y: Array, some: Array) -> Array:
    """(T, K)."""
    residuals = inner(matrix.reshape(-1, Y.shape[1]), take(Y, some))
    return jnp.sum(residuals.reshape(len(matrix), -1, len(some)) ** 2, 1).T


@jit
def _slope(
    form: Form, split: Split, parts: Decomposed, stretch: Array, lam: Array, Y: Array
) -> Array:
    """A Newton step from the solution leaves it where it is, and has its derivative."""
    seen, held = split.centred(Y)
    x = parts.solve(lam, form.right_side(split, stretch, seen))

    def error(stretch: Array) -> Array:
        inside, fitted = form.times(split, stretch, x)
        left = form.right_side(split, stretch, seen) - inside - lam * x
        fitted += dot(parts.held, dot(parts.vectors, left) / (parts.values + lam))
        return dot(split.test_weight, (held - fitted) ** 2).mean()

    return jax.grad(error)(stretch) * stretch

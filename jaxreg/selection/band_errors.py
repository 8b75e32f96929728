"""The folds' errors of banded ridge, and their slopes, for many targets at one stretch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.base.control import each, in_rows, known, together
from jaxreg.base.numerics import at, dot, inner, put, root, take
from jaxreg.base.programs import jit
from jaxreg.design.bands import Decomposed, Form, Split, decompose

_CHUNK, _SAMPLE = 256, 64  # targets at a time, and in an estimate for them all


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

    def slopes(self, stretch: np.ndarray, parts: Any, targets: np.ndarray, lam: Any) -> np.ndarray:
        """Those of each one's error in the stretches' logarithms, (T, B)."""
        Y = known(self.Y)[targets].T
        args = stretch.astype(Y.dtype), lam.astype(Y.dtype), Y
        slopes = self._across(lambda *fold: known(_slope(*fold, *args)), parts)
        return np.tensordot(self.weights, slopes, 1)

    def _by_lambda(self, stretch: Any, parts: Any, targets: np.ndarray, lams: Any) -> np.ndarray:
        """Residuals are linear in y, so one matrix serves all the targets that share a lambda."""
        maps = self._across(lambda *fold: _of_identity(*fold, stretch), parts)
        values, errors = np.unique(lams), np.empty((len(parts), *lams.shape), lams.dtype)

        def at_lambda(i: int) -> None:
            row, column = np.nonzero(lams == values[i])
            distinct, place = np.unique(targets[row], return_inverse=True)
            chunks = in_rows(np.resize(distinct, len(self.Y)), _CHUNK)
            found = _squares(maps, values[i], self.Y, chunks, -(-len(distinct) // _CHUNK))
            errors[:, row, column] = known(found)[:, place]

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
    """The numbers below `count`, in rows whose length only depends on the total."""
    return in_rows(np.arange(count), min(total, _CHUNK // 2))


def sample(count: int, total: int) -> np.ndarray:
    """Evenly spaced numbers below `count`, as many as a sample of the total has."""
    return np.linspace(0, count - 1, min(total, _SAMPLE)).round().astype(int)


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
def _squares(maps: list[_Rotated], lam: Array, Y: Array, chunks: Array, count: Array) -> Array:
    """The errors (K, T) of the targets in the first `count` chunks."""
    matrix = jnp.concatenate([fold.residuals(lam) for fold in maps])

    def chunk(i: Array, found: Array) -> Array:
        residuals = inner(matrix, take(Y, at(chunks, i))).reshape(len(maps), -1, _CHUNK)
        return put(found, i, jnp.sum(residuals**2, 1), 1)

    found = jax.lax.fori_loop(0, count, chunk, jnp.zeros((len(maps), *chunks.shape), Y.dtype))
    return found.reshape(len(maps), -1)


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
        return dot(split.test_weight, (held - fitted) ** 2).sum()

    return jax.grad(error)(jnp.tile(stretch, (len(lam), 1))) * stretch

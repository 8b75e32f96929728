"""One training set's ridge system, as a function of how far each band of columns is stretched.

Ridge with the lambda `lam / stretch[b]` on band b predicts `held (A + lam)^-1 c`. Where there are
more columns than rows, A is the kernel of the training rows, and otherwise the Gram matrix. Either
way, the work on X is done once for all stretches. Targets Y are (n, T).
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg.base.numerics import apart, dot, root, symmetric, take, weighted_sum
from jaxreg.base.programs import jit
from jaxreg.base.tree import Record
from jaxreg.design.forms import Rows


class Split(Record):
    """Some rows, padded with weights of 0. Those sum to 1, and `centring` is them or else 0."""

    train: Any
    weight: Array
    centring: Array
    test: Any
    test_weight: Array

    def spread(self, x: Array, n: int) -> Array:
        """The transpose of `centred`'s first part: from x (r, T) to all n rows."""
        x = x * root(self.weight)[:, None]
        x -= self.centring[:, None] * x.sum(0)
        return jnp.zeros((n, x.shape[1]), x.dtype).at[self.train].add(x)

    def centred(self, Y: Array) -> tuple[Array, Array]:
        """The training rows of Y times the weights' roots, and its test rows, less the mean."""
        spread = jnp.zeros(len(Y), Y.dtype).at[self.train].add(self.centring)
        mean = dot(spread, Y)
        return (take(Y, self.train) - mean) * root(self.weight)[:, None], take(Y, self.test) - mean


class Kernels(Record):
    """Each band's kernel (B, n, n), which all splits share, and Z with its columns' bands."""

    Z: Array
    band: Array
    kernels: Array

    def on(self, split: Split) -> Kernels:
        """Itself."""
        return self

    def system(self, split: Split, stretch: Array) -> tuple[Array, Array]:
        """A and `held`."""
        across = take(weighted_sum(stretch, self.kernels), split.train, 1)
        across -= dot(across, split.centring)[:, None]
        across, roots = across * root(split.weight), root(split.weight)
        seen = take(across, split.train)
        mean = dot(split.centring, seen)
        return (seen - mean) * roots[:, None], take(across, split.test) - mean

    def times(self, split: Split, stretch: Array, x: Array) -> tuple[Array, Array]:
        """Their products with x (r, T), where each target has a stretch of its own (T, B)."""
        n = len(self.Z)
        by_band = dot(self.kernels.reshape(-1, n), split.spread(x, n))
        return split.centred(jnp.sum(stretch.T[:, None] * by_band.reshape(-1, n, x.shape[1]), 0))

    def right_side(self, split: Split, stretch: Array, seen: Array) -> Array:
        """c (r, T), from the training part of `Split.centred`."""
        return seen

    def coefficients(self, split: Split, stretch: Array, x: Array) -> Array:
        """Those of Z (T, p), from solutions x (r, T) on all rows."""
        return dot(apart(split.spread(x, len(self.Z)).T), self.Z) * take(stretch, self.band)


class Grams(Record):
    """The same methods by the Gram matrix. `on` works out that of one split, and its means."""

    Z: Array
    band: Array
    gram: Any
    mean: Any

    def on(self, split: Split) -> Grams:
        """The form for this split."""
        mean, gram = _moments(self.Z, split)
        return self.replace(gram=gram, mean=mean)

    def system(self, split: Split, stretch: Array) -> tuple[Array, Array]:
        """A and `held`."""
        roots = take(root(stretch), self.band)
        return self.gram * roots * roots[:, None], (take(self.Z, split.test) - self.mean) * roots

    def times(self, split: Split, stretch: Array, x: Array) -> tuple[Array, Array]:
        """Their products with x (r, T)."""
        roots = take(root(stretch), self.band, 1).T
        held = take(self.Z, split.test) - self.mean
        return roots * dot(self.gram, roots * x), dot(held, roots * x)

    def right_side(self, split: Split, stretch: Array, seen: Array) -> Array:
        """c (r, T), from the training part of `Split.centred`."""
        spread = split.spread(seen, len(self.Z))
        return (dot(spread.T, self.Z) * take(root(stretch), self.band, -1)).T

    def coefficients(self, split: Split, stretch: Array, x: Array) -> Array:
        """Those of Z (T, p), from solutions x (r, T) on all rows."""
        return x.T * take(root(stretch), self.band)


Form = Kernels | Grams


class Decomposed(Record):
    """A's eigenvalues (r, 1) and eigenvectors (as rows), and the held-out rows in their terms."""

    values: Array
    vectors: Array
    held: Array

    def solve(self, lam: Array, c: Array) -> Array:
        """`(A + lam)^-1 c`, with a lambda for each column of c."""
        return dot(self.vectors.T, dot(self.vectors, c) / (self.values + lam))


@jit
def decompose(form: Form, split: Split, stretch: Array) -> Decomposed:
    """The split's system at this stretch."""
    A, held = form.system(split, stretch)
    values, vectors = jnp.linalg.eigh(A, symmetrize_input=False)
    return Decomposed(jnp.maximum(values, 0)[:, None], vectors.T, dot(held, vectors))


@jit
def kernel(columns: Array) -> Array:
    """That of some columns (n, m)."""
    return symmetric(columns, columns)


@jit
def _moments(Z: Array, split: Split) -> tuple[Array, Array]:
    seen = take(Z, split.train)
    mean = dot(split.centring, seen)
    return mean, Rows.about(seen, split.weight, mean).gram()

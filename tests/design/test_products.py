"""The products that are not taken in the plain way."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from jaxreg.base.numerics import inner, symmetric
from jaxreg.base.tiles import gram_by_tiles
from jaxreg.design.forms import Rows
from jaxreg.model.losses import Multinomial
from tests.truth import close

screen = jax.jit(Rows.screen)
in_tiles = jax.jit(lambda Z, classes, w: gram_by_tiles(Z, classes, 5, lambda j, k: w[j, k]))


@given(st.integers(0, 999), st.integers(-50, 30), st.integers(0, 6), st.integers(0, 60))
def test_the_screens_error_is_within_its_bound(seed, scale, level, spread):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(50, 30)) + 10.0**level) * 10.0**scale
    weight = np.exp(-spread * rng.random(50)) * (np.arange(50) > 4)
    weight /= weight.sum()
    centre, r = weight @ X, weight * rng.normal(size=(3, 50))
    unit = 1 / np.sqrt(weight @ (X - centre) ** 2)
    with jax.enable_x64(True):
        found, bound = map(
            np.asarray, screen(Rows(X, weight, centre, unit, rough=X.T.astype("f")), r)
        )
    assert np.all(np.abs(found - r @ (X - centre) * unit).max(1) <= bound)
    assert level or spread or scale < -30 or bound.max() < 1e-4


@pytest.mark.parametrize("axis", [0, 1])
def test_mirrored_blocks(axis, x64):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(1500, 301)), rng.normal(size=(1500, 1))
    a, b = (np.moveaxis(x, 0, axis) for x in (X * weight, X))
    close(jax.jit(symmetric, static_argnums=2)(a, b, axis), (X * weight).T @ X, 1e-12)


@pytest.mark.parametrize("shape", [(300,), (1, 1, 300), (5, 300), (4, 6, 300), (40, 300)])
@pytest.mark.parametrize("dtype", ["f", "d"])
def test_few_vectors_go_as_columns(shape, dtype, x64):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=shape).astype(dtype), rng.normal(size=(70, 300)).astype(dtype)
    close(jax.jit(inner)(a, b), a @ b.T, 1000 * np.finfo(dtype).eps)


@given(st.integers(0, 999), st.booleans())
def test_tiles_for_any_runs_of_classes(seed, in_order):
    rng = np.random.default_rng(seed)
    Z, weight = rng.normal(size=(23, 7)), rng.normal(size=(4, 4, 7))
    weight, classes = weight + weight.swapaxes(0, 1), rng.choice(4, 23, p=rng.dirichlet([1] * 4))
    classes = np.sort(classes) if in_order else classes
    with jax.enable_x64(True):
        found = np.asarray(in_tiles(Z, classes, weight))
    close(found, np.einsum("ji,ki,jki->jk", Z, Z, weight[classes][:, classes]), 1e-12)


def test_a_large_multinomial_hessian_and_its_derivative(x64):
    rng = np.random.default_rng(0)
    Z, eta, weight = rng.normal(size=(300, 9001)), rng.normal(size=(3, 9001)), rng.random(9001)
    output = np.sort(rng.integers(3, size=300))

    def by_hand(eta):
        p = softmax(eta, 0)[output]
        own = (Z * weight * (p + 0.1)) @ Z.T * (output[:, None] == output)
        return own - (Z * weight * p) @ (Z * p).T

    def gram(eta, Z):
        return Multinomial().on(0 * eta, weight).gram(eta, Z, output, 0.1)

    close(jax.jit(gram)(eta, Z), by_hand(eta), 1e-10)
    slope = jax.jit(jax.grad(lambda t, Z: gram(t * eta, Z)[5, -5]))(1.0, Z)
    close(slope, (by_hand(1.0001 * eta) - by_hand(0.9999 * eta))[5, -5] / 2e-4, 1e-6)


def test_strips_count_each_row_once(x64):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(9001, 3)), rng.random(9001)
    close(jax.jit(Rows.gram)(Rows.about(X, weight, np.zeros(3))), X.T * weight @ X, 1e-12)

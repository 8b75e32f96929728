"""The products that are not taken in the plain way."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxreg.base.numerics import symmetric
from jaxreg.design.forms import Rows, weighted_gram
from tests.truth import close

screen = jax.jit(Rows.screen)


@given(st.integers(0, 999), st.integers(-50, 30), st.integers(0, 6), st.integers(0, 60))
def test_the_screens_error_is_within_its_bound(seed, scale, level, spread):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(50, 30)) + 10.0**level) * 10.0**scale
    weight = np.exp(-spread * rng.random(50)) * (np.arange(50) > 4)
    weight /= weight.sum()
    centre, r = weight @ X, weight * rng.normal(size=(3, 50))
    unit = 1 / np.sqrt(weight @ (X - centre) ** 2)
    with jax.enable_x64(True):
        found, bound = map(np.asarray, screen(Rows(X, weight, centre, unit, X.astype("f")), r))
    assert np.all(np.abs(found - r @ (X - centre) * unit).max(1) <= bound)
    assert level or spread or scale < -30 or bound.max() < 1e-4


@pytest.mark.parametrize("axis", [0, 1])
def test_mirrored_blocks(axis, x64):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(1500, 301)), rng.normal(size=(1500, 1))
    a, b = (np.moveaxis(x, 0, axis) for x in (X * weight, X))
    close(jax.jit(symmetric, static_argnums=2)(a, b, axis), (X * weight).T @ X, 1e-12)


def test_strips_count_each_row_once(x64):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(9001, 3)), rng.random(9001)
    close(jax.jit(weighted_gram)(X, weight), X.T * weight @ X, 1e-12)

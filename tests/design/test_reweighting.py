"""Moments under `vmap` over weights, against a loop in NumPy."""

import operator

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.design.data import Data
from jaxreg.design.moments import summarize
from tests.truth import close, problem, violation


def moments(X, weight, full):
    found = summarize(Data(X, X[:, 0], weight, None), full)
    return found.x_mean, found.xx


def centred(X, weight, full):
    mean = weight @ X / weight.sum()
    products = (X - mean).T * weight @ (X - mean)
    return mean, products if full else np.diag(products)


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("level", [0, 1e7], ids=["near zero", "far from zero"])
def test_many_weights_keep_every_digit(full, level, x64):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(30, 5)), rng.poisson(1.0, (70, 30)).astype(float)
    X[:, 1], weights[3, 10:] = 0, 0
    X[:10, 2] += level  # in the only rows of lane 3
    mean, sums = jax.vmap(moments, (None, 0, None))(X, weights, full)
    for lane, weight in enumerate(weights):
        expected = centred(X, weight, full)
        size = np.sqrt(centred(X, weight, False)[1]).clip(1e-300)
        size = np.outer(size, size).clip(1e-300) if full else (size**2).clip(1e-300)
        close(mean[lane], expected[0], 1e-13)
        assert np.abs((sums[lane] - expected[1]) / size).max() < 1e-13


def test_a_row_without_weight_may_be_too_large_to_square():
    rng = np.random.default_rng(2)
    X, weights = rng.normal(size=(12, 3)).astype(np.float32), rng.uniform(size=(64, 12))
    X[0, 1], weights[:, 0] = 1e25, 0
    sums = jax.vmap(moments, (None, 0, None))(X, weights, True)[1]
    close(sums, [centred(X[1:], weight[1:], True)[1] for weight in weights], 1e-5)


def test_bootstrap_lanes_meet_their_optimality_conditions(x64):
    X, y = problem()
    counts = np.random.default_rng(0).multinomial(40, np.full(40, 1 / 40), 64)
    fits = jax.vmap(lambda w: jaxreg.fit(X, y, jaxreg.Lasso(), 0.05, sample_weight=w))(counts)
    for lane, weight in enumerate(counts):
        fit = jax.tree.map(operator.itemgetter(lane), fits)
        assert violation(X, y, fit, sample_weight=weight) < 1e-12


def test_weights_within_data_sets(x64):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(2, 12, 3)), rng.uniform(size=(64, 12))
    inner = jax.vmap(moments, (None, 0, None))
    sums = jax.vmap(inner, (0, None, None))(X, weights, True)[1]
    close(sums, [[centred(x, weight, True)[1] for weight in weights] for x in X], 1e-13)

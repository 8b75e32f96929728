"""Banded ridge."""

import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.truth import close, problem, ridge, slow


@pytest.mark.parametrize(
    ("shape", "intercept", "targets"),
    [
        ((40, 9), True, 3),
        ((40, 60), True, 200),  # enough to share each lambda's matrix
        slow((40, 9), False, 200),
        slow((40, 60), False, 3),
    ],
)
def test_fits_and_errors_are_those_of_ridge_at_the_reported_lambdas(shape, intercept, targets):
    (X, Y), w, band = (
        problem(shape, targets=(targets,)),
        1.0 + np.arange(40) % 3,
        np.arange(shape[1]) // 3 % 3,
    )
    folds, options = jaxreg.blocked(3, gap=2), {"sample_weight": w, "fit_intercept": intercept}
    found = jaxreg.cv(X, Y, jaxreg.Ridge(), bands=band, folds=folds, search=8, **options)
    variance = np.average((X - np.average(X, 0, w)) ** 2, 0, w)
    for t, y in enumerate(Y.T):
        factor = found.lam_min[band, t] * variance
        b, b0 = ridge(X, y, 1, w, factor, intercept)
        close(found.predict(X)[:, t], X @ b + b0, 1e-6)
        for k, (train, test) in enumerate(folds.split(X)):
            b, b0 = ridge(X[train], y[train], 1, w[train], factor, intercept)
            error = np.average((y - X @ b - b0)[test] ** 2, weights=w[test])
            close(found.fold_errors[k, t], error, 1e-3)  # the search is in float32
    assert found.select().converged.all()
    assert found.to_frame().shape == (3 * targets, 4)


def test_each_target_shrinks_away_its_bands_of_noise():
    rng, band = np.random.default_rng(0), np.repeat(["a", "b", "noise"], [10, 10, 130])
    X = rng.normal(size=(600, 150))
    Y = np.c_[X[:, :10].sum(1), X[:, 10:20].sum(1)] + rng.normal(size=(600, 2))
    found = jaxreg.cv(X[:100], Y[:100], jaxreg.Ridge(), bands=band, folds=5)
    assert found.bands == ("a", "b", "noise")
    assert np.all(np.delete(found.lam_min / found.lam_min.diagonal(), [0, 3]) > 30)
    assert np.mean((Y - found.predict(X))[100:] ** 2) < 1.35
    assert [x.get_text() for x in found.plot().get_yticklabels()] == list(found.bands)


@pytest.mark.slow
def test_the_gradient_reaches_the_best_of_a_fine_grid():
    X, y = problem((40, 9), correlation=0.2)
    band, options = np.arange(9) // 3, {"folds": 4, "standardize": False}
    found = jaxreg.cv(X, y, jaxreg.Ridge(), bands=band, **options)
    ratios = np.geomspace(0.1, 1e5, 7)
    best = min(
        jaxreg.cv(
            X, y, jaxreg.Ridge(), penalty_factor=np.array([1, a, b])[band], **options
        ).error.min()
        for a in ratios
        for b in ratios
    )
    assert found.error < 1.01 * best


@pytest.mark.slow
def test_frames_constant_bands_and_exact_data():
    X = problem((40, 4))[0]
    frame = pd.DataFrame(X).add_prefix("c").assign(kind=list("uvwx") * 10, flat=1.0)
    found = jaxreg.cv(frame, X @ [1, 2, 0, 0], jaxreg.Ridge(), bands=[0, 0, 1, 1, 2, 3], folds=4)
    close(found.select().coef, [1, 2, 0, 0, 0, 0, 0, 0], 1e-8)
    assert "mse" in found.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": jaxreg.Lasso()}, "needs the penalty Ridge"),
        ({"bands": [0, 1]}, "bands has shape"),
        ({"loss": "poisson"}, "does not apply"),
        ({"metric": "mae"}, "cannot take"),
        ({"lams": [0, 1]}, "positive values"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.cv(*problem(), **{"penalty": jaxreg.Ridge(), "bands": np.arange(6) // 3} | options)


def test_a_few_targets_that_need_another_band_get_it():
    rng, band = np.random.default_rng(0), np.repeat(range(3), [8, 8, 84])
    X, odd = rng.normal(size=(1060, 100)), np.arange(400) % 100 == 7
    Y = X @ (rng.normal(size=(100, 400)) * (band[:, None] == odd)) + rng.normal(size=(1060, 400))
    cv = jaxreg.cv(X[:60], Y[:60], jaxreg.Ridge(), bands=band, folds=3)
    error = np.mean((Y[60:] - cv.predict(X[60:])) ** 2, 0)
    assert error[odd].mean() < 1.2 * error[~odd].mean() < 1.7

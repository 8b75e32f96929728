import numpy as np
import pytest

import jaxreg
from tests.truth import TALL, WIDE, close, problem, ridge, slow, violation

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
RAW = {"standardize": False}
shapes = pytest.mark.parametrize("shape", [TALL, WIDE, (20, 20)])


@shapes
def test_singular_values_and_shrinkage(shape):
    X, y = problem(shape)
    d = np.linalg.svd((X - X.mean(0)) / X.std(0), compute_uv=False)
    path = jaxreg.path(X, y, jaxreg.Ridge())
    close(path.singular_values, d)
    close(path.shrinkage, d**2 / (d**2 + len(y) * path.lams[:, None]))
    close(path.df, 1 + path.shrinkage.sum(1))
    close(path[7].shrinkage, path.shrinkage[7])
    assert path.df[0] < 1.01
    assert path.df[-1] - 1 > 0.999 * min(shape[0] - 1, shape[1])


@shapes
@pytest.mark.parametrize("offset", [0, 1e6])
def test_least_squares_has_minimum_norm(shape, offset):
    X, y = problem(shape)
    X[:, 2], X[:, 4] = X[:, 0] - 3 * X[:, 1], X[:, 3]
    X[1] = X[0]
    fit = jaxreg.fit(X + offset, y, jaxreg.Ridge(), 0, **RAW)
    close(fit.coef, ridge(X, y, 0)[0], 1e-7)
    close(fit.df, 1 + np.linalg.matrix_rank(X - X.mean(0)))


@pytest.mark.parametrize("shape", [(200, 40), (30, 40)])
def test_columns_of_very_different_sizes(shape):
    X, y = problem(shape)
    X = X * 10 ** np.random.default_rng(0).uniform(-8, 8, shape[1])
    path = jaxreg.path(X, y, jaxreg.Ridge(), [1e6, 1, 1e-6, 1e-12, 0], **RAW)
    assert max(violation(X, y, fit, **RAW) for fit in path) < 1e-9
    for fit in path:
        Z = np.vstack([(X - X.mean(0)) / np.sqrt(len(y)), np.sqrt(fit.lam) * np.eye(40)])
        U, d, _ = np.linalg.svd(Z / np.linalg.norm(Z, axis=0), full_matrices=False)
        close(fit.df, 1 + np.sum(U[: len(y), d > 1e-13] ** 2), 1e-4)


@shapes
@pytest.mark.parametrize("fit_intercept", [True, slow(False)])
@pytest.mark.parametrize("fancy", [False, True])
def test_leave_one_out_against_refits(shape, fit_intercept, fancy):
    X, y = problem(shape)
    rng, (n, p), lams = np.random.default_rng(1), shape, [3, 0.1, 1e-7]
    w, factor = np.ones(n), np.ones(p)
    if fancy:
        w, factor = rng.exponential(size=n), rng.uniform(0.5, 2, p)
        w[3], factor[:2] = 0, 0
    expected = np.zeros((n, 3))
    for i, k in np.ndindex(n, 3):
        b, b0 = ridge(X, y, lams[k], w * (np.arange(n) != i), factor, fit_intercept)
        expected[i, k] = (y[i] - b0 - X[i] @ b) ** 2
    options = {"sample_weight": w, "penalty_factor": factor, "fit_intercept": fit_intercept}
    cv = jaxreg.cv(X, y, jaxreg.Ridge(), lams, folds="loo", **options, **RAW)
    close(cv.fold_errors, expected, 1e-7)


@pytest.mark.parametrize("factor", [0, 1])
def test_leave_one_out_with_a_column_for_one_row(factor):
    X, y = problem()
    X[:, 5] = np.arange(40) == 7
    options = {"penalty_factor": [1, 1, 1, 1, 1, factor], **RAW}
    fast, refits = (
        jaxreg.cv(X, y, jaxreg.Ridge(), [1, 0.01, 0], folds=folds, **options)
        for folds in ("loo", np.arange(40))
    )
    close(fast.fold_errors, refits.fold_errors)

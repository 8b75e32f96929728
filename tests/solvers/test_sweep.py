"""Working sets, changes of method, warm starts and early ends."""

import jax
import numpy as np
import pytest

import jaxreg
from tests.truth import PENALTIES, TALL, WIDE, close, problem, slow, violation


@pytest.mark.parametrize("l1_ratio", [1, slow(0.5), slow(0.002)])
def test_wide_data_at_any_support_size(l1_ratio):
    X, y = problem((30, 2000), correlation=0.3)
    path = jaxreg.path(X, y, jaxreg.ElasticNet(l1_ratio))
    assert max(violation(X, y, fit) for fit in path) < 1e-10
    assert (path.n_nonzero.max() > 500) == (l1_ratio < 0.01)
    fit = jaxreg.fit(X, y, jaxreg.ElasticNet(l1_ratio), path.lams[-1])
    close(fit.coef, path.coef[-1], 1e-8)
    Z = ((X - X.mean(0)) / X.std(0))[:, fit.coef != 0]
    d = np.linalg.svd(Z / np.sqrt(30), compute_uv=False)
    close(fit.df, 1 + np.sum(d**2 / (d**2 + fit.lam * (1 - l1_ratio))), 1e-7)


def test_the_homotopy_alone_is_exact_on_a_matrix_in_uneven_strips():
    X, y = problem((800, 731), correlation=0.8)
    path = jaxreg.path(X, y, jaxreg.Lasso(), np.geomspace(0.5, 1e-4, 6), solver="homotopy")
    assert path.n_iter.sum() > path.n_nonzero[-1] > 600  # so some columns left again
    assert max(violation(X, y, fit) for fit in path) < 1e-10


@pytest.mark.parametrize("shape", [slow((1300, 1100)), (700, 900)])
def test_working_sets_grow(shape):
    X, y = problem(shape, correlation=0.1)
    path = jaxreg.path(X, y, jaxreg.Lasso(), np.geomspace(0.5, 1e-3, 12))
    assert path.n_nonzero[-1] > 512
    assert max(violation(X, y, fit) for fit in path) < 1e-10
    close(jaxreg.fit(X, y, jaxreg.Lasso(), path.lams[5]).coef, path.coef[5])


@pytest.mark.slow
def test_screening_in_float32_misses_no_column():
    X, y = problem((55, 20_000), correlation=0.3)
    plain = jaxreg.path(X, y, jaxreg.Lasso(), 30)
    assert max(violation(X, y, fit) for fit in plain) < 1e-10
    for scale in 1e-60, 1e60:  # beyond float32's range
        close(jaxreg.path(X * scale, y, jaxreg.Lasso(), 30).coef * scale, plain.coef)
    # Float32 cannot tell these apart, and they are more than a working set.
    X[:, 1000:2000] = X[:, [np.abs(plain.coef[1]).argmax()]] + 1e-8 * X[:, 1000:2000]
    assert max(violation(X, y, fit) for fit in jaxreg.path(X, y, jaxreg.Lasso(), 30)) < 1e-10


@pytest.mark.parametrize(
    ("penalty", "options"),
    [
        slow(jaxreg.GroupLasso(np.arange(450) // 3), {}),
        slow(jaxreg.Bridge(1.5), {}),
        slow(jaxreg.Ridge(), {"bounds": (-0.01, 0.1)}),
        slow(jaxreg.ElasticNet(0.5), {"penalty_factor": np.arange(450) > 2, "bounds": (0, 1)}),
    ],
)
def test_other_penalties_with_many_columns(penalty, options):
    X, y = problem((640, 450))
    path = jaxreg.path(X, y, penalty, np.geomspace(1, 0.03, 10), **options)
    assert path.converged.all()
    close(path.coef[-1], jaxreg.fit(X, y, penalty, 0.03, solver="newton", **options).coef, 1e-8)


@pytest.mark.slow
def test_elastic_net_with_many_columns():
    (X, y), folds, penalty = problem((640, 450)), np.arange(640) % 4, jaxreg.ElasticNet(0.5)
    cv = jaxreg.cv(X, y, penalty, np.geomspace(1, 1e-3, 30), folds=folds)
    assert cv.converged.all()
    assert max(violation(X, y, fit) for fit in cv.path) < 1e-10
    Z = (X - X.mean(0)) / X.std(0) / np.sqrt(640)
    for fit in cv.path[::7]:
        d = np.linalg.svd(Z[:, fit.coef != 0], compute_uv=False)
        close(fit.df, 1 + np.sum(d**2 / (d**2 + fit.lam / 2)))
    exact = jaxreg.path(X, y, penalty, cv.lams, sample_weight=folds > 0)
    assert max(violation(X, y, fit, sample_weight=folds > 0) for fit in exact) < 1e-10
    close(cv.fold_errors[0], np.mean((y - exact.predict(X).T)[:, folds == 0] ** 2, 1), 1e-5)


@pytest.mark.parametrize("solver", ["auto", "homotopy"])
def test_lasso_down_to_zero_on_wide_data(solver):
    X, y = problem(WIDE)
    path = jaxreg.path(X, y, jaxreg.Lasso(), [0.1, 1e-4, 1e-12, 0], solver=solver)
    close(path[-1].predict(X), y)
    assert list(path.df[1:]) == [20] * 3


@pytest.mark.parametrize("noise", [1e-4, 1e-7, 1e-10, 1e-14])
@pytest.mark.parametrize("penalty", PENALTIES[1:])
def test_nearly_duplicate_columns(penalty, noise):
    X, y = problem((40, 30))
    X[:, 15:] = X[:, :15] + noise * np.random.default_rng(1).normal(size=(40, 15))
    path = jaxreg.path(X, y, penalty)
    assert max(violation(X, y, fit) for fit in path) < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["ista", "fista"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_proximal_gradient_alone_solves_ordinary_problems(penalty, solver):
    X, y = jaxreg.datasets.diabetes()
    cv, exact = jaxreg.cv(X, y, penalty, solver=solver), jaxreg.cv(X, y, penalty)
    assert cv.converged.all()
    close(cv.error, exact.error, 1e-3)


def test_momentum_saves_iterations():
    X, y = problem(correlation=0.99)
    slow, quick = (jaxreg.fit(X, y, jaxreg.Lasso(), 1e-4, solver=s) for s in ("ista", "fista"))
    assert quick.n_iter < slow.n_iter / 3


def test_opposite_columns():
    x, y = problem((40, 1))
    X = np.c_[x, -x]
    assert violation(X, y, jaxreg.fit(X, y, jaxreg.Lasso(), 0.01, solver="fista")) < 1e-5


@pytest.mark.parametrize("solver", ["auto", "fista"])
@pytest.mark.parametrize("shape", [TALL, slow(WIDE)])
def test_warm_starts(shape, solver):
    X, y = problem(shape)
    cold = jaxreg.fit(X, y, jaxreg.Lasso(), 0.02, solver=solver)
    assert jaxreg.fit(X, y, jaxreg.Lasso(), 0.02, solver=solver, init=cold).n_iter < cold.n_iter / 2
    poor = np.random.default_rng(0).normal(size=shape[1])
    fit = jaxreg.fit(X, y, jaxreg.Lasso(), 0.02, solver=solver, init=poor)
    close(fit.coef, cold.coef, 1e-9 if solver == "auto" else 1e-2)


@pytest.mark.parametrize("penalty", [PENALTIES[1], slow(PENALTIES[2])])
@pytest.mark.parametrize("shape", [(100, 60), slow(WIDE)])
def test_max_features(penalty, shape, x64):
    X, y = problem(shape)
    whole = jaxreg.path(X, y, penalty)
    end = np.argmax(whole.n_nonzero > 5)
    close(jaxreg.path(X, y, penalty, max_features=5).coef, whole.coef[:end])
    rising = jaxreg.path(X, y, penalty, whole.lams[::-1], max_features=5)
    close(rising.lams, whole.lams[:end][::-1])
    traced = jax.jit(lambda y: jaxreg.path(X, y, penalty, max_features=5))(y)
    close(traced.coef[:end], whole.coef[:end])
    assert np.isnan(traced.coef[end:]).all()
    assert traced.converged.sum() == end
    assert traced.select("gcv").n_nonzero <= 5


@pytest.mark.parametrize("noise", [1, 1e-7])
def test_small_lasso_folds_with_and_without_a_second_method(noise):
    (X, y), folds = problem((40, 30)), np.arange(40) % 10
    X[:, 15:] = X[:, :15] + noise * np.random.default_rng(1).normal(size=(40, 15))
    cv = jaxreg.cv(X, y, jaxreg.Lasso(), folds=folds)
    assert cv.converged.all()
    assert max(violation(X, y, fit) for fit in cv.path) < 1e-9
    alone = jaxreg.path(X, y, jaxreg.Lasso(), cv.lams, sample_weight=folds != 3)
    close(cv.fold_errors[3], np.mean((y - alone.predict(X).T)[:, folds == 3] ** 2, 1), 1e-5)

"""A single fit on a large X, which takes other methods than a path does."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxreg
import jaxreg.sklearn
from jaxreg import ElasticNet, GroupLasso, Lasso, Ridge
from tests import families, stress
from tests.truth import close, problem, ridge, slow, violation


@pytest.mark.parametrize(
    ("penalty", "shape"),
    [(Lasso(), (530, 520)), slow(ElasticNet(), (140, 500)), slow(ElasticNet(), (1100, 520))],
)
def test_least_squares_on_a_working_set_and_on_all_columns(penalty, shape):
    X, y = problem(shape, correlation=0)
    weight, sizes = np.arange(len(y)) % 4, []
    for lam in (0.4, 0.1, 0.005):
        fit = jaxreg.fit(X, y, penalty, lam, sample_weight=weight)
        assert violation(X, y, fit, sample_weight=weight) < 1e-11
        sizes.append(fit.n_nonzero)
    assert sizes[0] < 30 < 100 < sizes[-1]


@pytest.mark.parametrize(
    ("name", "penalty", "shape", "correlation"),
    [
        ("poisson", ElasticNet(), (330, 200), 0),
        slow("binomial", Lasso(), (3300, 20), 0.9999),  # where Newton steps have to finish
        slow("binomial", Lasso(), (60, 1100), 0.5),
        slow("multinomial", Ridge(), (1100, 20), 0.5),
        slow("efron", Lasso(), (330, 200), 0.5),
    ],
)
def test_other_losses(name, penalty, shape, correlation):
    X, _ = problem(shape, correlation=correlation)
    y = families.response(name, X)
    for lam in (0.2, 0.02, 0.002):
        fit = jaxreg.fit(X, y, penalty, lam, loss=families.LOSSES[name])
        assert families.violation(name, X, y, fit) < 1e-7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shape"),
    [("gaussian", (480, 140)), ("gaussian", (60, 1100)), ("binomial", (330, 200))],
)
def test_groups(name, shape):
    X, y = problem(shape)
    y, weight = y if name == "gaussian" else families.response(name, X), np.ones(len(y))
    for lam in (0.02, 0.002):
        fit = jaxreg.fit(X, y, GroupLasso(stress.groups(shape[1])), lam, loss=name)
        assert stress.breach(name, "groups", X, y, weight, fit) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("shared", [False, True])
def test_mixed_norms_with_bounds_and_free_columns_match_newton(shared):
    X, y = problem((480, 140), targets=(3,) * shared)
    penalty = ElasticNet() if shared else GroupLasso(np.arange(140) // 4, 0.5)
    lower, factor = np.where(np.arange(140) % 3, -np.inf, 0), np.arange(140) // 4 % 9
    options = {"bounds": (lower, None), "penalty_factor": factor, "shared_support": shared}
    for lam in (0.02, 0.002):
        fit, exact = (
            jaxreg.fit(X, y, penalty, lam, solver=x, **options) for x in ("auto", "newton")
        )
        close(fit.coef, exact.coef, 1e-8)
        close(fit.df, exact.df, 1e-7)


@pytest.mark.slow
def test_a_sparse_x_on_a_working_set_and_on_all_columns():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((1000, 6200), density=0.01, rng=rng).toarray()
    y, sizes = X[:, :30].sum(1) + 0.1 * rng.normal(size=1000), []
    for lam in (0.03, 0.001):
        fit = jaxreg.fit(scipy.sparse.csr_array(X), y, Lasso(), lam)
        assert violation(X, y, fit) < 1e-10
        assert fit.df == fit.n_nonzero + 1
        sizes.append(fit.n_nonzero)
    assert sizes[0] < 64 < 500 < sizes[1]


@pytest.mark.slow
def test_lanes_and_their_derivatives(x64):
    X, _ = problem((330, 200))
    y, lams = families.response("binomial", X), np.array([0.05, 0.01])

    def length(lam):
        return (jaxreg.fit(X, y, Lasso(), lam, loss="binomial").coef ** 2).sum()

    values, slopes = jax.vmap(jax.value_and_grad(length))(lams)
    close(values, list(map(length, lams)))
    close(slopes, [(length(lam + 1e-7) - length(lam - 1e-7)) / 2e-7 for lam in lams], 1e-5)


@pytest.mark.parametrize(("alpha", "solver"), [(1.0, "newton"), (1e-9, "svd")])
def test_the_ridge_estimator_keeps_to_the_svd_where_digits_are_at_stake(alpha, solver):
    X, y = problem((200, 130), correlation=1 - 1e-10)
    model = jaxreg.sklearn.Ridge(alpha).fit(X, y)
    assert model.solver_ == solver
    close(model.coef_, ridge(X, y, alpha / 200)[0], 1e-7)

"""A single fit on a large dense X, which takes other methods than a path does."""

import jax
import numpy as np
import pytest

import jaxreg
import jaxreg.sklearn
from jaxreg import ElasticNet, Lasso, Ridge
from tests import families
from tests.truth import close, problem, ridge, slow, violation


@pytest.mark.parametrize(
    ("penalty", "shape"),
    [(Lasso(), (530, 520)), (ElasticNet(), (140, 500)), slow(ElasticNet(), (1100, 520))],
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

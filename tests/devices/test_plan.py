"""An accelerator's plan gives a CPU's answers. Either plan runs on either device."""

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import ElasticNet, GroupLasso, Lasso
from tests.truth import TALL, WIDE, close, problem, slow, violation


@pytest.fixture
def by_both_plans(monkeypatch):
    def run(call):
        for cpu in (True, False):
            monkeypatch.setattr("jaxreg.inputs.strategy.by_device", lambda _, x=cpu: (x, 2**26))
            yield call()

    return run


@pytest.mark.parametrize(
    ("penalty", "shape", "options"),
    [
        (Lasso(), TALL, {"bounds": (-0.3, 0.2), "keep_predictions": True}),
        (Lasso(), WIDE, {}),
        (ElasticNet(), TALL, {}),
        slow(Lasso(), TALL, {"blend": [0, 1]}),
        slow(GroupLasso([0, 0, 1, 1, 2, 2]), TALL, {"tol": 1e-11}),  # its folds stop by tol
    ],
)
def test_cross_validation(penalty, shape, options, by_both_plans):
    X, y = problem(shape)
    expected, cv = by_both_plans(lambda: jaxreg.cv(X, y, penalty, folds=4, **options))
    close(cv.fold_errors, expected.fold_errors)
    for name in ("coef", "intercept", "df", "deviance"):
        close(getattr(cv.path, name), getattr(expected.path, name))
    if "bounds" in options:
        close(cv.predictions, expected.predictions)
        assert np.array_equal(cv.path.coef == 0.2, expected.path.coef == 0.2)


def test_newton_finishes_what_admm_cannot(by_both_plans):
    X, y = problem(correlation=0.99999)
    lams = np.geomspace(1, 1e-9, 100)
    _, path = by_both_plans(lambda: jaxreg.path(X, y, ElasticNet(), lams))
    assert max(violation(X, y, fit) for fit in path) < 1e-10


@pytest.mark.slow
def test_derivatives(by_both_plans, x64):
    X, y = problem()

    def loss(X):
        cv = jaxreg.cv(X, y, Lasso(), np.geomspace(0.3, 0.01, 10), folds=4)
        return cv.error.sum() + cv.path.coef.sum()

    close(*by_both_plans(lambda: jax.grad(loss)(X)))

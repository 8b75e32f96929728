import math

import numpy as np
import pytest

import jaxreg
from tests.truth import PENALTIES, close, problem


@pytest.mark.parametrize("penalty", PENALTIES)
def test_criteria_against_their_definitions(penalty):
    X, y = problem()
    X[:, 5] = X[:, 0] + X[:, 1]
    w = np.append(np.random.default_rng(0).uniform(1, 5, 36), np.zeros(4))
    path, n = jaxreg.path(X, y, penalty, sample_weight=w), 36
    w, df = w * n / w.sum(), path.df
    rss = w @ (y[:, None] - path.predict(X)) ** 2
    rows = np.sqrt(w)[:, None] * np.c_[np.ones(40), X[:, :5]]
    sigma2 = np.linalg.lstsq(rows, np.sqrt(w) * y)[1][0] / (n - 6)
    misfit, choose = n * np.log(rss / n), np.log([math.comb(6, k) for k in path.n_nonzero])
    expected = {
        "aic": misfit + 2 * df,
        "aicc": misfit + 2 * df + 2 * df * (df + 1) / (n - df - 1),
        "bic": misfit + df * np.log(n),
        "ebic": misfit + df * np.log(n) + 2 * choose,
        "gcv": rss / n / (1 - df / n) ** 2,
        "cp": rss / sigma2 - n + 2 * df,
    }
    for name, values in expected.items():
        close(getattr(path, name), values)
        assert path.select(name).lam == path.lams[np.argmin(values)]
    close(path.criterion("bic", sigma2=2.0), rss / 2 + df * np.log(n))
    close(path.criterion("ebic", gamma=0), expected["bic"])


def test_deviance_of_a_close_fit_keeps_its_digits():
    X, noise = problem()
    y = X.sum(1) + 1e-7 * noise
    expected = np.linalg.lstsq(np.c_[np.ones(40), X], y)[1]
    close(jaxreg.path(X, y, jaxreg.Ridge(), [1, 0]).deviance[1:], expected, 1e-5)


def test_ties_go_to_the_larger_lambda():
    X, _ = problem()
    noise = np.random.default_rng(3).normal(size=40)
    assert jaxreg.path(X, noise, jaxreg.Lasso(), [50, 70, 60]).select("aic").lam == 70


@pytest.mark.parametrize(("shape", "depth"), [((40, 6), 1e-4), ((20, 20), 1e-2)])
def test_default_lasso_grid(shape, depth):
    X, y = problem(shape)
    top = np.abs((y - y.mean()) @ (X / X.std(0))).max() / len(y)
    path = jaxreg.path(X, y, jaxreg.Lasso())
    close(path.lams / np.geomspace(top, top * depth, 100), 1)
    assert path.n_nonzero[0] == 0 < path.n_nonzero[1]

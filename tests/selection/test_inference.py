"""Stability selection and the desparsified lasso."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy import stats
from sklearn.linear_model import Lasso

import jaxreg
from jaxreg.selection import folds, multiplicity
from tests import families
from tests.truth import close, problem, slow


def simulated(seed, n=70, p=150):
    """Neighbours are correlated, and columns 0, 50 and 100 matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p + 1))
    X, coef = X[:, 1:] + 0.5 * X[:, :-1], 1.0 * (np.arange(p) % 50 == 0)
    return X, X @ coef + rng.normal(size=n), coef


def test_stability_keeps_its_bound_and_finds_the_strong_columns():
    false = []
    for seed in range(10):
        X, y, coef = simulated(seed)
        found = jaxreg.stability(X, y, jaxreg.Lasso(), resamples=60)
        assert {0, 50, 100} <= set(found.selected)
        close(
            found.probability.sum() ** 2 / ((2 * found.threshold - 1) * 150), found.expected_false
        )
        noise = jaxreg.stability(X, y - X @ coef, resamples=60)
        false += [len(found.selected) - 3, len(noise.selected)]
    assert np.mean(false) <= found.expected_false == 1


def test_probabilities_are_those_of_a_loop():
    X, y, _ = simulated(0)
    frame = pd.DataFrame(X).add_prefix("$c")
    found = jaxreg.stability(frame, y, resamples=12, seed=3)
    halves = np.concatenate([folds.shuffled(70, 2, [3, i], np.ones(70)).test for i in range(6)])
    peer = Lasso(found.lam, tol=1e-12, max_iter=10**5)
    used = [peer.fit(X[rows] / X[rows].std(0), y[rows]).coef_ != 0 for rows in halves]
    close(found.probability, np.mean(used, 0))
    assert found.to_frame().query("selected").term.tolist() == list(found.selected_names)
    assert found.plot().get_yticklabels()[0].get_text() in found.selected_names
    assert "$c50" in found.summary()


@pytest.mark.slow
@pytest.mark.parametrize("case", ["binomial", "multinomial", "breslow", "groups", "sparse", "free"])
def test_stability_beyond_the_lasso(case):
    X = problem((300, 30), correlation=0)[0]
    y = families.response(case if case in families.LOSSES else "huber", X)
    options = {
        "groups": {"penalty": jaxreg.GroupLasso(np.arange(30) // 2), "max_false": 2},
        "free": {"penalty_factor": {9: 0, 8: np.inf}, "sample_weight": np.arange(300) % 3},
        "sparse": {},
    }.get(case, {"loss": families.LOSSES.get(case)})
    X = scipy.sparse.csr_array(X) if case == "sparse" else X
    selected = set(jaxreg.stability(X, y, resamples=20, **options).selected)
    assert 0 in selected
    assert selected - {0, 1, 2, 3} == ({9} if case == "free" else set())


@pytest.mark.slow
def test_riboflavin(test_data):
    with np.load(test_data / "data" / "riboflavin.npz") as data:
        found = jaxreg.stability(pd.DataFrame(data["X"], columns=data["feature_names"]), data["y"])
    assert set(found.to_frame().nlargest(2, "probability").term) == {"YXLD_at", "YOAB_at"}


def test_intervals_cover():
    inside, alarms = [], 0
    for seed in range(25):
        X, y, coef = simulated(seed)
        found = jaxreg.debias(X, y)
        inside.append((found.lower <= coef) & (coef <= found.upper))
        alarms += np.any(found.p_adjusted[coef == 0] < 0.05)
    assert 0.935 < np.mean(inside, where=coef == 0) < 0.965
    assert np.mean(inside, where=coef != 0) > 0.86  # three standard errors of 75 trials
    assert alarms <= 4


@pytest.mark.parametrize("shape", [(70, 150), slow((150, 100))])
def test_the_correction_is_the_textbook_one(shape):
    (X, y, _), (n, _) = simulated(0, *shape), shape
    X[:, 5], X[:, 6] = X[:, 7], 3
    found, sd = jaxreg.debias(X, y, lam=0.2, nodewise=0.1), X.std(0).clip(1e-9)
    Z, exact = (X - X.mean(0)) / sd, {"tol": 1e-13, "max_iter": 10**6}
    b = Lasso(0.2, **exact).fit(Z, y).coef_
    r, left = y - y.mean() - Z @ b, n - 1 - np.count_nonzero(b)
    for j in 0, 1, 60:
        others = np.delete(Z, j, 1)
        lam = 0.1 * np.sqrt(1 - np.max((Z[:, j] @ others / n) ** 2))
        z = Z[:, j] - Lasso(lam, **exact).fit(others, Z[:, j]).predict(others)
        scale = (n - 1) / left / (z @ Z[:, j]) / sd[j]
        close(found.coef[j], b[j] / sd[j] + z @ r * scale, 1e-7)
        close(found.se[j], np.sqrt(z @ z * r @ r / (n - 1)) * scale, 1e-7)
    assert np.flatnonzero(np.isinf(found.se)).tolist() == [5, 6, 7]
    assert np.all(found.p_value[5:8] == 1)


def test_many_rows_give_least_squares():
    X, y = problem()
    A = np.c_[np.ones(40), X]
    coef, rss = np.linalg.lstsq(A, y)[:2]
    se = np.sqrt(rss / 33 * np.diag(np.linalg.inv(A.T @ A)))[1:]
    found = jaxreg.debias(X, y, level=0.9)
    close(found.upper, coef[1:] + stats.t(33).ppf(0.95) * se)
    close(found.p_value, 2 * stats.t(33).sf(np.abs(coef[1:]) / se))
    aliased = jaxreg.debias(np.c_[X, X[:, 0] - X[:, 1]], y)
    assert np.isinf(aliased.se[[0, 1, 6]]).all()
    close(aliased.se[2:6], se[2:])
    assert len(aliased.plot().get_yticklabels()) == 4
    assert list(found.to_frame()) == ["term", *found.summary().splitlines()[1].split()]


def test_adjustments():
    p = np.random.default_rng(0).random(30) ** 4
    for method in "bh", "by":
        close(multiplicity.adjusted(p, method), stats.false_discovery_control(p, method=method))
    close(multiplicity.adjusted(np.array([0.04, 0.01, 0.03, 0.6]), "holm"), [0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        (jaxreg.stability, {"penalty": jaxreg.Ridge()}, "must select"),
        (jaxreg.stability, {"resamples": 5}, "must be even"),
        (jaxreg.stability, {"max_false": 0}, "max_false must be"),
        (jaxreg.stability, {"size": 4}, "needs at least 2.67"),
        (jaxreg.debias, {"level": 95}, "between 0 and 1"),
        (jaxreg.debias, {"loss": "binomial"}, "does not apply"),
        (jaxreg.debias, {"adjust": "Holm"}, "Did you mean"),
    ],
)
def test_bad_input(verb, options, message):
    with pytest.raises(ValueError, match=message):
        verb(*problem(), **options)

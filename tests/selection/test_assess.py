"""Folds for real data, lists of penalties, and nested cross-validation."""

import types

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict

import jaxreg
from tests import families
from tests.truth import close, problem, ridge, slow

IDS = np.arange(40) % 4


@given(st.integers(2, 5), st.integers(0, 3), st.integers(0, 99))
def test_splitters(k, gap, seed):
    rng, rows = np.random.default_rng(seed), np.arange(60)
    for train, test in jaxreg.blocked(k, gap=gap).split(rows):
        assert np.all(np.diff(test) == 1)
        assert train.tolist() == [i for i in rows if np.abs(i - test).min() > gap]
    groups = rng.permutation(np.r_[np.arange(12), rng.integers(12, size=48)])
    splits = list(jaxreg.kfold(k, groups=groups.astype(str), repeats=2).splits(60, seed, None))
    assert np.all(np.bincount(np.concatenate([test for _, test in splits])) == 2)
    assert np.ptp([len(test) for _, test in splits]) <= np.bincount(groups).max()
    for train, test in splits:
        assert len(train) + len(test) == 60
        assert not set(groups[train]) & set(groups[test])
    rare = rows < 2 * k
    for groups, each in (None, 2), (rows // 2, 2):
        folds = jaxreg.kfold(k, strata=~rare, groups=groups).splits(60, seed, None)
        assert all(rare[test].sum() == each for _, test in folds)


def test_cv_trains_apart_from_the_gap():
    X, y = problem()
    cv = jaxreg.cv(X, y, jaxreg.Ridge(), [0.3], folds=jaxreg.blocked(4, gap=3), standardize=False)
    train = np.r_[:7, 23:40]
    b, b0 = ridge(X[train], y[train], 0.3)
    close(cv.fold_errors[1, 0], np.mean((y - b0 - X @ b)[10:20] ** 2))


def test_repeats_do_not_shrink_the_standard_error():
    X, y = problem()
    splits = list(jaxreg.kfold(4).split(X))
    once, thrice, count = (
        jaxreg.cv(X, y, jaxreg.Ridge(), [0.3], folds=x) for x in (splits, 3 * splits, 4)
    )
    close(thrice.se, once.se)
    close(count.error, once.error)


def test_penalties_are_compared_on_the_same_folds():
    X, y = problem()
    penalties = [jaxreg.Ridge(), jaxreg.Lasso()]
    both = jaxreg.cv(X, y, penalties, folds=jaxreg.kfold(4).split(X))
    alone = [jaxreg.cv(X, y, penalty, folds=4) for penalty in penalties]
    close(both.error, [cv.error for cv in alone])
    best = min(alone, key=lambda cv: cv.error.min())
    close(both.predict(X), best.predict(X))
    bar = (best.error + best.se)[best.error.argmin()]
    close(both.select("1se").df, min(cv.path.df[cv.error <= bar].min() for cv in alone))
    assert both.to_frame().groupby("penalty").size().to_dict() == {"Lasso()": 100, "Ridge()": 100}
    assert str(both.summary()).count("*") == 1
    assert [x.get_text() for x in both.plot().get_legend().texts] == ["Ridge()", "Lasso()"]


@pytest.mark.slow
def test_penalties_are_compared_under_jit_and_for_targets(x64):
    X, Y = problem(targets=(2,))

    def both(X):
        return jaxreg.cv(X, Y, [jaxreg.Ridge(), jaxreg.Lasso()], 8, folds=4)

    close(jax.jit(both)(X).error, both(X).error)
    close(jax.jit(both)(X).select("1se").coef, both(X).best.fit_1se.coef)
    assert len(both(X).plot(target=1).lines) >= 2


def ridge_fit(X, y, **options):
    return jaxreg.fit(X, y, jaxreg.Ridge(), 0.3, **options)


@pytest.mark.parametrize("targets", [(), (2,)])
def test_predictions_are_those_of_a_loop(targets):
    (X, y), w, offset = problem(targets=targets), 1.0 + np.arange(40) % 3, np.cos(np.arange(40))
    found = jaxreg.assess(ridge_fit, X, y, folds=IDS, sample_weight=w, offset=offset)
    expected = np.empty_like(y)
    for test in np.arange(4)[:, None] == IDS:
        fit = ridge_fit(X[~test], y[~test], sample_weight=w[~test], offset=offset[~test])
        expected[test] = fit.predict(X[test], offset=offset[test])
    close(found.predictions, expected)
    close(found.error, np.average((y - expected) ** 2, 0, w))
    rest = (y.T - offset).T
    close(found.r2, 1 - found.error / np.average((rest - np.average(rest, 0, w)) ** 2, 0, w))
    cv = jaxreg.cv(X, y, jaxreg.Ridge(), [0.3], folds=IDS, sample_weight=w, offset=offset)
    close(found.se, cv.se[0])
    assert len(found.to_frame()) == 4 * y[0].size


def test_screening_noise_shows_no_skill():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3000)), rng.normal(size=40)

    def top(X, y):
        return np.argsort(-np.abs((y - y.mean()) @ X))[:6]

    def screened(X, y):
        fit = ridge_fit(X[:, (kept := top(X, y))], y)
        return types.SimpleNamespace(predict=lambda X: fit.predict(X[:, kept]))

    found = jaxreg.assess(screened, X, y, folds=4, repeats=3)
    assert found.fold_errors.shape == (12,)
    assert found.r2 < 0 < 0.4 < jaxreg.assess(ridge_fit, X[:, top(X, y)], y, folds=4).r2


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_and_other_libraries_classifiers(library):
    X = problem()[0]
    y = np.where(families.response("binomial", X), "yes", "no")
    frame, folds = library.DataFrame(dict(zip("abcdef", X.T, strict=True))), jaxreg.blocked(4)
    args = lambda X, y: LogisticRegression().fit(X, y), frame, library.Series(y)
    found = jaxreg.assess(*args, folds=folds)
    chance = cross_val_predict(LogisticRegression(), X, y, cv=folds, method="predict_proba")[:, 1]
    close(found.predictions, chance, 1e-6)
    close(found.error, 2 * log_loss(y, chance), 1e-6)
    auc = jaxreg.assess(*args, folds=folds, metric="auc")
    close(auc.fold_errors[0], roc_auc_score(y[:10], chance[:10]))
    assert found.classes == ("no", "yes")


@pytest.mark.parametrize(
    "name", [slow(name) for name in families.LOSSES if name != "binomial"] + ["binomial"]
)
@pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
def test_every_family_is_scored_as_cv_scores_it(name):
    X, loss = problem()[0], families.LOSSES[name]
    y, told = families.response(name, X), {"loss": loss} if name in ("huber", "efron") else {}
    found = jaxreg.assess(lambda X, y: ridge_fit(X, y, loss=loss), X, y, folds=4, **told)
    cv = jaxreg.cv(
        X, y, jaxreg.Ridge(), [1e9, 0.3], folds=4, loss=loss, tol=1e-11, keep_predictions=True
    )
    close(found.fold_errors, cv.fold_errors[:, 1], 1e-7)
    close(found.predictions, cv.predictions[:, 1], 1e-7)
    assert found.r2 == pytest.approx(1 - cv.error[1] / cv.error[0], abs=0.08)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: jaxreg.assess(jaxreg.Lasso(), X, y), "procedure must be a function"),
        (lambda X, y: jaxreg.assess(lambda X, y: None, X, y), "something with predict"),
        (lambda X, y: jaxreg.assess(ridge_fit, X, y[1:]), "y has shape"),
        (lambda X, y: jaxreg.assess(ridge_fit, X, y, offset=[1]), "offset must have an entry"),
        (lambda X, y: jaxreg.assess(ridge_fit, X, y, folds="alo"), "does not apply"),
        (lambda X, y: jaxreg.assess(lambda X, y: ridge_fit(X, X), X, y), "prediction has shape"),
        (lambda X, y: jaxreg.cv(X, y, []), "empty list"),
        (lambda X, y: jaxreg.cv(X, y, jaxreg.Lasso(), folds=jaxreg.blocked(2, gap=20)), "gap is"),
        (lambda X, y: jaxreg.cv(X, y, jaxreg.Lasso(), folds=jaxreg.kfold(groups=IDS)), "4 groups"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*problem())

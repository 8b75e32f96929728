import dataclasses
import pickle

import jax
import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.truth import close, problem


@pytest.fixture(scope="module")
def fitted():
    X, y = jaxreg.datasets.diabetes()
    return X, jaxreg.cv(
        pd.DataFrame(X, columns=jaxreg.datasets.DIABETES_COLUMNS), y, jaxreg.Lasso()
    )


def test_results_are_immutable_pytrees_that_pickle(fitted):
    X, cv = fitted
    with pytest.raises(dataclasses.FrozenInstanceError):
        cv.error = 0
    with pytest.raises(ValueError, match="read-only"):
        cv.path.coef[0] = 1
    for copy in (pickle.loads(pickle.dumps(cv)), jax.tree.map(np.copy, cv)):
        close(copy.predict(X), cv.predict(X))
        assert copy.summary() == cv.summary()
    close(
        jax.jit(lambda cv: cv.path.select("bic").predict(X))(cv),
        cv.path.select("bic").predict(X),
        1e-5,
    )
    assert "CV(" in repr(jax.tree.map(np.shape, cv))


def test_results_do_not_keep_x():
    X, y = problem((5000, 6))
    assert len(pickle.dumps(jaxreg.cv(X, y, jaxreg.Ridge(), 10))) < X.nbytes / 20


def test_indexing_and_predictions(fitted):
    X, cv = fitted
    path = cv.path
    close(path.predict(X), X @ path.coef.T + path.intercept)
    close(path[-1].predict(X[3]), path.predict(X)[3:4, 99])
    assert [fit.lam for fit in path[10:13]] == list(path.lams[10:13])
    assert path.predict(X[:0]).shape == (0, 100)


def test_summaries(fitted):
    _, cv = fitted
    summary = cv.select("1se").summary()
    assert "4 of 10 nonzero" in summary
    assert "bmi" in summary
    assert "\nage" not in summary
    assert "2 smaller" in cv.select("1se").summary(max_rows=2)
    assert f"{cv.error.min():.5g}" in cv.summary()
    assert len(cv.path.summary().splitlines()) == 14
    assert all("\n" not in repr(x) and "converged" in repr(x) for x in (cv, cv.path, cv.select()))

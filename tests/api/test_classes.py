"""Labels, survival times and counts as users hold them, and what results say of them."""

import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax

import jaxreg
from jaxreg import Lasso
from tests.families import response
from tests.truth import close, problem

X, _ = problem((40, 4))
BINARY, THREE, SURVIVAL = (response(name, X) for name in ("binomial", "multinomial", "efron"))
WORDS = np.array(["no", "yes"])[BINARY.astype(int)]


def fit(y, loss, **options):
    return jaxreg.fit(X, y, Lasso(), 0.02, loss=loss, **options)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (WORDS, ("no", "yes")),
        (list(WORDS), ("no", "yes")),
        (pd.Series(WORDS, dtype="category"), ("no", "yes")),
        (pl.DataFrame({"y": WORDS}), ("no", "yes")),
        (BINARY > 0, (False, True)),
        (2 * BINARY.astype(int) - 1, (-1, 1)),
        (2.5 + BINARY[:, None], (2.5, 3.5)),
    ],
)
def test_any_two_labels(y, classes):
    found = pickle.loads(pickle.dumps(fit(y, "binomial")))
    assert found.classes == classes
    close(found.coef, fit(BINARY, "binomial").coef)
    eta = X @ found.coef + found.intercept
    close(found.predict(X, kind="link"), eta)
    close(found.predict(X), expit(eta))
    assert found.predict(X, kind="class").tolist() == [classes[int(x > 0)] for x in eta]


def test_several_classes():
    names = np.array(["a", "b", "c"])
    path = jaxreg.path(X, names[THREE], Lasso(), [0.02, 1, 0.1], loss="multinomial")
    assert (path.coef.shape, path.intercept.shape, path.df.shape) == ((3, 4, 3), (3, 3), (3,))
    eta = np.einsum("ij,ljk->ilk", X, path.coef) + path.intercept
    close(path.predict(X), softmax(eta, 2))
    np.testing.assert_array_equal(path.predict(X, kind="class"), names[eta.argmax(2)])
    close(path.aic, path.deviance + 2 * path.df)
    assert path.select("bic").lam == path.lams[np.argmin(path.deviance + np.log(40) * path.df)]
    assert path[0].summary().splitlines()[1].split() == ["a", "b", "c"]
    assert "multinomial" in repr(path)
    short = jaxreg.path(
        X, np.eye(3)[THREE], Lasso(), [1, 0.1, 0.02], loss="multinomial", max_features=3
    )
    close(short.coef, path.coef[1:][path.n_nonzero[1:] <= 3])
    with pytest.raises(TypeError, match="cannot give text"):
        jax.jit(lambda X: path.predict(X, kind="class"))(X)


def test_survival_times():
    time, event = SURVIVAL.T
    expected = fit(SURVIVAL, "cox")
    record = np.rec.fromarrays([event > 0, time], names="dead,days")
    for y in [
        (time, event > 0),
        pd.DataFrame({"t": time, "d": event > 0}),
        record,
        (time - 3, event),
    ]:
        close(fit(y, "cox").coef, expected.coef)
    assert expected.intercept == 0
    close(expected.predict(X), np.exp(X @ expected.coef))


@pytest.mark.parametrize(("y", "loss"), [(BINARY, "binomial"), (SURVIVAL, "cox")])
def test_an_integer_weight_repeats_the_row(y, loss):
    weight = np.tile([0, 1, 2, 1], 10)
    rows = np.repeat(np.arange(40), weight)
    repeated = jaxreg.fit(X[rows], y[rows], Lasso(), 0.02, loss=loss)
    close(fit(y, loss, sample_weight=weight).coef, repeated.coef)


def test_several_binary_targets_are_separate_problems():
    found = fit(np.column_stack([WORDS, WORDS[::-1]]), "binomial")
    close(found.coef[:, 1], fit(WORDS[::-1], "binomial").coef)
    assert found.predict(X, kind="class").shape == (40, 2)


def test_bad_input():
    rare = np.where(np.arange(40) == 0, 2, BINARY)
    for message, call in {
        "only one class, 'a'": lambda: fit(["a"] * 40, "binomial"),
        "3 classes, but 'binomial'": lambda: fit(THREE, "binomial"),
        "looks like a number": lambda: fit(X[:, 0], "multinomial"),
        "missing labels": lambda: fit([*WORDS[1:], np.nan], "binomial"),
        "NaN at row 39": lambda: fit([*BINARY[1:], np.nan], "binomial"),
        "of class 'no' that have weight": lambda: fit(WORDS, "binomial", sample_weight=BINARY),
        "sum to 1": lambda: fit(np.ones((40, 3)), "multinomial"),
        "one_hot": lambda: jax.jit(lambda y: fit(y, "multinomial"))(THREE),
        "as counts, must not be negative": lambda: fit(BINARY - 1, "poisson"),
        "no rows with a count above 0": lambda: fit(0 * BINARY, "poisson"),
        "no rows with an event": lambda: fit(SURVIVAL * [1, 0], "cox"),
        "second column must be 1": lambda: fit(SURVIVAL[:, ::-1], "cox"),
        "time and then event": lambda: fit(BINARY, "cox"),
        "Did you mean 'poisson'": lambda: fit(BINARY, "poison"),
        "delta must be": lambda: jaxreg.Huber(0),
        "ties must be": lambda: jaxreg.Cox("exact"),
        "blend needs the Gaussian": lambda: fit(BINARY, "binomial", blend=0.5),
        "shared_support needs several": lambda: fit(BINARY, "binomial", shared_support=True),
        "kind must be": lambda: fit(SURVIVAL, "cox").predict(X, kind="class"),
        "no training rows of class 2.0: there are 1": lambda: jaxreg.cv(
            X, rare, Lasso(), loss="multinomial"
        ),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()

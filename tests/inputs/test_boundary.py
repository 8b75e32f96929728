import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import jaxreg
from jaxreg import Lasso, Ridge
from tests.truth import PENALTIES, close, problem

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
X, y = problem()


def spoiled(array, where, value):
    array = np.array(array)
    array[where] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": spoiled(X, (3, 2), np.nan)}, "X must be finite.*NaN at row 3, column 2"),
        ({"X": spoiled(X, (5, 0), -np.inf)}, "X must be finite.*-inf at row 5, column 0"),
        ({"X": spoiled(X, (3, slice(2)), [1e200, -1e200])}, "X must be small enough to square"),
        ({"X": spoiled(X, (3, 2), 1e200)}, "X must be small enough to square.* row 3, column 2"),
        ({"X": pd.DataFrame(spoiled(X, (3, 2), np.nan), columns=list("abcdef"))}, "column 2 .'c'"),
        ({"X": X[:0], "y": y[:0]}, "X has no rows"),
        ({"X": X[:, :0]}, "X has no columns"),
        ({"X": X[None]}, "X must be a matrix"),
        ({"X": X + 1j}, "X must hold real numbers"),
        ({"X": X.astype(str)}, "X must hold real numbers.*text"),
        ({"X": [[1, 2], [3]]}, "X must be a rectangular"),
        ({"X": np.ma.masked_greater(X, 3)}, "X has masked"),
        ({"y": scipy.sparse.csr_array(y[:, None])}, "y is a sparse"),
        ({"y": spoiled(y, 7, np.inf)}, "y must be finite.*inf at row 7"),
        ({"y": [None, *y[1:]]}, "y must be finite.*NaN at row 0"),
        ({"y": y[:-1]}, r"y has shape \(39,\), but X has 40 rows"),
        ({"penalty": "lasso"}, "penalty must be"),
        ({"penalty": Lasso}, "penalty must be"),
        ({"lams": [1, -0.5]}, "lams must not be negative.*-0.5 at index 1"),
        ({"lams": [np.inf]}, "lams must be finite"),
        ({"lams": []}, "lams must be"),
        ({"lams": 0}, "lams"),
        ({"lams": np.ones((4, 2))}, "each target, but y has 1"),
        ({"sample_weight": spoiled(np.ones(40), 4, -1)}, "sample_weight must not be negative"),
        ({"sample_weight": np.zeros(40)}, "sample_weight is all zero"),
        ({"sample_weight": np.ones(39)}, "sample_weight has shape"),
        ({"sample_weight": np.arange(40) == 0}, "no training rows"),
        ({"offset": np.full(40, np.nan)}, "offset must be finite"),
        ({"offset": np.ones(3)}, "offset has shape"),
        ({"penalty_factor": [1, 1]}, "penalty_factor has shape.*6 columns"),
        ({"penalty_factor": [1, 1, 1, 1, 1, np.nan]}, "penalty_factor must not be"),
        ({"bounds": (1, 0)}, "bounds allow no value for column 0"),
        ({"bounds": 0}, "bounds must be a pair"),
        ({"folds": 41}, "folds is 41.*40 rows"),
        ({"folds": 1}, "folds must be"),
        ({"folds": 2.5}, "folds must be"),
        ({"folds": "loocv"}, "Did you mean 'loo'"),
        ({"folds": np.zeros(40)}, "at least two folds"),
        ({"folds": np.arange(39)}, "folds has shape"),
        ({"folds": spoiled(np.arange(40.0), 0, np.nan)}, "folds has missing"),
        ({"folds": [([0, 1], [40])]}, "folds has a split"),
        ({"solver": "fsta"}, "solver must be.*Did you mean 'fista'"),
        ({"solver": "svd"}, "solver='svd'"),
        ({"solver": "homotopy", "penalty": Ridge()}, "solver='homotopy'"),
        ({"metric": "rmse"}, "metric must be"),
        ({"loss": "gausian"}, "loss must be"),
        ({"standardise": False}, "unknown option 'standardise'. Did you mean 'standardize'"),
        ({"fit_intercept": "no"}, "fit_intercept must be"),
        ({"tol": 0}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_input(changes, message, monkeypatch):
    monkeypatch.delattr("jaxreg.inputs.boundary.Boundary.run")  # refused before any work
    with pytest.raises(ValueError, match=message):
        jaxreg.cv(**{"X": X, "y": y, "penalty": Lasso()} | changes)


def test_bad_input_elsewhere():
    path = jaxreg.path(X, y, Lasso(), offset=y / 2)
    for message, call in {
        "lam must not be negative": lambda: jaxreg.fit(X, y, Lasso(), -1),
        "lam has 2 values .* use path": lambda: jaxreg.fit(X, y, Lasso(), [1, 2]),
        "init has shape": lambda: jaxreg.fit(X, y, Lasso(), 1, init=[1]),
        "max_features is 2": lambda: jaxreg.path(X, y, Ridge(), max_features=2),
        "Did you mean 'aic'": lambda: path.select("AIC"),
        "sigma2 must be positive": lambda: path.select("aic", sigma2=0),
        "offset is needed": lambda: path.predict(X),
        "model has 6 columns": lambda: path.predict(X[:, :5], offset=0),
        "X must be finite": lambda: path.predict(X * np.nan, offset=0),
        "kind must be": lambda: path.predict(X, offset=0, kind="class"),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "hold",
    [
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(bool),
        lambda a: a.astype(object),
        lambda a: a.astype(">f8"),
        lambda a: a.astype(np.longdouble),
        lambda a: a.tolist(),
        np.asfortranarray,
        lambda a: np.repeat(a, 2, 0)[::2],
        lambda a: a.reshape(len(a), -1),
        lambda a: pd.DataFrame(a).astype({0: bool}),
        lambda a: pd.DataFrame(a).convert_dtypes(),
        pl.DataFrame,
    ],
)
def test_data_as_people_hold_it(hold):
    clean = 1.0 * (X > 0.5), 1.0 * (y > 2), 1.0 * (np.arange(40) % 9 > 0)
    expected = jaxreg.fit(*clean[:2], Lasso(), 0.01, sample_weight=clean[2])
    fit = jaxreg.fit(*map(hold, clean[:2]), Lasso(), 0.01, sample_weight=hold(clean[2]))
    assert fit.coef.dtype == np.float64
    close(fit.coef, expected.coef, 1e-13)
    close(fit.predict(hold(clean[0])), expected.predict(clean[0]), 1e-13)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_predict_matches_columns_by_name(frame):
    columns = dict(zip("abcdef", X.T, strict=True))
    fit = jaxreg.fit(frame(columns), y, Lasso(), 0.01)
    assert fit.feature_names == tuple("abcdef")
    close(fit.predict(frame(dict(reversed(columns.items())) | {"y": y})), fit.predict(X))
    del columns["c"]
    with pytest.raises(ValueError, match="lacks the column 'c'"):
        fit.predict(frame(columns))


def test_the_callers_arrays_and_settings_are_left_alone():
    given = {"X": X, "y": y, "lams": np.array([1, 0.1]), "sample_weight": y**2, "offset": y / 2}
    before = {name: array.copy() for name, array in given.items()}
    cv = jaxreg.cv(penalty=Lasso(), **given)
    for name, array in given.items():
        np.testing.assert_array_equal(array, before[name])
        assert array.flags.writeable
    given["lams"][:] = 7
    assert list(cv.lams) == list(cv.path.lams) == [1, 0.1]
    assert not jax.enable_x64.value


@pytest.mark.parametrize("flag", [False, True])
def test_kinds_and_dtypes(flag):
    with jax.enable_x64(flag):
        for given in (X, X.astype(np.float32), jnp.asarray(X), jnp.asarray(X, jnp.float32)):
            cv = jaxreg.cv(given, y, Lasso(), 10)
            for found in (cv.error, cv.path.coef, cv.path.bic, cv.predict(given)):
                assert type(found) is type(given)
                assert found.dtype == given.dtype
            assert cv.path.select("ebic").coef.dtype == given.dtype
            assert "lam_min" in cv.summary()


@pytest.mark.parametrize("penalty", PENALTIES)
def test_degenerate_but_valid(penalty):
    one_column = jaxreg.cv(X[:, 0], y, penalty, [0.0])
    close(one_column.select().coef, np.polyfit(X[:, 0], y, 1)[:1])
    assert one_column.predict(X[:, 0]).shape == (40,)
    for flat in (jaxreg.cv(X, np.full(40, 0.1), penalty), jaxreg.cv(0 * X + 3, y, penalty)):
        assert not flat.path.coef.any()
        assert flat.converged.all()
        assert np.isfinite([flat.lams, flat.error, flat.se]).all()
        assert flat.path.select("cp").lam == flat.path.select("aic").lam == flat.lams[0]
    close(flat.predict(X), y.mean())
    assert jaxreg.fit(X[:1], y[:1], penalty, 0.1).intercept == y[0]


def test_a_column_of_ones_serves_as_an_intercept_when_nothing_is_scaled():
    options = {"penalty_factor": [0, 1, 1, 1, 1, 1, 1], "standardize": False}
    own = jaxreg.fit(np.c_[np.ones(40), X], y, Lasso(), 0.1, fit_intercept=False, **options)
    fit = jaxreg.fit(X, y, Lasso(), 0.1, standardize=False)
    close(own.coef, np.append(fit.intercept, fit.coef))


def test_a_large_array_is_read_whole():
    X, y = problem((2**21 + 1, 2))
    truth = np.linalg.lstsq(X - X.mean(0), y - y.mean())[0]
    close(jaxreg.fit(np.asfortranarray(X), y, jaxreg.Ridge(), 0).coef, truth)


def test_what_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("jaxreg.inputs.memory.capacity", lambda _: 10**8)
    (X, Y), huge = problem((200, 500), targets=(400,)), np.broadcast_to(1.0, (10**7, 100))
    for message, call in {
        "copy of X would take 8.0 GB": lambda: jaxreg.fit(huge, huge[:, 0], Lasso(), 1),
        "coefficients would take 0.3 GB.*fewer lams": lambda: jaxreg.path(X, Y, Lasso()),
        "coefficients": lambda: jaxreg.cv(X, Y, Lasso(), keep_path=True),
        "folds' errors": lambda: jaxreg.cv(X, Y, jaxreg.Ridge(), folds="loo"),
        "moments of 900 columns": lambda: jaxreg.moments(X, Y),
    }.items():
        with pytest.raises(MemoryError, match=message):
            call()

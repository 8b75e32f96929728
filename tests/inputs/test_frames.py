import datetime
import decimal
import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import GroupLasso, Lasso, Ridge
from jaxreg.inputs.data import read_design, read_new_rows
from tests.truth import close, problem, violation

LIBRARIES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
Z, y = problem()
CITY = np.array(["Rome", "Oslo", "Bern", "Oslo"] * 10)
COLUMNS = {"a": Z[:, 0], "city": CITY.tolist(), "b": Z[:, 1], "flag": Z[:, 2] > Z[:, 2].mean()}
COLUMNS |= {"size": ["S", "L", "L", "S", "L"] * 8}
NAMES = ("a", "city[Oslo]", "city[Rome]", "b", "flag", "size[S]")
X = np.column_stack(
    [
        Z[:, 0],
        CITY == "Oslo",
        CITY == "Rome",
        Z[:, 1],
        COLUMNS["flag"],
        np.equal(COLUMNS["size"], "S"),
    ]
)
y = y + 2 * (CITY == "Rome")
FRAME = pd.DataFrame(COLUMNS)


@LIBRARIES
def test_factors_are_encoded_and_remembered(frame):
    fit = pickle.loads(pickle.dumps(jaxreg.fit(frame(COLUMNS), y, Lasso(), 0.01)))
    assert fit.feature_names == NAMES
    assert violation(X, y, fit) < 1e-10
    truth = X @ fit.coef + fit.intercept
    for i in range(4):
        row = {name: list(COLUMNS[name][i : i + 1]) for name in reversed(COLUMNS)} | {"id": ["x"]}
        close(fit.predict(frame(row)), truth[i : i + 1])
    close(fit.predict(FRAME.iloc[2][::-1]), truth[2:3])
    close(fit.predict(FRAME.iloc[:0]), truth[:0])
    close(fit.predict(X), truth)
    assert type(fit.to_frame()) is type(frame(COLUMNS))


@LIBRARIES
def test_a_numeric_frame_is_left_as_it_was(frame):
    X, y = problem()
    given = frame({f"x{j}": column for j, column in enumerate(X.T)})
    assert violation(X, y, jaxreg.fit(given, y, Ridge(), 0.1)) < 1e-10
    assert np.array_equal(np.asarray(given), X)


def test_a_frame_works_under_jit():
    fit = jaxreg.fit(FRAME, y, Ridge(), 0.1)
    traced = jax.jit(lambda lam: jaxreg.fit(FRAME, y, Ridge(), lam).predict(FRAME))(0.1)
    close(traced, fit.predict(X), 1e-4)


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pd.Categorical(CITY, ["Rome", "Paris", "Oslo", "Bern"]), ["Oslo", "Bern"]),
        (pd.Categorical(CITY, ["Rome", "Oslo", "Bern"], ordered=True), ["Oslo", "Bern"]),
        (pd.Categorical([3, 1, 2, 1] * 10), [2, 3]),
        (pd.Series(CITY, dtype=object), ["Oslo", "Rome"]),
        (pd.Series(CITY, dtype="string[pyarrow]"), ["Oslo", "Rome"]),
        (pd.cut(np.arange(40), [-1, 9, 50]), [pd.Interval(9, 50)]),
        (pl.Series(CITY, dtype=pl.Categorical), ["Oslo", "Rome"]),
        (pl.Series(CITY, dtype=pl.Enum(["Rome", "Paris", "Oslo", "Bern"])), ["Oslo", "Bern"]),
        (pa.array(CITY).dictionary_encode(), ["Oslo", "Rome"]),
        (pd.Series(["only"] * 40), ["only"]),
    ],
)
def test_levels_keep_a_declared_order(column, levels):
    library = type(column).__module__.split(".")[0]
    frame = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library]
    matrix, encoding = read_design(frame({"c": column}))
    values = column.to_pylist() if library == "pyarrow" else list(column)
    assert encoding.names == tuple(f"c[{level}]" for level in levels)
    assert matrix.tolist() == [[value == level for level in levels] for value in values]
    assert np.array_equal(read_new_rows(pd.DataFrame({"c": values[:1]}), encoding), matrix[:1])


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xy")), min_size=1), st.booleans()
)
def test_indicators_span_the_group_means(rows, intercept):
    frame = pd.DataFrame(rows, columns=["f", "g"])
    matrix, encoding = read_design(frame, intercept)
    ours = np.column_stack([matrix, np.full(len(rows), intercept)])
    full, rank = pd.get_dummies(frame).to_numpy(float), np.linalg.matrix_rank
    assert rank(ours) == rank(full) == rank(np.hstack([ours, full]))
    assert np.array_equal(read_new_rows(frame[["g", "f"]][-1:], encoding), matrix[-1:])


def test_numbers_in_any_type():
    frame = pd.DataFrame({"o": [True, False], "d": [decimal.Decimal("1.5"), 2]}, dtype=object)
    assert read_design(frame.assign(i=pd.array([1, 2])))[0].tolist() == [[1, 1.5, 1], [0, 2, 2]]
    odd = pd.DataFrame({("s", 1): pd.arrays.SparseArray([0.0, 3]), ("h", 2): np.float16([1, 2])})
    assert read_design(odd)[0].tolist() == [[0, 1], [3, 2]]
    chunked = pa.concat_tables([pa.table({"a": np.float32([k]), "b": [k + 0.5]}) for k in (1, 2)])
    assert read_design(chunked)[0].tolist() == [[1, 1.5], [2, 2.5]]
    assert read_design(FRAME[["a", "city"]].astype({"a": "float32"}))[0].dtype == np.float32


@LIBRARIES
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([1.0] * 39 + [None], "NaN at row 39"),
        ([1] * 39 + [None], "row 39"),
        ([True] * 39 + [None], "row 39"),
        (["u", "v"] * 19 + [None, "u"], "missing value at row 38"),
        ([datetime.date(2020, 1, 1)] * 40, "date"),
        ([datetime.datetime(2020, 1, 1)] * 40, "dates"),
        (["2020-01-31", "2021-02-01"] * 20, "dates stored as text"),
        (["1.5", "2", "1,000", "?"] * 10, "numbers stored as text, and also '\\?'"),
        ([f"patient {i}" for i in range(40)], "like an id"),
        ([[1, 2]] * 40, "not list"),
    ],
)
def test_a_bad_column_is_named(frame, column, cause):
    with pytest.raises(ValueError, match=f"(?=.*'odd')(?=.*{cause})"):
        jaxreg.cv(frame(COLUMNS | {"odd": column}), y, Lasso())


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME.assign(odd=["a"] * 39 + [1]), "'odd' must hold numbers or text"),
        (pd.concat([FRAME, FRAME.a], axis=1), "(?s)X repeats.*'a'"),
        (FRAME.assign(**{"size[S]": 1}), "repeats the column name 'size.S.'"),
        (pl.DataFrame(COLUMNS).lazy(), "collect it"),
        (FRAME[[]], "no columns"),
    ],
)
def test_bad_frames(X, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(X, y, Lasso(), 0.1)


@LIBRARIES
def test_bad_new_rows(frame):
    fit = jaxreg.fit(FRAME, y, Lasso(), 0.01)
    for change, message in [
        ({"city": ["Lima"] * 40}, "'city' has the label 'Lima'"),
        ({"city": [1] * 40}, "'city' has the label 1"),
        ({"city": ["Oslo"] * 39 + [None]}, "'city' has a missing value"),
        ({"b": ["1"] * 40}, "'b' holds labels"),
        ({"b": [np.nan] * 40}, "NaN .*'b'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict(frame(COLUMNS | change))
    with pytest.raises(ValueError, match="lacks the column 'city'"):
        fit.predict(frame({name: x for name, x in COLUMNS.items() if name != "city"}))


def test_a_pandas_index_must_agree():
    shuffled, ones = FRAME.sample(frac=1, random_state=0), pd.Series(np.ones(40))
    for name in ("y", "sample_weight", "offset", "folds"):
        with pytest.raises(ValueError, match=f"index of {name} differs"):
            jaxreg.cv(shuffled, **{"y": y, "penalty": Lasso(), name: ones})
    with pytest.raises(ValueError, match="index of y differs"):
        jaxreg.fit(shuffled, (ones, ones), Lasso(), 0.1, loss="cox")
    fit = jaxreg.fit(shuffled, pd.Series(y).loc[shuffled.index], Lasso(), 0.01)
    assert violation(X, y, fit) < 1e-10
    with pytest.raises(ValueError, match="index of offset differs"):
        fit.predict(shuffled, offset=ones)
    for name in ("groups", "strata"):
        with pytest.raises(ValueError, match=f"index of {name} differs"):
            jaxreg.cv(shuffled, y, Lasso(), folds=jaxreg.kfold(2, **{name: ones}))


def test_targets_named_in_another_order_are_refused():
    Y = pd.DataFrame({"v": y, "u": -y})
    swapped, lam = Y[["u", "v"]], pd.Series({"u": 0.1, "v": 0.2})
    fit = jaxreg.fit(X, Y, Ridge(), lam[Y.columns], offset=Y / 2)
    assert fit.lam.tolist() == [0.2, 0.1]
    for name, call in [
        ("lam", lambda: jaxreg.fit(X, Y, Ridge(), lam)),
        ("bound", lambda: jaxreg.fit(X, Y, Ridge(), bound=lam)),
        ("offset", lambda: jaxreg.fit(X, Y, Ridge(), 1, offset=swapped)),
        ("offset", lambda: fit.predict(X, offset=swapped)),
        ("y", lambda: jaxreg.moments([(X, Y), (X, swapped)])),
    ]:
        with pytest.raises(
            ValueError, match=f"{name} must list the targets in this order: 'v', 'u'"
        ):
            call()


def test_factors_and_bounds_by_name():
    factor = np.array([1, 0, 0, 3, 1, 1])
    limits = np.array([-np.inf] * 5 + [0.2]), np.array([np.inf, 0.5, 0.5, np.inf, np.inf, np.inf])
    for given_factor, bounds in [
        ({"city": 0, "b": 3}, ({"size": 0.2}, {"city": 0.5})),
        (
            pd.Series({"b": 3, "city[Rome]": 0, "city[Oslo]": 0}),
            {"size": (0.2, None), "city": (None, 0.5)},
        ),
        ([1, 0, 3, 1, 1], limits),
    ]:
        fit = jaxreg.fit(FRAME, y, Lasso(), 0.05, penalty_factor=given_factor, bounds=bounds)
        assert violation(X, y, fit, limits, penalty_factor=factor) < 1e-10
    for options, message in [
        ({"penalty_factor": {"flog": 0}}, "penalty_factor .*Did you mean 'flag'"),
        ({"penalty_factor": {"b": -1}}, "penalty_factor .* for 'b'"),
        ({"bounds": {"b": (1, 0)}}, "no value for column 'b'"),
        ({"bounds": {"b": 0}}, "bounds must be a pair"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxreg.fit(FRAME, y, Lasso(), 0.05, **options)


def test_a_series_goes_by_name_only_where_its_index_has_the_columns():
    def order(columns, index):
        encoding = read_design(pd.DataFrame(Z[:, :3], columns=columns))[1]
        return "".join(encoding.spread("bands", pd.Series(list("uvw")[: len(index)], index)))

    assert order(["a", "b", "c"], ["c", "a", "b"]) == order([7, 8, 9], [9, 7, 8]) == "vwu"
    assert order(["a", "b", "c"], [2, 0, 1]) == order([7, 8, 9], [2, 0, 1]) == "uvw"
    with pytest.raises(ValueError, match="bands lacks the column 'b'"):
        order(["a", "b", "c"], ["c", "a"])


def test_a_factor_stays_whole():
    terms = ["a", "city", "city", "b", "flag", "size"]
    ours, theirs = jaxreg.stepwise(FRAME, y), jaxreg.stepwise(X, y, groups=terms)
    assert "city" in ours.terms
    assert ours.terms == theirs.terms
    close(ours.criterion, theirs.criterion)
    assert jaxreg.best_subset(FRAME, y, 2, force="city").subsets == (NAMES[1:3],)
    assert "city[Rome]" in sum((action.add for action in jaxreg.lars(FRAME, y).actions), ())
    for penalty, groups in [
        (GroupLasso(), terms),
        (GroupLasso([0, 1, 0, 2, 1]), [0, 1, 1, 0, 2, 1]),
        (GroupLasso(pd.Series([0, 1, 0, 2, 1], FRAME.columns)[::-1]), [0, 1, 1, 0, 2, 1]),
    ]:
        fit = jaxreg.fit(FRAME, y, penalty, 0.1)
        close(fit.coef, jaxreg.fit(X, y, GroupLasso(groups), 0.1).coef)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_hitters_straight_from_its_file(test_data, library):
    file = test_data / "data" / "hitters.csv"
    frame = pd.read_csv(file).dropna()
    salary, encoded = frame.Salary, frame.drop(columns=["Player", "Salary"])
    for name in ("League", "Division", "NewLeague"):
        encoded[name] = encoded[name] == encoded[name].max()
    if library == "polars":
        frame = pl.read_csv(file, null_values="NA").drop_nulls()
    with pytest.raises(ValueError, match=r"'Player' .* like an id"):
        jaxreg.cv(frame, frame["Salary"], Lasso())
    ours = jaxreg.cv(frame[list(encoded)], frame["Salary"], Lasso())
    theirs = jaxreg.cv(encoded.to_numpy(float), salary.to_numpy(), Lasso())
    close(ours.error, theirs.error)
    close(ours.path.coef, theirs.path.coef)
    close(ours.predict(frame[:1]), theirs.predict(encoded.to_numpy(float)[:1]))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("first", ["uint64", "int32", "bool", "float16"])
@pytest.mark.parametrize("second", ["int8", "float32"])
def test_columns_of_different_numeric_types_keep_their_values(library, first, second):
    most = np.iinfo(first).max if "int" in first else 1
    columns = {"a": np.array([0, most, 1], first), "b": np.array([-1, 2, 5], second)}
    X, encoding = read_design(library(columns))
    assert encoding.names == ("a", "b")
    assert X.T.astype(float).tolist() == [x.astype(float).tolist() for x in columns.values()]


def test_integers_that_numpy_lacks():
    frame = pl.DataFrame({"a": [1, 2], "b": [3, -4]}, schema={"a": pl.Int128, "b": pl.Int8})
    assert read_design(frame)[0].tolist() == [[1, 3], [2, -4]]


def test_new_rows_may_not_repeat_a_name_even_where_they_go_by_position():
    encoding = read_design(np.eye(2))[1]
    with pytest.raises(ValueError, match="repeats"):
        read_new_rows(pd.DataFrame(np.eye(2), columns=["a", "a"]), encoding)

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import Lasso, Ridge
from jaxreg.inputs import batches
from tests.truth import close, problem, violation

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
X, y = problem((400, 6))
WEIGHT = np.random.default_rng(0).integers(0, 3, 400)
DEALT = batches.dealt(np.arange(400), 5, 0)


def pieces(size, *arrays):
    return (tuple(x[i : i + size] for x in arrays) for i in range(0, len(arrays[0]), size))


def same(found, expected):
    for field in ("lams", "error", "se", "fold_errors"):
        close(getattr(found, field), getattr(expected, field))
    for field in ("coef", "intercept", "df", "aic", "cp", "n_rows"):
        close(getattr(found.path, field), getattr(expected.path, field))


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(batches, "_CHUNK_ENTRIES", 2**10)


@pytest.mark.parametrize(
    ("penalty", "options"), [(Lasso(), {}), (Ridge(), {"fit_intercept": False})]
)
def test_batches_give_the_answer_in_memory(penalty, options):
    expected = jaxreg.cv(X, y, penalty, folds=DEALT, sample_weight=WEIGHT, **options)
    found = [
        jaxreg.cv(pieces(m, X, y, WEIGHT), None, penalty, folds=5, **options) for m in (1, 37, 400)
    ]
    same(found[0], expected)
    assert all(np.array_equal(cv.error, found[0].error) for cv in found)


def test_dealt_folds_are_even_and_follow_no_period():
    ids = batches.dealt(np.arange(50_000), 10, 0)
    assert set(np.bincount(ids)) == {5000}
    assert np.bincount(ids[::10]).min() > 400
    assert 0.05 < np.mean(ids == batches.dealt(np.arange(50_000), 10, 1)) < 0.15


def test_a_memory_mapped_array(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    options = {"folds": 5, "seed": 3, "sample_weight": WEIGHT, "offset": X[:, 0] ** 2}
    found = jaxreg.cv(mapped, y, Lasso(), **options)
    same(found, jaxreg.cv(X, y, Lasso(), **options))
    assert found.path.has_offset
    close(*(jaxreg.cv(x, y, Lasso(), folds=5, metric="mae").error for x in (mapped, X)))


@given(st.lists(st.integers(1, 399), unique=True, max_size=5), st.randoms())
def test_moments_add_up_in_any_order(cuts, random):
    rows = np.split(np.arange(400), sorted(cuts))
    parts = [jaxreg.moments(X[i], y[i], sample_weight=WEIGHT[i], folds=DEALT[i]) for i in rows]
    random.shuffle(parts)
    total = pickle.loads(pickle.dumps(sum(parts)))
    assert total.n_rows == np.count_nonzero(WEIGHT)
    assert violation(X, y, jaxreg.fit(total, None, Lasso(), 0.05), sample_weight=WEIGHT) < 1e-12


def test_other_verbs_and_several_targets():
    total, Y = jaxreg.moments(X, y), problem((400, 6), targets=(2,))[1]
    close(jaxreg.stepwise(total, None).criterion, jaxreg.stepwise(X, y).criterion)
    fit = jaxreg.fit(pieces(50, X, Y), None, Ridge(), 0.1)
    close(fit.coef, jaxreg.fit(X, Y, Ridge(), 0.1).coef)


def test_parquet_row_groups(tmp_path):
    frame = pd.DataFrame(X[:, :5], columns=list("abcde")).assign(g=["u", "v"] * 200)
    pl.DataFrame(frame.assign(y=y, w=WEIGHT, k=DEALT)).write_parquet(tmp_path / "rows")
    with pq.ParquetFile(tmp_path / "rows") as file:
        found = jaxreg.cv(file.iter_batches(64), "y", Lasso(), folds="k", sample_weight="w")
    expected = jaxreg.cv(frame, y, Lasso(), folds=DEALT, sample_weight=WEIGHT)
    same(found, expected)
    close(found.predict(frame[:1]), expected.predict(frame[:1]))


def test_a_declared_level_may_come_late():
    frame = pd.DataFrame({"g": pd.Categorical(list("aabbcc")), "y": [1, 1, 2, 2, 5, 5]})
    fit = jaxreg.fit([frame[:2], frame[:0], frame[2:]], "y", Ridge(), 0)
    close(fit.predict(frame), frame.y)


def test_hard_columns():
    hard = np.column_stack([X[:, 0], X[:, 0], np.full(400, 1.1), 1.7e9 + np.arange(400), X[:, 1:3]])
    found, expected = (
        jaxreg.fit(pieces(30, hard, y), None, Ridge(), 0),
        jaxreg.fit(hard, y, Ridge(), 0),
    )
    np.testing.assert_allclose(found.coef, expected.coef, rtol=1e-6)
    close(found.df, 5)


@pytest.mark.parametrize(("name", "tol"), [("Longley", 1e-9), ("Filip", 1e-5)])
def test_nist(test_data, name, tol):
    certified = json.loads((test_data / "data/nist/certified.json").read_text())[name]
    table = np.loadtxt(test_data / "data/nist" / certified["file"], skiprows=60)
    X = table[:, 1:] ** (np.arange(1, 11) if name == "Filip" else 1)
    fit = jaxreg.fit(pieces(7, X, table[:, 0]), None, Ridge(), 0)
    np.testing.assert_allclose([fit.intercept, *fit.coef], certified["coef"], rtol=tol)


def test_memory_does_not_grow_with_the_rows():
    def peak(count):
        tracemalloc.start()
        jaxreg.moments(((X, y) for _ in range(count)), folds=None)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(200) < peak(10) + 10 * X.nbytes


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ((X * np.nan, y), "X must be finite"),
        ((X[:, :2], y), "X has shape"),
        ((X, y[:5]), "y has shape"),
        ((X, X), "y has 6 targets"),
        ((X, y, -y), "sample_weight must not be negative"),
        (X, "must be a tuple"),
        ([1.0, 2.0], "must be a tuple"),
    ],
)
def test_a_bad_batch_is_numbered(bad, message):
    with pytest.raises(ValueError, match=f"in batch 2.*{message}"):
        jaxreg.path(iter([(X, y), (X, y), bad]), None, Lasso())


def test_what_one_pass_cannot_do_is_refused_before_it():
    source = pieces(100, X, y)
    for options in [
        {"loss": "poisson"},
        {"folds": "loo"},
        {"metric": "mae"},
        {"keep_predictions": True},
    ]:
        with pytest.raises(ValueError, match="needs the rows in memory"):
            jaxreg.cv(source, None, Lasso(), **options)
    with pytest.raises(ValueError, match="sample_weight must be None or a column's name"):
        jaxreg.cv(source, None, Lasso(), sample_weight=WEIGHT)
    total = jaxreg.moments(source, folds=5)
    assert total.n_rows == 400
    for message, call in {
        "used up": lambda: jaxreg.cv(source, None, Lasso()),
        "fixed by the moments": lambda: jaxreg.cv(total, None, Lasso(), folds=3),
        "two or more folds": lambda: jaxreg.cv(jaxreg.moments(X, y, folds=None), None, Lasso()),
        "must be None": lambda: jaxreg.fit(total, y, Lasso(), 1),
        "differ in their columns": lambda: total + jaxreg.moments(X[:, :2], y),
        "differ in their targets": lambda: total + jaxreg.moments(X, X),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()

"""`stepwise` and `best_subset`, against refitting every candidate."""

import itertools
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from tests.truth import WIDE, close, least_squares, problem

SEEDS = st.integers(0, 10**6)


def awkward(seed, shape):
    """Data with weights of 0, and in most cases a duplicate, a sum or a constant column."""
    rng, (X, y) = np.random.default_rng(seed), problem(shape, seed, 0.8)
    for j, column in [(1, X[:, 0]), (4, X[:, 2] - X[:, 3]), (5, 7)]:
        X[:, j] = column if rng.random() < 0.4 else X[:, j]
    w = rng.uniform(0.2, 2, len(y)) * (np.arange(len(y)) > 0)
    return X, y + X[:, -3:].sum(1) / 5, w * (len(y) - 1) / w.sum()


@given(SEEDS, st.sampled_from(["both", "forward", "backward"]), st.booleans())
def test_each_table_matches_refits(seed, direction, grouped):
    X, y, w = awkward(seed, (30, 9))
    groups = np.random.default_rng(seed).integers(0, 5, 9) if grouped else np.arange(9)
    found = jaxreg.stepwise(X, y, direction, criterion=1.5, groups=groups, sample_weight=w)

    def refit(terms):
        rss, rank, _ = least_squares(X, y, np.flatnonzero(np.isin(groups, list(terms))), w)
        return rss, rank, 29 * np.log(rss / 29) + 1.5 * (rank + 1)

    for step in found.steps:
        moved = [set(step.terms) ^ {int(term) for term in move.split()[1:]} for move in step.moves]
        (rss, rank, criterion), here = np.transpose([*map(refit, moved)]), refit(step.terms)
        close(step.rss, rss)
        close(step.criterion, criterion)
        close(step.sum_of_squares + here[0], abs(rss - here[0]) + here[0])
        np.testing.assert_array_equal(step.df, abs(rank - here[1]))
        assert np.all(np.diff(step.criterion) > -1e-8)
    assert found.steps[-1].moves[0] == "<none>"
    close(w @ (y - found.predict(X)) ** 2, refit(found.terms)[0])
    close(found.criterion, refit(found.terms)[2])
    assert found.fit.converged


def test_sweeps_keep_their_digits_on_powers():
    t = np.linspace(0, 1, 60)
    X, y = t[:, None] ** np.arange(1, 10), np.sin(5 * t) + np.cos(99 * t) / 100
    for step in jaxreg.stepwise(X, y, criterion=30).steps:
        close(step.rss[step.moves.index("<none>")], least_squares(X, y, step.terms)[0], 1e-7)


def test_scope_start_and_names():
    X, y = problem()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    found = jaxreg.stepwise(frame, y, start=["e"], lower="f", upper=["a", "b", "e", "f"])
    assert found.steps[0].terms == ("e", "f")
    assert set(found.steps[0].moves) == {"<none>", "+ a", "+ b", "- e"}
    assert "f" in found.terms
    assert found.steps[0].moves[0] in pickle.loads(pickle.dumps(found)).summary()
    assert "sum of squares" in repr(found.steps[0])
    assert len(jaxreg.stepwise(X, y, start="null", max_steps=1).terms) == 1


def test_aliased_columns_are_reported():
    X, y = problem()
    X[:, 4], X[:, 5] = X[:, 0] + X[:, 1], 3
    found = jaxreg.stepwise(X, y, "backward")
    assert found.aliased == (4, 5)
    assert "Aliased columns: 4, 5" in found.summary()


def test_an_exact_fit_keeps_only_its_own_columns():
    X, _ = problem()
    for direction in "forward", "backward":
        assert jaxreg.stepwise(X, X[:, 1] - 2 * X[:, 4], direction).terms == (1, 4)


def test_more_columns_than_rows():
    X, y = problem(WIDE)
    found = jaxreg.stepwise(X, y)
    assert found.steps[0].terms == ()
    assert found.saturated
    assert found.fit.df == len(y) - 1
    assert len(jaxreg.stepwise(X, y, "forward", criterion=12, sigma2=0.25).terms) < 6
    with pytest.raises(ValueError, match=r"300 columns, which can fit the 20 rows.*forward"):
        jaxreg.stepwise(X, y, "backward")


@given(SEEDS, st.sampled_from([(30, 9), (8, 9)]), st.sampled_from([(), (6,), (0, 1)]))
def test_best_subsets_match_brute_force(seed, shape, force):
    X, y, w = awkward(seed, shape)
    most = [None, 4][seed % 2]
    found = jaxreg.best_subset(X, y, most, force=force, sample_weight=w)
    assert found.proven.all()
    sizes = range(max(len(force), 1), (most or min(9, shape[0] - 3)) + 1)
    for size, subset, fit in zip(sizes, found.subsets, found.path, strict=True):
        rivals = (c for c in itertools.combinations(range(9), size) if set(force) <= set(c))
        least = min(least_squares(X, y, c, w)[0] for c in rivals)
        assert len(set(subset)) == size
        assert set(force) <= set(subset)
        for rss in fit.deviance, least_squares(X, y, subset, w)[0], w @ (y - fit.predict(X)) ** 2:
            assert rss == pytest.approx(least, rel=1e-8, abs=1e-12)


def test_best_is_not_forward():
    X, y = np.array([[1, 0, 1], [0, 1, 1], [0, 0, 0.5], [0, 0, 0]]), [1, 1, 0, 0]
    best = jaxreg.best_subset(X, y, 2, fit_intercept=False)
    assert best.subsets == ((2,), (0, 1))
    close(best.rss, [2 / 9, 0])
    assert jaxreg.best_subset(X, y, 1, fit_intercept=False).subsets == ((2,),)
    forward = jaxreg.stepwise(X, y, "forward", criterion=0, max_steps=2, fit_intercept=False)
    assert forward.terms == (0, 2)
    close(forward.fit.deviance, 0.2)


def test_out_of_time_the_best_so_far_is_not_called_proven():
    X, y = problem(WIDE)
    found = jaxreg.best_subset(X, y, 8, time_limit=0)
    assert found.proven.tolist() == [True] + [False] * 7
    assert "7 NOT PROVEN" in found.summary()
    forward = jaxreg.stepwise(X, y, "forward", max_steps=8)
    assert found.rss[-1] <= forward.fit.deviance * (1 + 1e-9)


def test_small_batches_find_the_same_subsets(monkeypatch):
    X, y = problem((40, 14), correlation=0.9)
    expected = jaxreg.best_subset(X, y)
    monkeypatch.setattr("jaxreg.selection.subsets._BATCH_ENTRIES", 1)
    assert jaxreg.best_subset(X, y).subsets == expected.subsets


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        (jaxreg.stepwise, {"direction": "froward"}, "Did you mean 'forward'"),
        (jaxreg.stepwise, {"start": "empty"}, "start must be 'null', 'full' or a list from 0, 1"),
        (jaxreg.stepwise, {"lower": [6]}, "lower must be a list from 0, 1.*has 6"),
        (jaxreg.stepwise, {"lower": [1], "upper": [0]}, "lower has 1, so upper must"),
        (jaxreg.stepwise, {"start": [1], "upper": [0]}, "start has 1, so upper must"),
        (jaxreg.stepwise, {"criterion": -1}, "criterion.*at least 0"),
        (jaxreg.stepwise, {"criterion": "gcv"}, "a cost per df, or one of 'aic', 'bic'"),
        (jaxreg.stepwise, {"groups": [0, 1]}, "groups has shape"),
        (jaxreg.stepwise, {"solver": "fista"}, "'solver' does not apply"),
        (jaxreg.best_subset, {"max_size": 7}, "max_size is 7, but X has 6"),
        (jaxreg.best_subset, {"max_size": 1, "force": [0, 1]}, "max_size.*at least 2"),
        (jaxreg.best_subset, {"force": [True]}, "force must be a list"),
        (jaxreg.best_subset, {"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_arguments(verb, options, message):
    with pytest.raises(ValueError, match=message):
        verb(*problem(), **options)


@pytest.mark.parametrize("verb", [jaxreg.stepwise, jaxreg.best_subset])
def test_they_are_eager(verb):
    with pytest.raises(TypeError, match="cannot run under jit"):
        jax.jit(verb)(*problem())

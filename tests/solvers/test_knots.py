"""`lars`, against the optimality conditions and the lasso's own solver."""

import itertools
import pickle

import jax
import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.truth import TALL, close, problem, violation


def assert_exact(X, y, knots, **options):
    assert knots.lams[-1] == 0
    assert np.all(np.diff(knots.lams) < 0)
    assert knots.converged.all()
    for fit in [*knots, *knots.at((knots.lams[1:] + 2 * knots.lams[:-1]) / 3)]:
        assert violation(X, y, fit, **options) < 1e-10
    active = set()
    for action, high, low in zip(knots.actions, knots.lams, knots.lams[1:], strict=False):
        active = (active | set(action.add)) - set(action.drop)
        assert "bounds" in options or active == set(np.flatnonzero(knots.at((high + low) / 2).coef))


@pytest.mark.parametrize("shape", [TALL, (12, 30), (40, 1100)])
def test_every_knot_and_the_stretches_between(shape):
    for seed in range(3):
        X, y = problem(shape, seed, correlation=0.9)
        assert_exact(X, y, jaxreg.lars(X, y))


def test_weights_factors_and_bounds():
    X, y = problem()
    options = {"sample_weight": np.arange(40) % 3, "penalty_factor": np.array([0, 1, 2, 1, 3, 1])}
    options |= {"bounds": (-0.02, 0.1), "standardize": False}
    assert_exact(X, y, jaxreg.lars(X, y, **options), **options)


def test_tied_columns_enter_together():
    knots = jaxreg.lars(np.eye(3, 2), [2, 2, 0], fit_intercept=False, standardize=False)
    assert knots.actions == (((0, 1), ()),)
    close(knots.at(0.1).coef, [1.7, 1.7])


def test_factorial_designs_and_duplicates():
    X = np.array(list(itertools.product([-1.0, 1], repeat=4)))
    X = np.column_stack([X, X[:, 0] * X[:, 1], -X[:, 2], X[:, 0] + X[:, 1], X[:, 0] - X[:, 3]])
    for seed in range(40):
        y = X @ np.random.default_rng(seed).integers(-1, 2, 8) + X[:, :3].prod(1)
        assert_exact(X, y, jaxreg.lars(X, y, standardize=False), standardize=False)


def test_least_angle_regression_keeps_its_correlations_tied():
    X, y = problem((12, 30), correlation=0.9)
    knots, Z = jaxreg.lars(X, y, "lar"), (X - X.mean(0)) / X.std(0)
    assert [(len(add), drop) for add, drop in knots.actions] == [(1, ())] * 11
    for fit in knots[1:-1]:
        size = np.abs((y - fit.predict(X)) @ Z / len(y))
        close(size[fit.coef != 0], np.full(fit.n_nonzero, fit.lam))
        assert size.max() <= fit.lam * (1 + 1e-9)


def test_between_and_beyond_the_knots():
    X, y = problem()
    knots, lams = jaxreg.lars(X, y), np.array([0.01, 50, 0.3])
    found, expected = knots.at(lams), jaxreg.path(X, y, jaxreg.Lasso(), lams)
    for name in "coef", "intercept", "deviance", "df", "cp":
        close(getattr(found, name), getattr(expected, name))
    short = jaxreg.lars(X, y, max_steps=2)
    close(short.coef, knots.coef[:3])
    with pytest.raises(ValueError, match="below the last knot"):
        short.at(0)
    assert jaxreg.lars(X, 0 * y + 3).actions == ()


def test_a_frame_names_the_actions():
    X, y = problem()
    knots = pickle.loads(pickle.dumps(jaxreg.lars(pd.DataFrame(X, columns=list("abcdef")), y)))
    first = "abcdef"[np.argmax(np.abs(np.corrcoef(X.T, y)[-1, :-1]))]
    assert knots.actions[0].add == (first,)
    assert f"+{first}" in knots.summary()


def test_bad_calls():
    X, y = problem()
    with pytest.raises(TypeError, match="lars cannot run under jit"):
        jax.jit(jaxreg.lars)(X, y)
    with pytest.raises(ValueError, match="method must be one of 'lasso', 'lar'"):
        jaxreg.lars(X, y, "stagewise")
    with pytest.raises(ValueError, match="'bounds' does not apply"):
        jaxreg.lars(X, y, "lar", bounds=(0, None))

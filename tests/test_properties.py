"""What must hold for any data. Shapes are few, so that programs are compiled once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from tests.truth import (
    PENALTIES,
    TALL,
    WIDE,
    brute_force,
    close,
    objective,
    problem,
    slow,
    violation,
)

seeds = st.integers(0, 2**31)
lams = st.floats(-3, 0.3).map(lambda power: 10.0**power)
penalties = pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
shapes = pytest.mark.parametrize("shape", [TALL, WIDE])


@penalties
@settings(max_examples=10)
@given(seeds, lams, st.booleans())
def test_brute_force(penalty, seed, lam, standardize):
    X, y = problem(seed=seed)
    rng = np.random.default_rng(seed)
    options = {"sample_weight": rng.uniform(0, 2, 40), "penalty_factor": rng.uniform(0.1, 3, 6)}
    fit = jaxreg.fit(X, y, penalty, lam, standardize=standardize, **options)
    coef, intercept = brute_force(X, y, penalty, lam, standardize=standardize, **options)
    close(np.append(fit.coef, fit.intercept), np.append(coef, intercept))
    np.testing.assert_array_equal(fit.coef == 0, coef == 0)


@penalties
@pytest.mark.parametrize("shape", [TALL, slow(WIDE)])
@settings(max_examples=5)
@given(seeds)
def test_all_solvers_agree(penalty, shape, seed):
    X, y = problem(shape, seed, correlation=0.2)
    grid = np.geomspace(1, 0.03, 7)
    exact = jaxreg.path(X, y, penalty, grid)
    own = {jaxreg.Ridge: ["svd"], jaxreg.Lasso: ["homotopy"]}.get(type(penalty), [])
    for solver in ["ista", "fista", *own]:
        path = jaxreg.path(X, y, penalty, grid, solver=solver, tol=1e-13)
        close(path.coef, exact.coef, 1e-5)
        close(path.df, exact.df, 1e-6)


@penalties
@pytest.mark.parametrize("shape", [TALL, slow(WIDE)])
@given(seeds, lams)
def test_column_order_units_and_shifts(penalty, shape, seed, lam):
    X, y = problem(shape, seed)
    rng, p = np.random.default_rng(seed), shape[1]
    order, unit = rng.permutation(p), rng.choice([-1, 1], p) * 10 ** rng.uniform(-8, 8, p)
    changed = ((X + 1e3 * rng.normal(size=p)) * unit)[:, order]
    fit, other = jaxreg.fit(X, y, penalty, lam), jaxreg.fit(changed, y + 1e4, penalty, lam)
    close(other.coef * unit[order], fit.coef[order], 1e-7)
    close(other.predict(changed) - 1e4, fit.predict(X), 1e-8)


@penalties
@shapes
@given(seeds, lams)
def test_weights_repeat_and_delete_rows(penalty, shape, seed, lam):
    X, y = problem(shape, seed)
    rows = np.random.default_rng(seed).integers(0, len(y), len(y))
    counts = np.bincount(rows, minlength=len(y))
    repeated = jaxreg.fit(X[rows], y[rows], penalty, lam)
    X[counts == 0], y[counts == 0] = 1e30, -1e30
    weighted = jaxreg.fit(X, y, penalty, lam, sample_weight=1e-5 * counts)
    close(weighted.coef, repeated.coef, 1e-8)
    close(weighted.intercept, repeated.intercept, 1e-8)


@penalties
@pytest.mark.parametrize("shape", [TALL, slow(WIDE)])
@pytest.mark.parametrize("fit_intercept", [True, False])
@settings(max_examples=10)
@given(seeds, st.booleans())
def test_optimality_with_every_option(penalty, shape, fit_intercept, seed, bounded):
    X, y = problem(shape, seed, correlation=0.9)
    rng, (n, p) = np.random.default_rng(seed), shape
    X[:, 4], X[:, 5] = X[:, 0], X[:, 1] - X[:, 2]
    factor = rng.uniform(0.5, 2, p)
    factor[rng.choice(p, 2, replace=False)] = 0
    lower = rng.choice([-np.inf, -0.1, 0, 0.02], p, p=[0.4, 0.3, 0.28, 0.02])
    options = {
        "sample_weight": rng.exponential(size=n) * (rng.random(n) > 0.1),
        "penalty_factor": factor,
        "bounds": (lower, rng.choice([0.05, 0.3, np.inf], p)) if bounded else (-np.inf, np.inf),
        "fit_intercept": fit_intercept,
    }
    offset = rng.normal(size=n)
    path = jaxreg.path(X, y, penalty, 20, offset=offset, **options)
    assert max(violation(X, y - offset, fit, **options) for fit in path) < 1e-9


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize(
    "penalty", [slow(PENALTIES[0]), PENALTIES[1], slow(PENALTIES[2])], ids=repr
)
@given(seeds, lams, st.integers(1, 30), st.booleans())
def test_gap_bounds_the_distance_from_the_optimum(penalty, seed, lam, max_iter, with_free):
    X, y = problem(seed=seed, correlation=0.95)
    terms = {"penalty_factor": np.array([1, 2, 1, 0.5, 1 - with_free, 1 - with_free])}
    bounds = (-0.2, np.inf) if seed % 2 else None
    exact = jaxreg.fit(X, y, penalty, lam, bounds=bounds, **terms)
    start = np.clip(np.random.default_rng(seed).normal(size=6), -0.1, 0.1)
    rough = jaxreg.fit(
        X, y, penalty, lam, bounds=bounds, solver="ista", max_iter=max_iter, init=start, **terms
    )
    values = [objective(X, y, penalty, lam, f.coef, f.intercept, **terms) for f in (rough, exact)]
    assert (values[0] - values[1]) / (y.var() / 2) <= rough.gap + 1e-12
    assert rough.n_iter <= max_iter

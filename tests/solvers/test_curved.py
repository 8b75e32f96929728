"""The bridge, MCP, SCAD and the group lasso, against conditions written apart from the package."""

import numpy as np
import pytest
import scipy.linalg

import jaxreg
from jaxreg import MCP, SCAD, Bridge, GroupLasso
from tests.truth import TALL, WIDE, close, penalty_value, problem, slow

RAW = {"standardize": False}


def standardized(X, y, fit, standardize=True):
    """The penalized coefficients, their columns' mean squares, and their correlations."""
    scale, r = X.std(0) if standardize else 1, y - fit.predict(X)
    assert abs(r.mean()) < 1e-10 * y.std()
    return fit.coef * scale, X.var(0) / scale**2, r @ (X - X.mean(0)) / scale / len(y)


def assert_no_column_can_improve(X, y, fit, factor=1, bounds=(-np.inf, np.inf), **options):
    c, square, pull = standardized(X, y, fit, **options)
    small = np.geomspace(1e-7, 1, 60)
    moves = np.outer(
        np.concatenate([np.linspace(-3, 3, 601), small, -small]), y.std() / square**0.5
    )
    scale = X.std(0) / square**0.5
    tried = np.clip(np.vstack([c + moves, 0 * c]), bounds[0] * scale, bounds[1] * scale)
    before, after = (penalty_value(fit.penalty, x, fit.lam * factor) for x in (c, tried))
    change = (tried - c) * ((tried - c) * square / 2 - pull) + after - before
    assert change.min() > -1e-13 * y.var()


def assert_groups_are_optimal(X, y, fit, factor=1, positive=False, **options):
    c, _, pull = standardized(X, y, fit, **options)
    share, groups = fit.penalty.l1_ratio, np.array(fit.penalty.groups)
    for members in (groups == label for label in set(groups)):
        own, level = c[members], fit.lam * np.broadcast_to(factor, len(c))[members][0]
        g = np.where(positive & (own == 0), pull[members].clip(0), pull[members])
        left = g - share * level * np.where(
            own == 0, (g / (share * level or 1)).clip(-1, 1), np.sign(own)
        )
        radius = (1 - share) * level * members.sum() ** 0.5
        if own.any():
            assert np.abs(left - radius * own / np.linalg.norm(own)).max() < 1e-8 * y.std()
        else:
            assert np.linalg.norm(left) <= radius * (1 + 1e-9)


@pytest.mark.parametrize(
    ("penalty", "shape"),
    [
        (MCP(), WIDE),
        (SCAD(), TALL),
        slow(Bridge(0), TALL),
        (Bridge(0.5), TALL),
        slow(Bridge(1.3), (20, 50)),
    ],
    ids=repr,
)
def test_whole_default_paths(penalty, shape):
    for seed, units, options in [(0, 1, {}), (1, 1e5, {}), (2, 1, RAW)]:
        X, y = problem(shape, seed, correlation=0.8)
        path = jaxreg.path(X / 3, units * y, penalty, 30, **options)
        assert path.gap.max() < 1e-10
        for fit in path:
            assert_no_column_can_improve(X / 3, units * y, fit, **options)
        if penalty.sparse:
            assert path.n_nonzero[0] == 0
            np.testing.assert_array_equal(path.df, path.n_nonzero + 1)
            lams = path.lams[0] * np.geomspace(0.999, 0.9, 30)
            assert jaxreg.path(X / 3, units * y, penalty, lams, **options).n_nonzero[0] > 0
        else:
            assert path.df[0] < 1.2
            assert path.df[-1] > 0.99 * len(y)


@pytest.mark.parametrize("penalty", [MCP(), slow(Bridge(3))], ids=repr)
def test_bounds_and_free_columns(penalty):
    X, y = problem()
    factor, bounds = np.array([0, 1, 2, 1, 0.5, 1]), (np.array([-9, -0.1, 0, 0.05, -1, -1]), 0.2)
    for fit in jaxreg.path(X, y, penalty, 10, penalty_factor=factor, bounds=bounds):
        assert np.all((bounds[0] <= fit.coef) & (fit.coef <= bounds[1]))
        assert_no_column_can_improve(X, y, fit, factor, bounds)


@pytest.mark.parametrize("shape", [TALL, slow(WIDE)])
def test_group_lasso_paths(shape):
    X, y = problem(shape)
    groups = np.random.default_rng(0).permutation(shape[1]) // 3
    for share, options in [(0.0, {}), (0.5, {}), (0.0, RAW), (0.9, RAW)]:
        path = jaxreg.path(X, y, GroupLasso(groups, share), 30, **options)
        assert path.gap.max() < 1e-9
        assert path.n_nonzero[0] == 0 < path.n_nonzero[1]
        assert share or not (path.n_nonzero % 3).any()
        for fit in path:
            assert_groups_are_optimal(X, y, fit, **options)


@pytest.mark.slow
def test_group_lasso_with_signs_and_a_free_group():
    X, y = problem()
    penalty, factor = GroupLasso(list("aabbcc")), np.array([2, 2, 1, 1, 0, 0])
    for fit in jaxreg.path(X, -y, penalty, 10, penalty_factor=factor, bounds=(0, None)):
        assert fit.coef.min() >= 0
        assert_groups_are_optimal(X, -y, fit, factor, positive=True)


@pytest.mark.slow
def test_an_infinite_factor_leaves_a_group_out():
    X, y = problem()
    y += X[:, 0] + X[:, 2]
    penalty, factor = GroupLasso(list("aabbcc")), np.array([1, 1, np.inf, np.inf, 0, 0])
    path = jaxreg.path(X, y, penalty, 10, penalty_factor=factor, bounds=(0, None))
    assert path.coef[:, :2].any()
    for fit in path:
        assert not fit.coef[2:4].any()
        assert_groups_are_optimal(X, y, fit, factor.clip(0, 1e9), positive=True)


@pytest.mark.slow
def test_group_df_with_more_columns_than_rows():
    X, y = problem(WIDE)
    fit = jaxreg.path(X, y, GroupLasso(np.arange(300) // 10), 30)[-1]
    Z, c = ((X - X.mean(0)) / X.std(0))[:, fit.coef != 0], (fit.coef * X.std(0))[fit.coef != 0]
    blocks = [(np.eye(10) - np.outer(g, g) / (g @ g)) / np.sqrt(g @ g) for g in c.reshape(-1, 10)]
    bend = len(y) * fit.lam * 10**0.5 * scipy.linalg.block_diag(*blocks)
    assert len(c) > len(y)
    close(fit.df, 1 + np.trace(Z @ np.linalg.solve(Z.T @ Z + bend, Z.T)), 1e-6)


@pytest.mark.slow
def test_sparse_groups_on_nearly_collinear_columns():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 60)
    X = rng.normal(size=(80, 12)) / 3.0 ** np.arange(12) @ np.cos(np.outer(np.arange(12), 3 * t))
    y = X[:, 10] - 2 * X[:, 14] + X[:, 20] + 1e-3 * rng.normal(size=80)
    for fit in jaxreg.path(X, y, GroupLasso(np.arange(60) // 4, 0.5), 30):
        assert_groups_are_optimal(X, y, fit)


def test_group_df_is_the_divergence_of_the_fit():
    X, y = problem()
    penalty, lams = GroupLasso([0, 0, 0, 1, 1, 1]), np.geomspace(0.5, 0.01, 30)

    def fitted(i, step):
        return jaxreg.path(X, y + step * (np.arange(len(y)) == i), penalty, lams).predict(X[i])[0]

    slopes = [(fitted(i, 1e-4) - fitted(i, -1e-4)) / 2e-4 for i in range(len(y))]
    close(jaxreg.path(X, y, penalty, lams).df, np.sum(slopes, 0), 1e-5)


def test_special_cases_agree_with_the_lasso_and_ridge():
    X, y = problem()
    lams = np.geomspace(1, 0.01, 30)
    lasso = jaxreg.path(X, y, jaxreg.Lasso(), lams).coef
    for same in Bridge(1), GroupLasso(range(6)), GroupLasso([0] * 6, 1), SCAD(1e12):
        close(jaxreg.path(X, y, same, lams).coef, lasso)
    close(jaxreg.path(X, y, Bridge(2), lams).coef, jaxreg.path(X, y, jaxreg.Ridge(), 2 * lams).coef)


@pytest.mark.parametrize("solver", ["auto", "fista"])
def test_the_bridge_leaves_zero_only_for_a_better_minimum(solver):
    options = {"fit_intercept": False, "standardize": False, "solver": solver}
    close(jaxreg.fit([[1], [1]], [3, 3], Bridge(0.5), 1, **options).coef, [2.6954532], 1e-7)
    assert jaxreg.fit([[1], [1]], [1.4, 1.4], Bridge(0.5), 1, **options).coef == 0


def test_an_early_stop_is_reported_and_the_gap_bounds_its_loss():
    X, y = problem(correlation=0.9)
    penalty = GroupLasso([0, 0, 1, 1, 2, 2])

    def objective(fit):
        lengths = np.hypot(*(fit.coef * X.std(0)).reshape(3, 2).T)
        return np.mean((y - fit.predict(X)) ** 2) / 2 + 0.05 * 2**0.5 * lengths.sum()

    with pytest.warns(jaxreg.ConvergenceWarning):
        rough = jaxreg.fit(X, y, penalty, 0.05, solver="fista", max_iter=5)
    best = jaxreg.fit(X, y, penalty, 0.05, solver="fista", tol=1e-12)
    assert 1e-6 < (objective(rough) - objective(best)) / (y.var() / 2) <= rough.gap


def test_cv_is_a_loop_over_training_sets():
    X, y = problem()
    ids, lams = np.arange(len(y)) % 3, np.geomspace(1, 0.01, 30)
    cv = jaxreg.cv(X, y, SCAD(), lams, folds=ids)
    for k, errors in enumerate(cv.fold_errors):
        path = jaxreg.path(X[ids != k], y[ids != k], SCAD(), lams)
        close(errors, np.mean((path.predict(X[ids == k]).T - y[ids == k]) ** 2, 1))


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([0, 1], {}, "groups has 2 labels, but there are 6 columns"),
        ("aaabbb", {"penalty_factor": [1, 1, 1, 1, 1, 2]}, "constant within a group.*'b'"),
        ("aaabbb", {"bounds": (-1, 1)}, "bounds must be 0 or infinite"),
        ("aaabbb", {"solver": "homotopy"}, "only the lasso"),
    ],
)
def test_what_groups_cannot_do(groups, options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(*problem(), GroupLasso(list(groups)), 0.1, **options)

"""Small inputs on which other libraries have gone wrong, with answers worked out by algebra."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge
from jaxreg.selection import rules
from tests.truth import PENALTIES, A, W, close, problem, slow, violation

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
X, y = A
RAW = {"standardize": False}
OLS, LASSO, RIDGE = (1.7757660, -0.7750696), (1.3203343, -0.3927577), (1.3159551, -0.4597753)


def near(found, expected):
    close(found, expected, 2e-7)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_constant_column(penalty):
    plain = jaxreg.fit(X, y, penalty, 0.1)
    for column in (np.full(6, 1.1), 0.3 + np.spacing(0.3) * np.array([0, 1, 0, 0, 1, 0])):
        fit = jaxreg.fit(np.c_[X, column], y, penalty, 0.1)
        assert fit.coef[2] == 0
        close(fit.coef[:2], plain.coef)
        close(fit.df, plain.df)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_column_constant_in_one_training_set(penalty):
    folds, column = [0, 0, 1, 1, 2, 2], [7.3, -2.9, 1.1, 1.1, 1.1, 1.1]
    found = jaxreg.cv(np.c_[X, column], y, penalty, [0.1, 0.001], folds=folds)
    close(found.fold_errors[0], jaxreg.cv(X, y, penalty, [0.1, 0.001], folds=folds).fold_errors[0])


@pytest.mark.parametrize(("penalty", "slopes"), [(Lasso(), LASSO), (Ridge(), RIDGE)])
def test_large_means(penalty, slopes):
    def coef(X, y):
        return jaxreg.fit(X, y, penalty, 0.5, **RAW).coef

    single = (X + 10_000).astype(np.float32)
    assert coef(single, y).dtype == np.float32
    close(coef(single, y), slopes, 1e-6)
    close(jax.jit(coef)(single, y), slopes, 1e-5)
    assert not jax.enable_x64.value
    near(coef(X + 1e9, y), slopes)
    close(jax.jit(lambda y: coef(X + 1e9, y))(y), slopes, 1e-5)
    errors = [jaxreg.cv(Z, y, penalty, [0.5], folds=3, **RAW).error for Z in (single, X)]
    close(*errors, 1e-6)


def test_duplicate_columns():
    twice = X[:, [0, 0]]
    ridge = jaxreg.fit(twice, y, Ridge(), 0, **RAW)
    near([*ridge.coef, ridge.intercept, ridge.df], [0.6, 0.6, -0.2, 2])
    near(jaxreg.fit(twice, y, ElasticNet(0.5), 0.5, **RAW).coef, [0.5342466] * 2)
    for solver in ("auto", "fista"):
        lasso = jaxreg.fit(twice, y, Lasso(), 0.5, solver=solver, tol=1e-12, **RAW)
        assert (lasso.coef >= 0).all()
        near(lasso.coef.sum(), 1.0285714)
        assert lasso.df == 2  # the rank, and the intercept


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(512, 128), (30, 400)])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_product_asks_for_full_precision(penalty, shape):
    X, y = problem(shape)

    def run(X, y, factor):
        cv = jaxreg.cv(X, y, penalty, 5, folds=3, penalty_factor=factor)
        loo = jaxreg.cv(X, y, Ridge(), 5, folds="loo", sample_weight=y**2)
        return cv, cv.predict(X), loo, jaxreg.fit(X, y, penalty, 0.1, solver="fista")

    text = str(jax.make_jaxpr(run)(X, y, np.ones(shape[1])))
    products = re.findall(r"dot_general\[.*?preferred_element_type", text, re.DOTALL)
    assert len(products) == text.count("dot_general[") > 10
    assert all("Precision.HIGHEST" in product for product in products)


@pytest.mark.parametrize("penalty", [Ridge(), Lasso()])
def test_float32_agrees_with_float64(penalty):
    X, y = problem((512, 128), correlation=0)
    single = jax.jit(lambda X, y: jaxreg.fit(X, y, penalty, 0.02))(X, y)
    assert single.converged
    close(single.coef, jaxreg.fit(X, y, penalty, 0.02).coef, 1e-5)


@pytest.mark.parametrize("solver", ["auto", "ista", "fista", "homotopy"])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_of_y(solver, unit):
    fit = jaxreg.fit(X, y * unit, Lasso(), 0.5 * unit, solver=solver, tol=1e-12, **RAW)
    near(fit.coef / unit, LASSO)


def test_penalty_factor_of_zero():
    free = {"penalty_factor": [1, 0], **RAW}
    near(jaxreg.path(X, y, Lasso(), **free).lams[0], 3.0357143)
    path = jaxreg.path(X, y, Lasso(), [10, 0.5], **free)
    near(path.coef, [[0, 0.2142857], [1.4832869, -0.6121170]])
    assert list(path.df) == [2, 3]
    for penalty in PENALTIES:
        near(jaxreg.fit(X, y, penalty, 0.5, penalty_factor=[0, 0], **RAW).coef, OLS)


def test_penalty_factor_of_infinity():
    fit = jaxreg.fit(X, y, Lasso(), 0.5, penalty_factor=[1, np.inf], **RAW)
    near([*fit.coef, fit.intercept], [1.0285714, 0, 0.4])
    assert fit.coef[1] == 0
    assert fit.gap < 1e-12


@pytest.mark.parametrize("alpha", [0, 1e-14])
def test_ridge_leave_one_out_at_a_tiny_penalty(alpha):
    cv = jaxreg.cv(*W, Ridge(), [alpha / 3], folds="loo", metric="mae", **RAW)
    near(cv.fold_errors[:, 0], [0.9166667, 0.4526316, 0.9827586, 0.0512821])
    single = jax.jit(lambda X, y: jaxreg.cv(X, y, Ridge(), [1e-6 / 3], folds="loo", **RAW).error)
    close(single(*W), [0.5033994], 1e-4)


def test_nan_never_wins():
    near(jaxreg.cv(X, y, Ridge(), [0, 1 / 5], folds="loo", **RAW).error, [0.2910088, 0.4488973])
    assert jaxreg.cv(X, y, Ridge(), np.array([1e4, 1, 0.01]) / 5, folds=6, **RAW).lam_min == 0.002
    assert rules.lowest(np.array([3.0, 2, 1]), np.array([np.nan, 5, 4])) == 2


def test_weighted_leave_one_out():
    w = np.array([3.0, 0, 1, 2, 0, 1])
    lams = 1 / (w.sum() - w)  # each row's refit has alpha = 1
    cv = jaxreg.cv(X, y, Ridge(), lams, folds="loo", sample_weight=w, **RAW)
    squares = np.diag(cv.fold_errors)
    near(np.sqrt(squares), [1.7142857, 0.4615385, 2.7692308, 1, 0.5, 0.2640587])
    near(w @ squares / w.sum(), 2.6506704)
    close(cv.error, w @ cv.fold_errors / w.sum())


def test_gcv_is_not_leave_one_out():
    path = jaxreg.path(X, y, Ridge(), [1 / 6], **RAW)
    near([path.gcv[0], path.df[0]], [0.5858750, 2.8476586])
    near(jaxreg.cv(X, y, Ridge(), [1 / 5], folds="loo", **RAW).error, [0.4488973])


def test_one_standard_error_rule_in_any_order():
    for order in map(list, itertools.permutations(range(4))):
        lams, error = np.array([1, 0.5, 0.1, 0.01])[order], np.array([5, 3.2, 3, 3.1])[order]
        assert lams[rules.lowest(lams, error)] == 0.1
        assert lams[rules.within_one_se(lams, error, np.full(4, 0.3))] == 0.5


def test_every_entry_point_has_the_intercept():
    lams = [2, 0.5, 0.1]
    for fit in (
        jaxreg.fit(X, y, Lasso(), 0.5, **RAW),
        jaxreg.path(X, y, Lasso(), lams, **RAW)[1],
        jaxreg.cv(X, y, Lasso(), lams, folds=3, **RAW).path[1],
    ):
        near([fit.intercept, *fit.coef], [0.8189415, *LASSO])


def test_a_lambda_off_the_grid_is_solved_or_refused():
    path = jaxreg.path(X, y, Ridge(), **RAW)
    with pytest.raises(TypeError):
        path[0.0]
    with pytest.raises(IndexError):
        path[100]
    near(jaxreg.fit(X, y, Ridge(), 0, init=path[-1], **RAW).coef, OLS)


@pytest.mark.parametrize("solver", ["auto", "svd", "ista", "fista"])
@pytest.mark.parametrize("unit", [1, 10])
def test_ridge_lambda_has_no_hidden_factor(solver, unit):
    near(jaxreg.fit(X, unit * y, Ridge(), 0.5, solver=solver, tol=1e-16, **RAW).coef / unit, RIDGE)


@pytest.mark.parametrize("traced", [False, True])
def test_elastic_net_at_its_ends(traced, x64):
    def run(none, all_):
        return (
            jaxreg.path(X, y, ElasticNet(none), **RAW),
            jaxreg.fit(X, y, ElasticNet(none), 0.5, **RAW),
            jaxreg.fit(X, y, ElasticNet(all_), 0, **RAW),
        )

    path, ridge, ols = (jax.jit(run) if traced else run)(0.0, 1.0)
    assert np.isfinite(path.lams).all()
    assert path.df[0] < 1.1
    assert path.df[-1] > 2.99
    near([ridge.coef, ols.coef], [RIDGE, OLS])
    assert path.converged.all() & ridge.converged & ols.converged


def test_ties():
    tied = [[1, 0], [0, 1], [0, 0]], [2, 2, 0]
    near(
        jaxreg.fit(*tied, Lasso(), 0.1, fit_intercept=False, solver="homotopy", **RAW).coef,
        [1.7] * 2,
    )
    main = np.array(list(itertools.product([-1.0, 1], repeat=4)))
    factorial = np.c_[main, main[:, :3] * main[:, 1:], -main[:, 0], main[:, :2].mean(1)]
    for response in (factorial[:, :7].sum(1), main @ [2, 2, 1, 1], 1.0 * (main.sum(1) > 0)):
        path = jaxreg.path(factorial, response, Lasso(), solver="homotopy")
        assert max(violation(factorial, response, fit) for fit in path) < 1e-12


def test_noise_variance():
    near(jaxreg.path(X, y, Lasso(), **RAW).sigma2.round(5), 0.19475)
    for penalty in PENALTIES:
        path = jaxreg.path(*W, penalty, np.append(np.geomspace(10, 1e-9, 30), 0), **RAW)
        for name in ("aic", "bic", "cp"):
            with pytest.raises(ValueError, match="sigma2"):
                path.select(name)
            assert path.select(name, sigma2=1.0).df < 3.5
        with pytest.warns(UserWarning, match="sigma2"):
            assert path.aic.shape == (31,)
        assert path.select("aicc").df < 3
        if path.sparse:
            assert max(path.select("gcv").df, path.select("ebic").df) <= 2


def test_df_counts_shrinkage():
    near(jaxreg.fit(X, y, Ridge(), 0.5, **RAW).df, 2.6211236)
    near(jaxreg.fit(X, y, Ridge(), 0.5, solver="fista", **RAW).df, 2.6211236)
    fit = jaxreg.fit(X, y, ElasticNet(0.5), 4, **RAW)
    assert fit.coef[1] == 0
    near(fit.df, 1 + X[:, 0].var() / (X[:, 0].var() + 2))


@pytest.mark.parametrize("solver", [slow("ista"), "fista", "homotopy"])
def test_non_convergence_is_reported(solver):
    hard = np.c_[X[:, 0], X[:, 0] + 0.001 * X[:, 1]]
    options = {"solver": solver, "max_iter": 1, **RAW}
    with pytest.warns(jaxreg.ConvergenceWarning, match="1 of 1 fits") as caught:
        fit = jaxreg.fit(hard, y, Lasso(), 1e-6, **options)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert fit.gap > 1e-6
    assert "NOT CONVERGED" in repr(fit)
    with pytest.warns(jaxreg.ConvergenceWarning):
        cv = jaxreg.cv(hard, y, Lasso(), [100, 1e-6], folds=3, **options)
    assert cv.converged[:, 0].all()
    assert not cv.converged[:, 1].all()
    assert ((cv.gap <= 1e-6) == cv.converged).all()
    traced = jax.jit(lambda y: jaxreg.fit(hard, y, Lasso(), 1e-6, **options))(jnp.asarray(y))
    assert not traced.converged


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
def test_auto_with_one_iteration_is_right_or_says_so():
    hard = np.c_[X[:, 0], X[:, 0] + 0.001 * X[:, 1]]
    fit = jaxreg.fit(hard, y, Lasso(), 1e-6, max_iter=1, **RAW)
    assert fit.converged == (violation(hard, y, fit, **RAW) < 1e-9)

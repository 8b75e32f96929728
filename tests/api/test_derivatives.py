"""Derivatives against finite differences and exact values."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge
from tests.truth import A, check_derivatives, close, problem, slow

pytestmark = pytest.mark.usefixtures("x64")
RAW = {"standardize": False}
TALL, WIDE = (30, 5), (12, 200)


def everything(shape, bounded=False):
    X, y = problem(shape)
    rng, (n, p) = np.random.default_rng(1), shape
    args = {"X": X, "y": y, "lams": np.array([0.03, 0.2]), "l1_ratio": 0.6}
    args |= {"sample_weight": rng.uniform(0.5, 2, n), "offset": rng.normal(size=n) / 5}
    args |= {"penalty_factor": rng.uniform(0.5, 2, p)}
    return args | ({"bounds": (np.full(p, -0.05), np.full(p, 0.08))} if bounded else {})


def call(verb, kind, args, **options):
    args = args | options
    share = args.pop("l1_ratio")
    penalty = ElasticNet(share, scale_y=True) if kind is ElasticNet else kind()
    return verb(penalty=penalty, **args)


@pytest.mark.parametrize(
    ("kind", "shape", "bounded", "options"),
    [
        (Ridge, TALL, False, {"solver": "svd"}),
        slow(Ridge, WIDE, False, RAW),
        slow(Ridge, WIDE, True, {"solver": "newton"}),
        (Lasso, TALL, True, {"solver": "homotopy"}),
        slow(Lasso, WIDE, False, {}),
        slow(Lasso, TALL, False, {"solver": "ista", "tol": 1e-14, "fit_intercept": False}),
        (ElasticNet, TALL, True, RAW),
    ],
)
def test_path_in_every_argument(kind, shape, bounded, options):
    def outputs(args):
        path = call(jaxreg.path, kind, args, **options)
        criteria = (path.cp, path.aic) if shape == TALL else (path.deviance,)
        return path.coef, path.intercept, path.predict(args["X"] + 1, offset=0), path.df, criteria

    check_derivatives(outputs, everything(shape, bounded))


@pytest.mark.parametrize(
    ("kind", "shape", "folds"), [(Lasso, TALL, 3), slow(Lasso, WIDE, 3), slow(Ridge, TALL, "loo")]
)
def test_cv_in_every_argument(kind, shape, folds):
    def outputs(args):
        cv = call(jaxreg.cv, kind, args, folds=folds)
        return cv.error, cv.se, cv.select().coef

    check_derivatives(outputs, everything(shape), step=1e-4 if folds == "loo" else 1e-5)


@pytest.mark.slow
def test_leave_one_out_on_wide_data():
    args = everything(WIDE) | {"lams": np.array([0.5, 3])}  # leverages stay clear of 1
    check_derivatives(lambda args: call(jaxreg.cv, Ridge, args, folds="loo").error, args)


ITERATIVE = ["auto", "ista", "fista"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "solver"),
    [
        *itertools.product([lambda _: Ridge()], ["svd", "newton", "ista", "fista"]),
        *itertools.product([lambda _: Lasso()], ["homotopy", "newton", "ista", "fista"]),
        *itertools.product([ElasticNet], ITERATIVE),
        *itertools.product([lambda x: jaxreg.MCP(20 * x)], ["auto", "fista"]),
        (lambda x: jaxreg.SCAD(20 * x), "auto"),
        (lambda _: jaxreg.Bridge(0.7), "auto"),
        (lambda _: jaxreg.Bridge(1.5), "auto"),
    ],
    ids=lambda x: x if isinstance(x, str) else type(x(0.5)).__name__,
)
def test_check_grads_in_every_argument(make, solver):
    def coef(args):
        options = {name: x for name, x in args.items() if name != "l1_ratio"}
        # The gap is the square of the error in the coefficients only where there is an L2 term.
        tol = 1e-24 if solver in ITERATIVE[1:] and type(make(0.5)) in (Ridge, ElasticNet) else 1e-14
        return jaxreg.path(penalty=make(args["l1_ratio"]), solver=solver, tol=tol, **options).coef

    args = everything(TALL, bounded=solver != "svd")
    check_grads(jax.jit(coef), (args,), order=2, modes=["fwd", "rev"], eps=1e-5)
    jax.clear_caches()


@pytest.mark.slow
def test_check_grads_with_groups():
    groups = np.array([0, 1, 0, 2, 1])

    def coef(args):
        options = args | {"penalty_factor": args["penalty_factor"][groups]}
        penalty = jaxreg.GroupLasso(groups, options.pop("l1_ratio"))
        return jaxreg.path(penalty=penalty, **options).coef

    args = everything(TALL) | {"lams": np.array([0.02, 0.2])}  # 0.03 is on a knot
    check_grads(jax.jit(coef), (args,), order=2, modes=["fwd", "rev"], eps=1e-5)


@pytest.mark.parametrize(
    ("kind", "folds", "shape"), [(Ridge, "loo", (12, 40)), slow(ElasticNet, 3, TALL)]
)
def test_zero_weights_constant_columns_and_factors_of_zero_or_inf(kind, folds, shape):
    args = everything(shape)
    args["X"][:, 4], args["sample_weight"][2], args["penalty_factor"][:2] = 1.1, 0, (0, np.inf)

    def loss(args):
        cv = call(jaxreg.cv, kind, args, folds=folds)
        return cv.error.sum() + cv.path.predict(args["X"][:3], offset=0).sum()

    run = jax.jit(jax.value_and_grad(loss))
    value, slope = run(args)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(slope))
    assert slope["penalty_factor"][1] == 0
    assert not slope["X"][:, [1, 4]].any()
    for name, i in [("sample_weight", 2), ("penalty_factor", 0), ("lams", 0), ("X", (5, 0))]:

        def after(step, name=name, i=i):
            return run(args | {name: jnp.asarray(args[name]).at[i].add(step)})[0]

        close(slope[name][i], (4 * after(1e-4) - after(2e-4) - 3 * value) / 2e-4, 1e-4)


@pytest.mark.parametrize(
    ("penalty", "solver", "lam"),
    [
        slow(Ridge(), "auto", 0.5),
        slow(Ridge(), "auto", 0.0),
        (Lasso(), "auto", 0.5),
        slow(Lasso(), "newton", 0.5),
    ],
)
def test_duplicate_columns_act_as_one(penalty, solver, lam):
    X, y = A

    def predictions(X, y, lam, factor):
        return jaxreg.fit(X, y, penalty, lam, solver=solver, penalty_factor=factor).predict(X)

    def twice(X, y, lam):
        return predictions(X[:, [0, 1, 0]], y, lam, None)

    def once(X, y, lam):
        return predictions(X, y, lam, [0.5 if isinstance(penalty, Ridge) else 1, 1])

    found, expected = (jax.jit(jax.jacrev(f, (0, 1, 2)))(X, y, lam) for f in (twice, once))
    jax.tree.map(close, found, expected)


@pytest.mark.slow
def test_the_influence_of_rows_that_were_left_out_of_tall_data():
    X, y = problem((60_000, 40))
    w = 1.0 * (np.arange(len(y)) < 20_000)
    slope = jax.grad(lambda w: jaxreg.fit(X, y, Ridge(), 0, sample_weight=w).coef[0])(w)
    Z = np.c_[X, np.ones(len(y))]
    inverse = np.linalg.inv(Z.T * w @ Z)
    close(slope, Z @ inverse[0] * (y - Z @ inverse @ ((w * y) @ Z)))


@pytest.mark.slow
def test_a_support_of_some_hundred_columns():
    X, y = problem((400, 300))
    fit = jaxreg.fit(X, y, Lasso(), 0.01, **RAW)
    on, expected = fit.coef != 0, np.zeros(300)
    expected[on] = -np.linalg.solve(np.cov(X[:, on].T, bias=True), np.sign(fit.coef[on]))
    assert on.sum() > 150
    close(jax.jacfwd(lambda lam: jaxreg.fit(X, y, Lasso(), lam, **RAW).coef)(0.01), expected)


@pytest.mark.slow
def test_ridge_on_an_orthogonal_design_in_every_mix_of_modes():
    def total(X, lam):
        return jaxreg.fit(X, [1, 2], Ridge(), lam, fit_intercept=False, **RAW).coef.sum()

    close(jax.grad(total)(np.eye(2), 0.5), [[0, -0.25], [0.25, 0]])
    for outer, inner in itertools.product([jax.jacfwd, jax.jacrev], repeat=2):
        close(inner(total, 1)(np.eye(2), 0.5), -1.5)
        close(outer(inner(total, 1), 1)(np.eye(2), 0.5), 3)


@pytest.mark.parametrize(("mode", "x64"), [slow(jax.jacfwd, True), (jax.jacrev, False)])
def test_lasso_jacobian_is_exactly_zero_off_the_support(mode, x64):
    with jax.enable_x64(x64):
        slope = mode(lambda lam: jaxreg.fit(*A, Lasso(), lam, **RAW).coef)
        found = np.asarray(jax.vmap(slope)(jnp.array([0.5, 2, 4])))
    expected = np.array([[-0.9108635, 0.7646240], [-0.3428571, 0], [0, 0]])
    close(found, expected, 1e-7 if x64 else 1e-5)
    np.testing.assert_array_equal(found == 0, expected == 0)


@pytest.mark.slow
def test_mixed_second_derivative_inside_a_scan():
    X, y = problem(TALL)

    def slope(X):
        def total(lam):
            return jax.lax.map(lambda X: jaxreg.fit(X, y, Lasso(), lam).coef, X[None]).sum()

        return jax.grad(total)(0.05)

    check_grads(jax.jit(slope), (X,), order=1, eps=1e-6)


def test_only_a_fit_that_did_not_converge_has_nan_derivatives():
    def coef(y):
        return jaxreg.path(A[0], y, Lasso(), [100, 1e-3], solver="ista", max_iter=1).coef

    for mode in (jax.jacfwd, jax.jacrev):
        slope = mode(coef)(A[1])
        assert not slope[0].any()
        assert np.isnan(slope[1]).all()


@pytest.mark.slow
def test_a_timestamp_column_keeps_its_gradient_in_float32():
    X, y = problem(TALL)

    def slope(X):
        return float(jax.grad(lambda lam: jaxreg.fit(X, y, Lasso(), lam).predict(X[:1])[0])(0.05))

    expected = slope(X)
    with jax.enable_x64(False):
        close(slope(X + 1.7e9), expected, 1e-4)


@pytest.mark.slow
def test_vmap_and_grad_in_either_order_over_data_sets_with_several_targets():
    sets = [problem(TALL, seed, targets=(2,)) for seed in range(3)]
    Xs, Ys = map(np.stack, zip(*sets, strict=True))

    def error(X, Y):
        return jaxreg.cv(X, Y, Ridge(), [0.3, 0.05], folds=3).error.sum()

    expected = list(map(jax.grad(error), Xs, Ys, strict=True))
    close(jax.vmap(jax.grad(error))(Xs, Ys), expected)
    close(jax.jit(jax.grad(lambda Xs: jax.vmap(error)(Xs, Ys).sum()))(Xs), expected)


@pytest.mark.parametrize(
    ("penalty", "shape"), [slow(Ridge(), (20_000, 50)), (Lasso(), (200, 5000))]
)
def test_lanes_share_x(penalty, shape):
    def loss(X, y, w, lam):
        return jaxreg.fit(X, y, penalty, lam, sample_weight=w).coef.sum()

    lanes, (n, p) = 100, shape
    specs = [jax.ShapeDtypeStruct(s, float) for s in (shape, (lanes, n), (lanes, n), (lanes,))]
    run = jax.jit(jax.vmap(jax.value_and_grad(loss, 3), (None, 0, 0, 0)))
    used = run.lower(*specs).compile().memory_analysis().temp_size_in_bytes
    assert used < lanes * n * p * 8 / 4

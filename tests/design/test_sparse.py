"""A sparse X gives what the dense one gives, and stays sparse."""

import jax
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from jaxreg.design.sparse import Sparse
from tests import families
from tests.truth import close, slow, violation


def data(shape=(60, 12), density=0.3, seed=0):
    """The last columns are empty, constant, and far from zero."""
    rng, n = np.random.default_rng(seed), shape[0]
    X = rng.normal(1, 2, shape) * (rng.random(shape) < density)
    X[:, -3:] = np.column_stack([np.zeros(n), np.full(n, 0.1), 1e9 + rng.integers(9, size=n)])
    return X, X[:, :3] @ [1, -1, 0.5] + 0.2 * (X[:, -1] - 1e9) + rng.normal(size=n)


def large(n=1500, p=6000):
    rng = np.random.default_rng(0)
    X = sp.random_array((n, p), density=0.01, rng=rng, data_sampler=rng.standard_normal).tocsr()
    return X, X[:, :50].sum(1) + rng.normal(size=n)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([0, 0.05, 0.9]), st.integers(0, 1))
def test_parts_multiply_as_those_of_the_array(seed, density, axis):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(40, 40)) * (rng.random((40, 40)) < density * np.linspace(0, 2, 40))
    index, x = rng.permutation(44)[:9], rng.normal(size=(35, 40))
    part = np.take(np.pad(A, (0, 4)), index, axis).take(range(40), 1 - axis)

    @jax.jit
    def products(X):
        X = X.some_columns(index) if axis else X.some_rows(index)
        return X.times(x[:, : part.shape[1]]), X.columns.times(x[:, : len(part)])

    with jax.enable_x64(True):
        forward, backward = products(Sparse.of(sp.csr_array(A)))
    close(forward, x[:, : part.shape[1]] @ part.T)
    close(backward, x[:, : len(part)] @ part)


@pytest.mark.parametrize(
    ("penalty", "shape"),
    [
        (jaxreg.Lasso(), (60, 12)),
        (jaxreg.Ridge(), (60, 12)),
        slow(jaxreg.ElasticNet(), (30, 50)),
        slow(jaxreg.Lasso(), (60, 1500)),
        slow(jaxreg.Ridge(), (30, 50)),
        slow(jaxreg.MCP(), (60, 12)),
        slow(jaxreg.SCAD(), (30, 50)),
        slow(jaxreg.Bridge(1.5), (30, 50)),
        slow(jaxreg.GroupLasso(np.arange(1500) // 3), (60, 1500)),
    ],
)
def test_cv_matches_the_dense_one(penalty, shape):
    X, y = data(shape)
    options = {"folds": 3, "sample_weight": np.arange(len(y)) % 4, "tol": 1e-11}
    found, expected = (jaxreg.cv(x, y, penalty, 12, **options) for x in (sp.csc_array(X), X))
    for name in ("lams", "coef", "df", "deviance"):
        close(getattr(found.path, name), getattr(expected.path, name), 1e-7)
    close(found.fold_errors, expected.fold_errors, 1e-7)
    close(found.predict(sp.coo_matrix(X)), expected.predict(X), 1e-7)
    close(expected.predict(sp.csr_array(X)), expected.predict(X), 1e-12)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("binomial", (2100, 35)),
        slow("binomial", (60, 12)),
        *(slow(name, (60, 1500)) for name in families.LOSSES),
    ],
)
def test_families_meet_their_optimality_conditions(name, shape):
    X = data(shape)[0][:, :-3]
    y = families.response(name, X)
    path = jaxreg.path(sp.csr_array(X), y, jaxreg.Lasso(), 8, loss=families.LOSSES[name])
    assert path.n_nonzero[-1] > 5
    assert max(families.violation(name, X, y, fit) for fit in path) < 1e-6


@pytest.mark.parametrize("penalty", [jaxreg.ElasticNet(0.3), jaxreg.Lasso()])
@pytest.mark.slow
def test_a_support_too_large_to_factorize(penalty):
    X, y = large()
    fit = jaxreg.fit(X, y, penalty, 0.01)
    assert fit.n_nonzero > 1100
    assert violation(X.toarray(), y, fit) < 1e-8
    Z = X.toarray()[:, fit.coef != 0]
    values = np.linalg.svd((Z - Z.mean(0)) / Z.std(0), compute_uv=False) ** 2 / len(y)
    l2 = 0.01 * (1 - getattr(penalty, "l1_ratio", 1))
    close(fit.df, 1 + np.sum(values / (values + l2)), 0.02 if l2 else 0)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "step"), [((40, 60), 1e-4), ((1500, 6000), 1e-6)])
def test_derivatives_match_finite_differences(size, step, x64):
    X, y = large(*size) if size[0] > 40 else data(size)
    X = sp.csr_array(X)

    def loss(lam, solver="auto"):
        fit = jaxreg.fit(X[5:], y[5:], jaxreg.ElasticNet(0.3), lam, solver=solver)
        return ((fit.predict(X[:5]) - y[:5]) ** 2).sum()

    above, below = (loss(0.01 + x, "newton") for x in (step, -step))  # these need every digit
    close(jax.grad(loss)(0.01), (above - below) / (2 * step), 1e-4)


def test_every_format_and_dtype_gives_one_answer_and_is_left_alone():
    X, y = data()
    X = X.round().astype(int)
    expected = jaxreg.fit(X, y, jaxreg.Lasso(), 0.1).coef
    row, column = np.nonzero(X)
    entries = np.r_[X[row, column] - 1, np.ones(len(row), int)]
    repeated = sp.coo_array((entries, (np.tile(row, 2), np.tile(column, 2))), X.shape)
    kinds = sp.csr_matrix, sp.csc_array, sp.lil_array, sp.dok_array, sp.bsr_array, sp.dia_array
    for x in [repeated, *(kind(X) for kind in kinds)]:
        close(jaxreg.fit(x, y, jaxreg.Lasso(), 0.1).coef, expected)
    assert repeated.nnz == len(entries)
    assert jaxreg.fit(sp.csr_array(X > 0, dtype="f"), y, jaxreg.Lasso(), 0.1).coef.dtype == "f"


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(60, 12), (30, 50)])
@pytest.mark.parametrize(
    "options",
    [
        {"fit_intercept": False},
        {"standardize": False, "bounds": (-0.5, 0.3)},
        {"penalty_factor": {0: 0, 1: np.inf}},
        {"blend": 0.5},
        {"solver": "fista", "tol": 1e-12},
    ],
)
def test_options(shape, options):
    X, y = data(shape)
    X[:, -1] -= 1e9
    found, expected = (
        jaxreg.path(x, np.c_[y, y**2], jaxreg.Lasso(), [1, 0.3], **options)
        for x in (sp.csr_array(X), X)
    )
    close(found.coef, expected.coef, 1e-5)
    close(found.intercept, expected.intercept, 1e-5)


@pytest.mark.slow
def test_the_other_verbs():
    X, y = data()
    for verb in (
        lambda x: jaxreg.lars(x, y).coef,
        lambda x: jaxreg.cv(x, y, jaxreg.Ridge(), 9, folds="loo").error,
        lambda x: jaxreg.fit(x, y, jaxreg.Lasso(), bound=1.0).coef,
        lambda x: jaxreg.tune(x, y, jaxreg.Ridge(), folds=3).fit.coef,
    ):
        close(verb(sp.csr_array(X)), verb(X), 1e-6)


def test_bad_input():
    X, y = data()
    X[4, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 4, column 2"):
        jaxreg.fit(sp.csc_array(X), y, jaxreg.Lasso(), 1)
    X = sp.csr_array(np.nan_to_num(X))
    with pytest.raises(ValueError, match="real numbers"):
        jaxreg.fit(X * 1j, y, jaxreg.Lasso(), 1)
    with pytest.raises(ValueError, match="stepwise works on dense"):
        jaxreg.stepwise(X, y)
    with pytest.raises(ValueError, match="needs a dense X"):
        jaxreg.cv(X, y, jaxreg.Lasso(), folds="alo")
    with pytest.raises(ValueError, match="too dense"):
        jaxreg.fit(sp.eye_array(10**5), np.ones(10**5), jaxreg.Ridge(), 1, solver="svd")

"""Small jobs are solved at round shapes, which must not show in their answers."""

import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg.inputs import padding
from jaxreg.inputs.request import request
from tests import families
from tests.truth import TALL, WIDE, close, compilations, problem, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")


def test_nearby_shapes_compile_nothing():
    def run(shape):
        X, y = problem(shape)
        jaxreg.cv(X, y, jaxreg.Lasso(), folds=3)
        jaxreg.cv(X, y, jaxreg.Ridge(), folds="loo", keep_predictions=True)
        jaxreg.fit(X, y > np.median(y), jaxreg.Lasso(), 0.1, loss="binomial")

    run(TALL)
    with compilations() as events:
        run((100, 11))
        run((25, 3))
    assert not events


def test_small_data_with_a_new_row_count_compiles_nothing():
    def run(n):
        X, y = problem((n, 7))
        return jaxreg.cv(X, y, jaxreg.Lasso(), folds=3), jaxreg.fit(X, y, jaxreg.Ridge(), 0.1)

    run(41)
    with compilations() as events:
        run(400)
    assert not events


def test_subsets_of_a_sparse_x_share_a_shape():
    X = scipy.sparse.random_array((1001, 3000), density=0.01, format="csr", rng=0)

    def signature(part):
        job = request(part, np.zeros(part.shape[0]), jaxreg.Lasso(), 10, {}).job
        leaves, structure = jax.tree.flatten(padding.padded(job))
        return list(map(np.shape, leaves)), structure

    assert signature(X[:810]) == signature(X[200:, 10:])


@given(st.integers(2, 3000), st.integers(1, 600), st.sampled_from(["gaussian", jaxreg.Huber()]))
def test_little_is_wasted_and_a_tall_x_stays_tall(n, p, loss):
    job = request(np.zeros((n, p)), np.zeros(n), jaxreg.Lasso(), 10, {"loss": loss}).job
    rows, columns = padding.padded(job)[0].data.X.shape
    assert n <= rows <= n + max(n / 16, 512)
    assert p <= columns <= p + max(p / 16, 16)
    assert rows >= columns or n < p


@pytest.mark.parametrize(("n", "depth"), [(12, 1e-4), (11, 1e-4), (10, 1e-2)])
def test_the_callers_shape_decides_the_grid_and_the_criteria(n, depth):
    X, y = problem((n, 10))
    lasso, ridge = (jaxreg.path(X, y, penalty) for penalty in (jaxreg.Lasso(), jaxreg.Ridge()))
    assert lasso.lams[-1] / lasso.lams[0] == pytest.approx(depth)
    assert (lasso.sigma2 is None) == (n < 12)
    close(ridge.singular_values**2, np.linalg.svdvals((X - X.mean(0)) / X.std(0)) ** 2, 1e-9)
    assert (lasso.coef.shape, ridge.shrinkage.shape) == ((100, 10), (100, 10))


def _sizes(y, prediction):
    """A metric that would notice any row that is not the caller's."""
    return (y - prediction) ** 2 + len(y)


@pytest.mark.parametrize(
    ("shape", "penalty", "options"),
    [
        (TALL, jaxreg.Ridge(), {"folds": "loo", "metric": _sizes}),
        slow(WIDE, jaxreg.Ridge(), {"folds": "loo"}),
        slow(WIDE, jaxreg.Lasso(), {"folds": 3, "bounds": (-0.3, np.inf)}),
        slow(TALL, jaxreg.GroupLasso([2, 2, 0, 1, 0, 0], 0.2), {"folds": "alo"}),
        slow(TALL, jaxreg.MCP(), {"folds": jaxreg.kfold(3, repeats=2)}),
        slow(TALL, jaxreg.Lasso(), {"folds": 3, "loss": "poisson", "offset": np.arange(40) / 40}),
        slow(TALL, jaxreg.Lasso(), {"folds": 3, "loss": "multinomial", "shared_support": True}),
        slow(TALL, jaxreg.ElasticNet(), {"folds": 3, "loss": "efron"}),
    ],
)
def test_every_field_is_as_without_padding(shape, penalty, options, monkeypatch):
    X, y = problem(shape)
    if name := options.get("loss"):
        y, options = families.response(name, X, 0), options | {"loss": families.LOSSES[name]}

    def fields():
        cv = jaxreg.cv(X, y, penalty, 10, keep_predictions=True, **options)
        found = jax.tree.leaves_with_path(cv)
        return {str(key): x for key, x in found if key[-1].name not in ("n_iter", "gap")}

    padded = fields()
    monkeypatch.setattr(padding, "_MOST", 0)
    exact = fields()
    assert padded.keys() == exact.keys()
    for key, value in exact.items():
        np.testing.assert_allclose(padded[key], value, 1e-5, 1e-7, err_msg=key, strict=True)

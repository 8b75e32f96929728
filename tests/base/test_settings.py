"""Callers who have made JAX stricter."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge
from tests.truth import problem, violation

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
STRICT = {
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_debug_nans": True,
}


@pytest.fixture(autouse=True)
def _strict():
    """For the whole process, so that other threads see them too."""
    before = {name: getattr(jax.config, name) for name in STRICT}
    for name, value in STRICT.items():
        jax.config.update(name, value)
    yield
    for name, value in before.items():
        jax.config.update(name, value)


def test_eager_calls():
    X, y = problem()
    assert violation(X, y, jaxreg.cv(X, y, ElasticNet(), [1, 0.1], folds=2).select()) < 1e-10
    assert jax.numpy_rank_promotion.value == "raise"


@pytest.mark.parametrize(
    ("form", "penalty"), [(np.asarray, Ridge()), (scipy.sparse.csr_array, Lasso())]
)
def test_rules_that_run_after_the_verb_has_returned(form, penalty):
    X, Y = problem(targets=(2,))

    @jax.jit
    def loss(weight):
        path = jaxreg.path(form(X), Y, penalty, [1, 0.1], sample_weight=weight)
        return path.select("cp").predict(X).sum() + path.aic.sum()

    weights = np.ones((64, len(X)), np.float32)
    assert jax.eval_shape(jax.vmap(jax.grad(loss)), weights).shape == weights.shape

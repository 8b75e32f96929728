"""Derivatives and batching for each family."""

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

import jaxreg
from tests.families import LOSSES, response
from tests.truth import check_derivatives, close, problem, slow


def posed(name):
    """A function of everything that a fit depends on, and its arguments."""
    X, _ = problem((30, 4))
    y = response(name, X)
    args = {"X": X, "lam": 0.04, "share": 0.7, "sample_weight": 1 + X[:, 3] ** 2 / 9}
    args |= {"offset": X[:, :3] / 9 if name == "multinomial" else X[:, 0] / 9}
    args |= {"y": y, "delta": 0.7} if name == "huber" else {"y": y + 1} if name == "poisson" else {}

    def outputs(args):
        args = {"y": y} | args
        loss = jaxreg.Huber(args.pop("delta")) if name == "huber" else LOSSES[name]
        fit = jaxreg.fit(penalty=jaxreg.ElasticNet(args.pop("share")), loss=loss, **args)
        return fit.coef, fit.deviance, fit.predict(X[:2], offset=0)

    return outputs, args


@pytest.mark.parametrize(
    "name", ["binomial", slow("poisson"), slow("multinomial"), slow("huber"), slow("efron")]
)
def test_derivatives(x64, name):
    check_derivatives(*posed(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", LOSSES)
def test_check_grads(x64, name):
    outputs, args = posed(name)
    check_grads(jax.jit(outputs), (args,), order=2, eps=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("folds", [2, "alo"])
def test_derivatives_of_the_cross_validated_error(x64, folds):
    X, _ = problem((30, 4))
    y = response("binomial", X)

    def error(lams):
        return jaxreg.cv(X, y, jaxreg.Lasso(), lams, folds=folds, loss="binomial").error.sum()

    lams, run = np.array([0.05, 0.02]), jax.jit(jax.value_and_grad(error))
    steps = [(run(lams + h)[0] - run(lams - h)[0]) / 2e-6 for h in 1e-6 * np.eye(2)]
    close(run(lams)[1], steps, 1e-6)


@pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
@pytest.mark.slow
def test_vmap_over_data_sets_in_float32_gives_what_a_loop_gives():
    X, _ = problem((30, 4))
    Y = np.stack([response("binomial", X, seed) for seed in range(3)])

    def run(y):
        cv = jaxreg.cv(X, y, jaxreg.Lasso(), np.geomspace(0.2, 0.02, 10), folds=3, loss="binomial")
        return cv.error, cv.path.coef, cv.converged

    Y[2, 0] = 7  # a traced y cannot raise an error
    error, coef, converged = jax.jit(jax.vmap(run))(Y)
    for i in range(2):
        close(error[i], run(Y[i])[0], 1e-4)
        close(coef[i], run(Y[i])[1], 1e-3)
    assert converged[:2].all()
    assert not converged[2].any()

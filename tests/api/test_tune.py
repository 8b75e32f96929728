import jax
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge
from tests.truth import WIDE, close, problem, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
GROUPS = np.repeat(list("abcd"), 10)


def fresh_error_ratio(penalty, relevance, groups, seed):
    """The tuned fit's expected error on new rows, over that of the best single lambda."""
    rng = np.random.default_rng(seed)
    X, b = rng.normal(size=(100, 40)), rng.normal(size=40) * np.repeat(relevance, 10)
    b /= np.linalg.norm(b)
    y = X @ b + 0.7 * rng.normal(size=100)
    tuned = jaxreg.tune(X, y, penalty, over="penalty_factor", groups=groups).fit
    single = jaxreg.cv(X, y, penalty, folds=5).select()
    errors = [0.49 + np.sum((fit.coef - b) ** 2) + fit.intercept**2 for fit in (tuned, single)]
    return errors[0] / errors[1]


@pytest.mark.parametrize(("penalty", "groups"), [slow(Ridge(), None), (Lasso(), GROUPS)])
def test_factors_gain_where_groups_differ_and_lose_nothing_where_they_do_not(penalty, groups):
    unequal, alike = (
        np.mean([fresh_error_ratio(penalty, relevance, groups, seed) for seed in range(5)])
        for relevance in ([1, 0.2, 0, 0], [1, 1, 1, 1])
    )
    assert unequal < 0.98
    assert alike < 1.02


@pytest.mark.parametrize(
    ("folds", "optimizer"), [slow(4, optax.lbfgs()), ("loo", optax.adam(0.05))]
)
def test_lambda_reaches_the_minimum_between_grid_points(folds, optimizer):
    X, y = problem((40, 20))
    fine = jaxreg.cv(X, y, Ridge(), np.geomspace(10, 0.01, 3000), folds=folds)
    tuned = jaxreg.tune(X, y, Ridge(), [5, 0.05], folds=folds, optimizer=optimizer)
    assert tuned.history[0] > 1.01 * fine.error.min()
    close(tuned.history[-1], fine.error.min(), 1e-4)
    close(tuned.params["lam"], fine.lam_min, 0.05)


@pytest.mark.slow
def test_params_reproduce_the_error_and_the_fit():
    X, y = problem(WIDE)
    factor, options = np.append([0, np.inf], np.ones(298)), {"sample_weight": 1 + y**2}
    tuning = {"over": ["l1_ratio", "penalty_factor"], "groups": np.arange(300) < 10, "steps": 15}
    tuned = jaxreg.tune(X, y, ElasticNet(), 10, penalty_factor=factor, **tuning, **options)
    lam, share, factor = (tuned.params[name] for name in ("lam", "l1_ratio", "penalty_factor"))
    assert list(factor[:2]) == [0, np.inf]
    assert len(set(factor[2:10])) == len(set(factor[10:])) == 1
    cv = jaxreg.cv(X, y, ElasticNet(share), [lam], folds=5, penalty_factor=factor, **options)
    close(tuned.history[-1], cv.error[0])
    close(tuned.predict(X), cv.predict(X))
    assert tuned.fit.penalty.l1_ratio == share != 0.5
    assert "CV error" in repr(tuned)


@pytest.mark.slow
def test_own_loss():
    X, y = problem()
    options = {"loss": lambda y, eta: optax.log_cosh(eta, y), "folds": 3}
    tuned = jaxreg.tune(X, y, Ridge(), [3.0], steps=5, **options)
    assert tuned.history[-1] < tuned.history[0]
    close(tuned.history[-1], jaxreg.cv(X, y, Ridge(), [tuned.fit.lam], **options).error[0])


def test_bad_input():
    X, y = problem()
    for message, options in {
        "Did you mean 'lam'": {"over": "lamb"},
        "needs ElasticNet": {"over": "l1_ratio"},
        "groups is only": {"groups": np.arange(6)},
        "groups has shape": {"over": "penalty_factor", "groups": [1, 2]},
        "folds must be 3": {"over": "penalty_factor", "folds": 2},
        "optimizer must be": {"optimizer": "adam"},
        "steps must be": {"steps": -1},
    }.items():
        with pytest.raises(ValueError, match=message):
            jaxreg.tune(X, y, Lasso(), **options)
    with pytest.raises(ValueError, match="2 targets"):
        jaxreg.tune(X, np.c_[y, y], Lasso())
    with pytest.raises(TypeError, match="cannot run under"):
        jax.jit(lambda y: jaxreg.tune(X, y, Lasso()))(y)

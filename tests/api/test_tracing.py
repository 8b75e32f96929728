"""The verbs under jit and vmap, and what a second call costs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg.solvers import stages
from jaxreg.solvers.homotopy import homotopy
from tests.truth import PENALTIES, TALL, WIDE, close, compilations, problem, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")


@pytest.mark.parametrize("l1_ratio", [0, slow(0.5), 1])
@pytest.mark.parametrize("shape", [(41, 7), slow((21, 301))])
def test_new_data_of_the_same_shape_compiles_nothing(l1_ratio, shape):
    def run(seed):
        X, y = problem(shape, seed)
        penalty = jaxreg.ElasticNet(l1_ratio + 0.1 * seed * (l1_ratio == 0.5))
        options = {"sample_weight": 1 + y**2, "tol": 1e-6 / (1 + seed)}
        jaxreg.cv(X, y, penalty, folds=3, seed=seed, **options).select("1se").predict(X)
        jaxreg.path(X, y, penalty, **options).select("gcv")
        jaxreg.fit(X, y, penalty, 0.1 + seed, **options)

    with compilations() as first:
        run(0)
    with compilations() as second:
        run(1)
    assert first
    assert not second


@pytest.mark.parametrize(
    ("penalty", "shape"), [(PENALTIES[0], TALL), slow(PENALTIES[1], WIDE), slow(PENALTIES[2], TALL)]
)
def test_jit(penalty, shape, x64):
    def run(X, y, w, factor, ids):
        cv = jaxreg.cv(
            X, y, penalty, 12, folds=ids, n_folds=3, sample_weight=w, penalty_factor=factor
        )
        return cv.error, cv.se, cv.path.df, cv.select("1se").predict(X), cv.path.select("gcv").coef

    X, y = problem(shape)
    args = X, y, 1 + y**2, np.append([0, np.inf], np.ones(shape[1] - 2)), np.arange(len(y)) % 3
    for traced, eager in zip(jax.jit(run)(*args), run(*args), strict=True):
        assert isinstance(traced, jax.Array)
        close(traced, eager, 1e-8)


@pytest.mark.parametrize(
    ("penalty", "shape"), [slow(PENALTIES[0], WIDE), (PENALTIES[1], TALL), slow(PENALTIES[2], WIDE)]
)
def test_vmap_over_weights_and_lambdas(penalty, shape, x64):
    X, y = problem(shape)
    rng = np.random.default_rng(0)
    weights, lams = rng.poisson(1.0, (3, len(y))) * 1.0, rng.uniform(0.01, 1, (3, 4))

    def run(w, lams):
        return jaxreg.path(X, y, penalty, lams, sample_weight=w).coef

    close(jax.vmap(run)(weights, lams), list(map(run, weights, lams, strict=True)), 1e-8)


def test_concrete_arguments_inside_jit():
    X, y = problem()
    traced = jax.jit(lambda: jaxreg.cv(X + 1e9, y, jaxreg.Lasso(), 10, folds=3).predict(X + 1e9))()
    assert traced.dtype == jnp.float32
    close(traced, jaxreg.cv(X, y, jaxreg.Lasso(), 10, folds=3).predict(X), 1e-4)


def test_concrete_values_are_checked_under_jit():
    X, y = problem()
    with pytest.raises(ValueError, match="lam must not be negative"):
        jax.jit(lambda y: jaxreg.fit(X, y, jaxreg.Lasso(), -1))(y)
    with pytest.raises(ValueError, match="n_folds"):
        jax.jit(lambda ids: jaxreg.cv(X, y, jaxreg.Lasso(), folds=ids))(np.arange(40) % 2)


@pytest.mark.parametrize("penalty", [slow(PENALTIES[0]), slow(PENALTIES[1]), PENALTIES[2]])
def test_bad_traced_values_show_in_converged(penalty):
    X, y = problem()
    run = jax.jit(
        lambda X, y, lam, w, f: jaxreg.fit(X, y, penalty, lam, sample_weight=w, penalty_factor=f)
    )
    good = [X, y, 0.1, np.ones(40), np.ones(6)]
    assert run(*good).converged
    for i, bad in [(0, np.nan), (0, np.inf), (1, np.nan), (2, -1), (2, np.nan), (3, -1), (4, -1)]:
        args = [np.array(x) for x in good]
        args[i].flat[0] = bad
        assert not run(*args).converged, (i, bad)
    assert not run(X, y, 0.1, np.zeros(40), np.ones(6)).converged


def test_newton_steps_take_over_in_the_lanes_where_the_homotopy_fails(monkeypatch, x64):
    def stumbling(problem, start, lams, limits):
        b, n_iter = homotopy(problem, start, lams, limits)
        return jnp.where(lams[:, None] < 0.05, jnp.nan, b), n_iter

    X, y = problem((31, 4))
    X, lams = X[:, [0, 0, 1, 2, 3]], np.array([[0.4, 0.2, 0.1], [0.1, 0.01, 0], [1e-3, 1e-4, 0]])
    expected = [jaxreg.path(X, y, jaxreg.Lasso(), x) for x in lams]
    monkeypatch.setattr(stages, "homotopy", stumbling)
    found = jax.vmap(lambda x: jaxreg.path(X, y, jaxreg.Lasso(), x))(lams)
    assert found.converged.all()
    close(found.deviance, [path.deviance for path in expected])
    close(found.df[:, :2], [path.df[:2] for path in expected])

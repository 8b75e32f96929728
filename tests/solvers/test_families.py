"""The solvers for each family, against its optimality conditions."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import MCP, Bridge, ElasticNet, GroupLasso, Lasso, Ridge
from tests.api.test_custom import Absolute
from tests.families import LOSSES, loss, parts, response, violation
from tests.truth import close, penalty_value, problem, slow

SHAPE = (60, 8)


def check_path(name, X, y, penalty=None, lams=100, tol=1e-6, **options):
    path = jaxreg.path(X, y, penalty or Lasso(), lams, loss=LOSSES[name], **options)
    assert path.converged.all()
    for fit in path[:: 1 + len(path) // 25]:
        assert violation(name, X, y, fit, **options) < tol
    return path


@pytest.mark.slow
@pytest.mark.parametrize("name", ["binomial", "poisson", "multinomial", "huber", "efron"])
def test_default_path_on_hard_designs(name):
    X, _ = problem(SHAPE)
    y, twins = response(name, X), np.column_stack([X[:, :6], X[:, 0], -2 * X[:, 1]])
    plain = check_path(name, X, y)
    assert plain.n_nonzero[0] == 0 < plain.n_nonzero[1]
    close(
        check_path(name, X * np.logspace(-8, 8, 8), y).coef
        * np.logspace(-8, 8, 8).reshape(plain.coef.shape[1], *[1] * (plain.coef.ndim - 2)),
        plain.coef,
        1e-8,
    )
    check_path(name, problem(SHAPE, correlation=0.999999)[0], y)
    check_path(name, X, y, sample_weight=np.exp(3 * X[:, 7] / X[:, 7].std()) * (X[:, 6] > -1))
    classes = 3 if name == "multinomial" else 2
    assert check_path(name, twins, y).df[-1] == (classes - 1) * (6 + (name != "efron"))


@pytest.mark.parametrize(
    ("name", "penalty", "lams"),
    [
        slow("binomial", Lasso(), 100),
        slow("poisson", ElasticNet(0.7), 20),
        slow("multinomial", Lasso(), 100),
        slow("breslow", Ridge(), 5),
    ],
)
def test_default_path_on_wide_data(name, penalty, lams):
    X, _ = problem((20, 200))
    path = check_path(name, X, response(name, X), penalty, lams)
    assert path.df[0] < 2.1 < 10 < path.df[-1]


@pytest.mark.parametrize("name", ["poisson", "binomial", "huber", "breslow"])
@pytest.mark.slow
def test_a_tall_path_takes_few_passes_over_the_rows(name):
    X, _ = problem((9001, 15))
    options = {"sample_weight": np.arange(9001.0) % 3, "bounds": (-0.02, np.inf)}
    path = check_path(name, X, response(name, X), ElasticNet(0.9), **options)
    assert (path.coef == -0.02).any()
    assert np.median(path.n_iter) <= 10


@given(st.sampled_from(["binomial", "poisson", "huber"]), st.integers(0, 10**6), st.floats(0, 0.99))
def test_any_problem_is_solved(name, seed, correlation):
    X, _ = problem(SHAPE, seed, correlation)
    check_path(name, X, response(name, X, seed))


@pytest.mark.parametrize("name", ["binomial", slow("multinomial"), slow("efron")])
def test_every_keyword_at_once(name):
    X, _ = problem(SHAPE)
    y, weight = response(name, X), np.arange(60.0) % 3
    offset = X[:, 2:5] / 4 if name == "multinomial" else X[:, 4] / 4
    options = {"offset": offset, "bounds": (-0.3, 0.2), "penalty_factor": np.arange(8) % 3}
    options |= {"sample_weight": weight, "standardize": False}
    path = check_path(name, X, y, ElasticNet(0.8), 5, **options)
    assert not path.coef[0, options["penalty_factor"] > 0].any()
    assert np.isin(path.coef[-1], options["bounds"]).any()


@pytest.mark.parametrize(
    "name", ["binomial", "poisson", *map(slow, ["multinomial", "huber", "breslow"])]
)
def test_the_gap_bounds_the_distance_from_the_least_objective(name):
    X, _ = problem(SHAPE)
    y = response(name, X)

    def objective(fit):
        value, *_, c = parts(name, X, y, fit)
        return value + fit.lam * np.abs(c).sum()

    best = jaxreg.path(X, y, Lasso(), loss=LOSSES[name])
    with pytest.warns(jaxreg.ConvergenceWarning):
        rough = jaxreg.path(X, y, Lasso(), loss=LOSSES[name], solver="ista", max_iter=3)
    excess = [objective(a) - objective(b) for a, b in zip(rough, best, strict=True)]
    excess = np.array(excess) / (best.deviance[0] / 120)
    assert (excess <= rough.gap + 1e-12).all()
    assert excess.max() > 1e-4


@pytest.mark.parametrize("name", ["binomial", slow("breslow")])
def test_unpenalized_columns_that_are_nearly_solved_show_in_the_gap(name):
    X, _ = problem(SHAPE)
    args, options = (X, response(name, X), Lasso(), 0), {"loss": LOSSES[name]}
    best = jaxreg.fit(*args, **options)
    with pytest.warns(jaxreg.ConvergenceWarning):
        rough = jaxreg.fit(*args, max_iter=2, **options)
    null = jaxreg.path(*args[:3], **options).deviance[0]
    assert 0 < rough.deviance - best.deviance <= rough.gap * null


def test_separable_classes():
    X, _ = problem(SHAPE)
    y = 1.0 * (X[:, 0] > np.median(X[:, 0]))
    check_path("binomial", X, y, lams=np.geomspace(0.1, 1e-10, 100), tol=1e-4)
    dummy = np.column_stack([X[:, 1:], (y > 0) & (X[:, 1] > 0)])  # it fits only some rows perfectly
    for design in (X, dummy):
        with pytest.warns(jaxreg.ConvergenceWarning, match="separable"):
            fit = jaxreg.fit(design, y, Lasso(), 0, loss="binomial")
        assert np.isfinite(fit.coef).all()
        assert not fit.converged
    with pytest.warns(jaxreg.ConvergenceWarning, match="separable"):
        path = jaxreg.path(X, y, MCP(30.0), 8, loss="binomial")
    assert path.converged[0]
    assert not path.converged[-1]
    assert jaxreg.fit(X, response("binomial", X), Lasso(), 0, loss="binomial").converged


@pytest.mark.parametrize("name", ["binomial", slow("poisson"), slow("efron")])
def test_linear_predictors_of_a_thousand(name):
    X, _ = problem(SHAPE)
    y, offset = response(name, X), np.full(60, 1e3)
    if name == "binomial":
        offset = np.where(np.arange(60) < 6, 1e3 * (-1) ** np.arange(60), 0)
    elif name == "efron":
        offset = -1e3 * (y[:, 0] // 4)
    check_path(name, X, y, lams=[0.05], offset=offset)


def test_huber_far_from_least_squares():
    X, _ = problem(SHAPE)
    check_path("huber", X, 1e9 + 1e4 * response("huber", X), tol=1e-3)


@pytest.mark.parametrize(
    ("name", "penalty"),
    [("binomial", MCP(30.0)), slow("poisson", Bridge(0.5)), slow("breslow", Bridge(1.5))],
)
def test_curved_penalties_are_stationary(name, penalty):
    X, _ = problem(SHAPE)
    y = response(name, X)
    path = jaxreg.path(X, y, penalty, 8, loss=LOSSES[name])
    assert path.converged.all()
    assert path.df[0] < 1.1 < 7 < path.df[-1]
    for fit in path:
        _, pull, level, c = parts(name, X, y, fit)
        ahead, behind = (penalty_value(penalty, c * (1 + h), fit.lam) for h in (1e-6, -1e-6))
        np.testing.assert_allclose(pull * c, (ahead - behind) / 2e-6, atol=1e-8)
        assert abs(level) < 1e-9


@pytest.mark.slow
def test_groups_span_the_classes():
    X, _ = problem(SHAPE)
    y, groups = response("multinomial", X), np.array([0, 0, 1, 2, 2, 2, 3, 4])
    fit = jaxreg.fit(X, y, GroupLasso(groups), 0.06, loss="multinomial")
    _, pull, _, c = parts("multinomial", X, y, fit)
    assert 0 < fit.n_nonzero < 8
    for g in range(5):
        level, length = 0.06 * np.sum(groups == g) ** 0.5, np.linalg.norm(c[groups == g])
        if length:
            close(pull[groups == g], level * c[groups == g] / length)
        assert np.linalg.norm(pull[groups == g]) <= level * (1 + 1e-9)


@pytest.mark.slow
def test_own_loss_own_penalty_and_other_routes_give_the_built_in_answer():
    X, _ = problem(SHAPE)
    y = response("binomial", X)
    expected = jaxreg.fit(X, y, Lasso(), 0.03, loss="binomial")
    size = np.abs(expected.coef * X.std(0)).sum()
    for fit, tol in [
        (
            jaxreg.fit(X, y, Lasso(), 0.03, loss=lambda y, eta: jnp.logaddexp(0, eta) - y * eta),
            1e-9,
        ),
        (jaxreg.fit(X, y, Absolute(), 0.03, loss="binomial"), 1e-9),
        (jaxreg.fit(X, y, Lasso(), 0.03, loss="binomial", solver="fista", tol=1e-10), 1e-7),
        (jaxreg.fit(X, y, Lasso(), 0.03, loss="binomial", init=expected), 1e-9),
        (jaxreg.fit(X, y, Lasso(), bound=size, loss="binomial"), 1e-9),
    ]:
        for field in ("coef", "intercept", "deviance", "lam"):
            close(getattr(fit, field), getattr(expected, field), tol)
    close(
        expected.deviance, 120 * loss("binomial", y, expected.predict(X, kind="link"), 1 + 0 * y)[0]
    )


@pytest.mark.slow
def test_a_loss_that_is_not_convex():
    X, y = problem(SHAPE)
    y[:6] += 50
    fit = jaxreg.fit(X, y, Ridge(), 0.01, loss=lambda y, eta: jnp.log1p((y - eta) ** 2))
    r = y - fit.predict(X)
    close(2 * r / (1 + r**2) @ X / 60, 0.01 * X.var(0) * fit.coef, 1e-8)

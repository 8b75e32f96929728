"""A user's own loss, penalty or whole objective."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import PoissonRegressor

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge
from tests.truth import TALL, WIDE, check_derivatives, close, compilations, problem, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
logistic = lambda y, eta: optax.sigmoid_binary_cross_entropy(eta, y)  # noqa: E731


def squared(y, eta):
    return (y - eta) ** 2 / 2


def least_squares(b, X, y):
    return squared(y, X @ b).mean()


class Absolute(NamedTuple):
    height: float = 1.0

    def value(self, c, level):
        return self.height * level * jnp.abs(c)

    def prox(self, v, step, level):
        return jnp.sign(v) * jnp.maximum(jnp.abs(v) - self.height * step * level, 0)


class Pairs:
    """The group lasso on neighbouring columns. It couples them, and it is not a pytree."""

    def value(self, c, level):
        return level[::2] * jnp.linalg.norm(c.reshape(-1, 2), axis=1)

    def prox(self, v, step, level):
        norm = jnp.repeat(jnp.linalg.norm(v.reshape(-1, 2), axis=1), 2)
        return v * jnp.maximum(1 - step * level / norm, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (WIDE, {"standardize": False}),
        (TALL, {"fit_intercept": False, "bounds": (0, 1)}),
    ],
)
def test_own_loss_and_penalty_give_the_built_in_answer(shape, options):
    X, y = problem(shape)
    factor = np.append([0, np.inf], np.ones(shape[1] - 2))
    options = options | {"sample_weight": y**2, "offset": X[:, 0], "penalty_factor": factor}
    expected = jaxreg.cv(X, y, Lasso(), 5, folds=3, **options)
    own_loss = jaxreg.cv(X, y, Lasso(), 5, folds=3, loss=squared, **options)
    own_penalty = jaxreg.cv(X, y, Absolute(), expected.lams, folds=3, **options)
    for cv in (own_loss, own_penalty):
        close(cv.lams, expected.lams)
        close(cv.fold_errors, expected.fold_errors, 1e-8)
        for name in ("coef", "intercept", "deviance"):
            close(getattr(cv.path, name), getattr(expected.path, name), 1e-8)
        np.testing.assert_array_equal(cv.path.n_nonzero, expected.path.n_nonzero)


@pytest.mark.parametrize(("solver", "tol"), [("auto", 1e-7), slow("ista", 1e-4)])
def test_poisson_loss_with_large_counts_and_several_targets(solver, tol):
    X, y = problem()
    Y = np.random.default_rng(0).poisson(np.exp(y[:, None] / 3) * [1, 1000])
    options = {"loss": lambda y, eta: jnp.exp(eta) - y * eta, "standardize": False}
    fit = jaxreg.fit(X, Y, Ridge(), 0.1, solver=solver, **options)
    for t in range(2):
        expected = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, Y[:, t])
        close(fit.coef[:, t], expected.coef_, tol)
        close(fit.intercept[t], expected.intercept_, tol)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_penalty_that_couples_columns_of_unequal_size(standardize):
    X, y = problem(correlation=0, seed=1)
    fit = jaxreg.fit(X, y, Pairs(), 0.1, standardize=standardize)
    scale = X.std(0) if standardize else 1
    c, pull = (x.reshape(-1, 2) for x in (fit.coef * scale, (y - fit.predict(X)) @ X / scale / 40))
    on = c.any(1)
    assert 0 < on.sum() < 3
    close(pull[on], 0.1 * c[on] / np.linalg.norm(c[on], axis=1, keepdims=True))
    assert (np.linalg.norm(pull[~on], axis=1) <= 0.1).all()


@pytest.mark.slow
def test_derivatives_with_own_loss_and_penalty(x64):
    X, y = problem((30, 4))

    def outputs(args):
        args = dict(args)
        penalty, slope = Absolute(args.pop("height")), args.pop("slope")
        loss = lambda y, eta: logistic(y, slope * eta)  # noqa: E731
        cv = jaxreg.cv(penalty=penalty, loss=loss, folds=2, **args)
        return cv.error, cv.path.coef, cv.path.intercept

    args = {"X": X, "y": 1.0 * (y > 2), "lams": np.array([0.1, 0.03]), "height": 1.2, "slope": 0.9}
    args |= {"sample_weight": 1 + y**2, "offset": X[:, 0] / 9, "penalty_factor": 1 + X[0] ** 2 / 9}
    check_derivatives(outputs, args)


def test_what_an_own_loss_or_penalty_cannot_do():
    X, y = problem()
    for message, call in {
        "has no grid": lambda: jaxreg.path(X, y, Absolute()),
        "needs df": lambda: jaxreg.path(X, y, Absolute(), [1]).select("aic"),
        "solver='homotopy'": lambda: jaxreg.fit(X, y, Lasso(), 1, loss=squared, solver="homotopy"),
        "one number per row": lambda: jaxreg.fit(X, y, Lasso(), 1, loss=lambda _, eta: eta - y),
        "penalty must be": lambda: jaxreg.fit(X, y, Absolute, 1),
        "fn must return one": lambda: jaxreg.minimize(lambda x: x, Lasso(), y, 1),
        "x0 must be finite": lambda: jaxreg.minimize(jnp.sum, Lasso(), y * np.nan, 1),
        "args must be a tuple": lambda: jaxreg.minimize(jnp.vdot, Lasso(), y, 1, args=y),
        "match x0": lambda: jaxreg.minimize(jnp.sum, Lasso(), y, 1, penalty_factor=[1, 2]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_loss_that_is_not_smooth_is_not_passed_off_as_solved():
    with pytest.warns(jaxreg.ConvergenceWarning):
        jaxreg.fit(*problem(), Lasso(), 0.01, loss=lambda y, eta: abs(y - eta), max_iter=2000)


@pytest.mark.parametrize(
    ("penalty", "solver", "tol"),
    [(Lasso(), "auto", 1e-10), (Ridge(), "fista", 1e-3), (ElasticNet(), "ista", 1e-3)],
)
def test_minimize_agrees_with_fit_in_any_units(penalty, solver, tol):
    X, y = problem()
    fit = jaxreg.fit(X, y, penalty, 0.1, fit_intercept=False, standardize=False)
    for unit in (1, 1e-8, 1e8):
        args, lam = (unit * X, unit * y), 0.1 * unit**2
        found = jaxreg.minimize(least_squares, penalty, np.ones(6), lam, args, solver=solver)
        close(found.x, fit.coef, tol)
        np.testing.assert_array_equal(found.x == 0, fit.coef == 0)
        value = least_squares(fit.coef, X, y) + np.sum(penalty.value(fit.coef, 0.1))
        close(found.value / unit**2, value, 1e-6)


@pytest.mark.slow
def test_minimize_over_a_pytree_with_factors():
    X, y = problem()
    factor = np.array([1, 2, np.inf, 1, 1, 1])
    found = jaxreg.minimize(
        lambda m: logistic(y > 2, X @ m["w"].ravel() + m["b"]).mean(),
        Lasso(),
        {"w": np.zeros((2, 3)), "b": 0},
        0.02,
        penalty_factor={"w": factor.reshape(2, 3), "b": 0},
    )
    fit = jaxreg.fit(
        X, y > 2, Lasso(), 0.02, loss=logistic, standardize=False, penalty_factor=factor
    )
    close(found.x["w"], fit.coef.reshape(2, 3))
    close(found.x["b"], fit.intercept)


@pytest.mark.parametrize(
    ("fn", "start", "expected"),
    [
        (lambda x: 100 * x - jnp.log(x), 50.0, 0.01),  # a domain to stay in
        (lambda x: jnp.cosh(x - 3), 100.0, 3),  # a curvature of 1e42 at the start
        (lambda x: optax.huber_loss(x - 3), 1e7, 3),  # none at the start
        (lambda x: x**2, 1.0, 0),  # nothing at the answer to be relative to
    ],
)
def test_backtracking(fn, start, expected):
    close(jaxreg.minimize(fn, Lasso(), start, 0).x, expected)


@pytest.mark.slow
def test_minimize_derivatives_in_arguments_closures_and_the_penalty(x64):
    X, y = problem((20, 4))

    def run(X, y, lam, share):
        fn = lambda b, X: logistic(y, X @ b).mean()  # noqa: E731
        found = jaxreg.minimize(fn, ElasticNet(share), np.zeros(4), lam, args=(X,))
        return found.x, found.value

    args = X, jax.nn.sigmoid(y - 2), 0.05, 0.7
    assert (run(*args)[0] == 0).any()
    check_derivatives(
        lambda named: run(**named), dict(zip(("X", "y", "lam", "share"), args, strict=True))
    )
    lams = np.array([0.05, 0.2])
    slope = jax.grad(lambda lam: run(*args[:2], lam, 0.7)[0].sum())
    close(jax.vmap(slope)(lams), list(map(slope, lams)))


def test_the_callers_arrays_still_work_in_float32_afterwards():
    X, y = problem()
    jaxreg.minimize(lambda b, y: least_squares(b, X, y), Lasso(), np.zeros(6), 0.1, args=(y,))
    in_float32 = jax.jit(lambda b: least_squares(b, X, y))
    close(in_float32(np.ones(6)), least_squares(np.ones(6), X, y), 1e-6)
    found = jaxreg.minimize(least_squares, Ridge(), np.zeros(6), 0, args=(X, y))
    close(found.x, np.linalg.lstsq(X, y)[0], 1e-11)


def test_a_closure_is_read_afresh_and_compiled_once():
    def solve(target):
        return jaxreg.minimize(lambda x: squared(target, x).sum(), Lasso(), np.zeros(2), 1).x

    close(solve(np.array([3.0, 0])), [2, 0])
    with compilations() as events:
        close(solve(np.array([0, -5.0])), [0, -4])
    assert not events
    close(jax.jit(solve)(jnp.array([4.0, 0])), [3, 0], 1e-6)
    for target in np.array([[3.0, 0], [7.0, 0]]):
        buried = jax.jit(lambda x, target=target: squared(target, x).sum())
        close(jaxreg.minimize(buried, Lasso(), np.zeros(2), 1).x, (target - 1).clip(0))

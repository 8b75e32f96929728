"""`fit(..., bound=t)`, against the fit at the lambda that it reports."""

import numpy as np
import pytest

import jaxreg
from tests.truth import (
    PENALTIES,
    TALL,
    WIDE,
    close,
    least_squares,
    penalty_value,
    problem,
    violation,
)


@pytest.mark.parametrize(
    ("penalty", "shape"), [*((penalty, TALL) for penalty in PENALTIES), (jaxreg.Lasso(), WIDE)]
)
def test_the_bound_is_met_at_an_optimum(penalty, shape):
    X, y = problem(shape)
    for units, bound in [(1, 1e-4), (1, 0.05), (1, 0.2), (1e6, 1e5)]:
        fit = jaxreg.fit(X, units * y, penalty, bound=bound)
        close(penalty_value(penalty, fit.coef * X.std(0), 1).sum(), bound, 1e-9)
        assert violation(X, units * y, fit) < 1e-10
        assert fit.converged
    for bound in 1e3, np.inf:
        slack = jaxreg.fit(X, y, penalty, bound=bound)
        assert slack.lam == 0
        close(
            slack.predict(X) - y.mean(), (X - X.mean(0)) @ least_squares(X, y, range(shape[1]))[2]
        )


def test_a_slack_bound_holds_among_many_exact_fits_of_badly_scaled_columns():
    X, y = problem(WIDE)
    X *= np.geomspace(1e-4, 1e4, 300)
    X[:, -1] = X[:, -2]
    least = np.abs(jaxreg.lars(X, y, standardize=False).coef[-1]).sum()
    fit = jaxreg.fit(X, y, jaxreg.Lasso(), bound=1.01 * least, standardize=False)
    assert fit.lam == 0
    assert np.abs(fit.coef).sum() <= 1.01 * least
    close(fit.predict(X), y)


def test_a_bound_of_zero_and_a_bound_for_each_target():
    X, Y = problem(targets=(2,))
    fit = jaxreg.fit(X, Y, jaxreg.Lasso(), bound=[0, 0.4])
    close(X.std(0) @ np.abs(fit.coef), [0, 0.4])
    close(fit.lam[0], np.abs((Y[:, 0] - Y[:, 0].mean()) @ X / X.std(0)).max() / len(X))


def test_fista_meets_the_bound_too():
    X, y = problem()
    for bound in 0.1, 0.5, 0.9:
        fit = jaxreg.fit(X, y, jaxreg.Lasso(), bound=bound, solver="fista")
        close(X.std(0) @ np.abs(fit.coef), bound, 1e-6)


def test_groups():
    X, y = problem()
    fit = jaxreg.fit(X, y, jaxreg.GroupLasso([0, 0, 1, 1, 2, 2]), bound=0.7)
    close(2**0.5 * np.hypot(*(fit.coef * X.std(0)).reshape(3, 2).T).sum(), 0.7)
    assert fit.gap < 1e-9


@pytest.mark.parametrize(
    ("penalty", "options", "message"),
    [
        (jaxreg.Lasso(), {}, "either lam or bound"),
        (jaxreg.Lasso(), {"lam": 1, "bound": 1}, "either lam or bound"),
        (jaxreg.Lasso(), {"bound": -1}, "bound must not be negative"),
        (jaxreg.Lasso(), {"bound": np.nan}, "bound must not be negative or NaN"),
        (jaxreg.Lasso(), {"bound": [1, 2]}, "bound has 2 values"),
        (jaxreg.Lasso(), {"bound": 1, "bounds": (1, 2)}, "bounds allow no penalty under"),
        (jaxreg.Ridge(), {"bound": 0}, "bound must be above 0"),
        (jaxreg.MCP(), {"bound": 1}, "convex penalty"),
        (jaxreg.Bridge(0.5), {"bound": 1}, "convex penalty"),
    ],
)
def test_bad_bounds(penalty, options, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.fit(*problem(), penalty, **options)

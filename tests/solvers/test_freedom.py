"""The quick ways to the degrees of freedom."""

import numpy as np
import pytest

import jaxreg
from jaxreg import ElasticNet, GroupLasso, Lasso
from tests.truth import close, problem, slow


@pytest.mark.slow
@pytest.mark.parametrize(
    ("penalty", "shape", "options"),
    [
        (Lasso(), (8, 30), {"fit_intercept": False}),
        (ElasticNet(), (12, 5), {"penalty_factor": [0, 1, 2, np.inf, 1], "standardize": False}),
        (GroupLasso([0, 1, 0, 2, 2]), (12, 5), {"sample_weight": 1 + np.arange(12) % 3}),
        (GroupLasso([0, 1, 0, 2, 2], 0.7), (12, 5), {}),  # whose supports differ
    ],
)
def test_a_shared_support_against_finite_differences(penalty, shape, options):
    X, Y = problem(shape, targets=(3,))

    def path(Y):
        return jaxreg.path(X, Y, penalty, [0.6, 0.2], shared_support=True, **options)

    divergence = 0
    for i, t in np.ndindex(Y.shape):
        step = np.zeros_like(Y)
        step[i, t] = 1e-4
        divergence += (path(Y + step).predict(X) - path(Y - step).predict(X))[i, :, t] / 2e-4
    close(path(Y).df, divergence, 1e-5)


@pytest.mark.parametrize("bounds", [None, slow((-0.3, 0.5))])
def test_the_lassos_df_is_the_rank_where_unpenalized_columns_are_dependent(bounds):
    X, y = problem()
    X = np.column_stack([2 * X[:, 1], X[:, 1:-1], X[:, 1]])
    free, (lower, upper) = np.arange(X.shape[1]) < 2, bounds or (-np.inf, np.inf)
    for fit in jaxreg.path(X, y, jaxreg.Lasso(), penalty_factor=~free, bounds=bounds):
        on = (free | (fit.coef != 0)) & (fit.coef > lower) & (fit.coef < upper)
        assert fit.df == np.linalg.matrix_rank(np.column_stack([np.ones(len(y)), X[:, on]]))

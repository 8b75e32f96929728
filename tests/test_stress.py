"""A slice of the sweep in `stress.py`."""

import numpy as np
import pytest

import jaxreg
from tests import stress
from tests.truth import slow

OPTIMIZED = True  # compiled as for users


@pytest.mark.parametrize(
    ("shape", "mix"),
    [
        *((stress.SHAPES[0], mix) for mix in stress.MIXES),
        (stress.SHAPES[1], 1),
        slow(stress.SHAPES[0], "groups"),
        *(slow(stress.SHAPES[1], mix) for mix in (0, 0.3, "groups")),
    ],
)
def test_least_squares(shape, mix):
    assert not any(stress.fault(seed, "gaussian", shape, mix) for seed in range(20))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [110, 216])
def test_groups_that_are_all_but_alike(seed):
    assert stress.fault(seed, "gaussian", (20, 300), "groups") is None


@pytest.mark.slow
def test_df_where_groups_repeat():
    X, y, weight = stress.draw(127, "gaussian", (20, 300))
    path = jaxreg.path(X, y, jaxreg.GroupLasso(stress.groups(300)), 20, sample_weight=weight)
    for fit in path[1:]:  # at least 1 for the intercept and 1 for a group, and at most the rank
        rank = np.linalg.matrix_rank((X - X[0])[weight > 0][:, fit.coef != 0])
        assert 1.99 <= fit.df <= rank + 1.01


@pytest.mark.slow
def test_df_where_every_class_is_all_but_certain():
    X, y, weight = stress.draw(63, "multinomial", (20, 300))
    path = jaxreg.path(X, y, jaxreg.Ridge(), 20, loss="multinomial", sample_weight=weight)
    w, p = weight / weight.sum(), path[-1].predict(X, kind="response")
    Z = (X - w @ X) / np.sqrt(w @ (X - w @ X) ** 2)
    # A row's Hessian is the sum over pairs of classes of p_j p_k (e_j - e_k)(e_j - e_k)'.
    pairs = [(j, k, np.eye(3)[j] - np.eye(3)[k]) for j in range(3) for k in range(j)]
    root = np.vstack([np.kron(e, np.diag(np.sqrt(w * p[:, j] * p[:, k]))) for j, k, e in pairs])
    levels = np.linalg.qr(root @ np.kron(np.eye(3, 2), np.ones((20, 1))))[0]
    columns = root @ np.kron(np.eye(3), Z)
    d = np.linalg.svd(columns - levels @ (levels.T @ columns), compute_uv=False)
    assert path.df[-1] == pytest.approx(2 + np.sum(d**2 / (d**2 + path.lams[-1])), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3381, 3756])
def test_cox_with_a_trace_of_ridge_and_extreme_weights(seed):
    assert not stress.fault(seed, "breslow", (20, 300), 0)


@pytest.mark.slow
def test_the_principal_directions_answers_stay_where_all_columns_do_worse():
    assert not stress.fault(744, "breslow", (60, 1100), 0)


@pytest.mark.parametrize("seed", [1075, 1751])
def test_a_working_set_that_stalls_gives_way(seed):
    assert stress.fault(seed, "gaussian", (20, 300), 0.3) is None


@pytest.mark.slow
def test_newton_steps_go_on_where_the_likelihood_is_all_but_flat():
    assert stress.fault(4338, "multinomial", (20, 300), 0) is None


@pytest.mark.slow
def test_newton_steps_where_the_hessians_columns_are_long_and_all_but_alike():
    assert stress.fault(4069, "binomial", (20, 300), 1) is None

import jax
import numpy as np
import pytest

import jaxreg
from tests.truth import PENALTIES, close, problem


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("v", [-2.0, -0.1, 0.0, 0.4, 1.5])
def test_prox_against_a_grid_search(penalty, v):
    grid = np.linspace(-3, 3, 6001)
    best = grid[np.argmin((grid - v) ** 2 / 2 + 0.7 * penalty.value(grid, 0.9))]
    assert penalty.prox(v, 0.7, 0.9) == pytest.approx(best, abs=2e-3)


@pytest.mark.parametrize("l1_ratio", [-0.1, 1.5, np.nan, "half", None, [0.2, 0.5]])
def test_l1_ratio_is_checked(l1_ratio):
    with pytest.raises(ValueError, match="l1_ratio"):
        jaxreg.ElasticNet(l1_ratio)


def test_unflattening_checks_nothing():
    assert jax.tree.map(lambda x: 10 * x, jaxreg.ElasticNet(0.5)).l1_ratio == 5


def test_scale_y_makes_the_mix_ignore_units():
    X, y = problem()
    penalty = jaxreg.ElasticNet(0.3, scale_y=True)
    close(jaxreg.path(X, 1e6 * y, penalty).coef / 1e6, jaxreg.path(X, y, penalty).coef)

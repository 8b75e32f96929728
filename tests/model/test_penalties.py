import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.model.curved import Curved
from tests.truth import PENALTIES, close, penalty_value, problem

BRIDGES = [jaxreg.Bridge(q) for q in (0, 0.1, 0.5, 0.99, 1, 1.01, 1.5, 2, 4)]


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("penalty", [*PENALTIES, *BRIDGES, jaxreg.MCP(), jaxreg.SCAD()], ids=repr)
def test_prox_against_a_grid_search(penalty):
    v, step = (x.reshape(-1, 1) for x in np.meshgrid(np.arange(-40, 41) / 7, [0.3, 1, 2.9, 6]))
    for bounds in [(-6, 6), (-0.75, 1.5), (0.25, 3)] if isinstance(penalty, Curved) else [(-6, 6)]:

        def cost(c):
            return (c - v) ** 2 / 2 + step * penalty_value(penalty, c, 0.8)

        least = cost(np.arange(4000 * bounds[0], 4000 * bounds[1] + 1) / 4000).min(1, keepdims=True)
        limits = [np.array(bounds, float)] * isinstance(penalty, Curved)
        found = np.asarray(jax.jit(penalty.prox)(v, step, 0.8, *limits))
        assert np.all((cost(found) <= least + 1e-12) & (found >= bounds[0]) & (found <= bounds[1]))
    close(jax.jit(penalty.value)(v, 0.8), penalty_value(penalty, v, 0.8))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
def test_group_prox_against_a_grid_search(l1_ratio):
    penalty, axis = jaxreg.GroupLasso(["a", "a"], l1_ratio), np.arange(-600, 601) / 200
    grid, prox = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2), jax.jit(penalty.prox)
    value = 0.8 * (l1_ratio * abs(grid).sum(1) + (1 - l1_ratio) * np.sqrt(2 * (grid**2).sum(1)))
    for v, step in [([2, -1], [1, 1]), ([0.5, 0.4], [1, 1]), ([2.5, 0.2], [0.2, 3])]:
        best = grid[np.argmin((grid - v) ** 2 @ np.divide(0.5, step) + value)]
        found = prox(np.array(v, float), np.array(step, float), 0.8)
        np.testing.assert_allclose(found, best, atol=5e-3)


@pytest.mark.parametrize(
    ("make", "values", "message"),
    [
        (jaxreg.Bridge, [-1, np.nan, np.inf, "1", None, [1, 2]], "q must be one number of at"),
        (jaxreg.MCP, [1, 0, np.nan, "3"], "gamma must be one number above 1"),
        (jaxreg.SCAD, [2, -1], "gamma must be one number above 2"),
        (jaxreg.GroupLasso, [3, [], [[0, 1], [2]], [[0], [1]], [0, None], [0, np.nan]], "label"),
    ],
)
def test_parameters_are_checked(make, values, message):
    for value in values:
        with pytest.raises(ValueError, match=message):
            make(value)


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

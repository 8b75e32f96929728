"""ADMM by itself: a surer method behind it would hide its failures."""

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import ElasticNet, GroupLasso, Lasso, Ridge
from jaxreg.solvers import solve
from jaxreg.solvers.certificate import certify
from jaxreg.solvers.plan import Plan
from tests import families
from tests.truth import close, problem, slow, violation


@pytest.fixture
def alone(monkeypatch):
    monkeypatch.setattr("jaxreg.solvers.stages._Case.in_turn", lambda _, quick, sure: quick)


@pytest.mark.parametrize("shape", [(130, 700), slow((500, 300))])
def test_the_elastic_net_as_its_support_outgrows_each_size(shape, alone):
    X, y = problem(shape)
    for l1_ratio in (0.9, 0.02):
        path = jaxreg.path(X, y, ElasticNet(l1_ratio))
        assert max(violation(X, y, fit) for fit in path) < 1e-10
    assert path.n_nonzero[-1] > 0.5 * shape[1]


@pytest.mark.parametrize(
    ("name", "penalty", "shape"),
    [
        ("poisson", Lasso(), (60, 8)),
        slow("binomial", Ridge(), (30, 400)),
        slow("binomial", Lasso(), (80, 2000)),
        slow("multinomial", ElasticNet(), (200, 50)),
        slow("multinomial", Lasso(), (900, 700)),
        slow("poisson", Lasso(), (30_000, 40)),
        slow("efron", Lasso(), (200, 50)),
    ],
)
def test_other_losses(name, penalty, shape, alone):
    X, _ = problem(shape)
    y = families.response(name, X)
    path = jaxreg.path(X, y, penalty, loss=families.LOSSES[name])
    assert max(families.violation(name, X, y, fit) for fit in path[::9]) < 1e-6


@pytest.mark.slow
def test_a_transposed_copy_changes_no_answer(alone, monkeypatch):
    monkeypatch.setattr(Plan, "copies", lambda *_: ("transposed",))
    X, _ = problem((60, 8))
    y = families.response("multinomial", X)
    path = jaxreg.path(X, y, Lasso(), 20, loss="multinomial")
    assert max(families.violation("multinomial", X, y, fit) for fit in path) < 1e-6


def test_its_certificate_is_that_of_the_answers_it_returns(monkeypatch):
    calls, sweep = [], solve.sweep
    monkeypatch.setattr(solve, "sweep", lambda *args: calls.append(args) or sweep(*args))
    X, _ = problem((60, 8))
    jaxreg.path(X, families.response("poisson", X), Lasso(), 16, loss="poisson")
    stage, posed, lams, limits, start = calls[0]

    @jax.jit
    def both(posed, limits):
        b, _, own = stage.method(posed, start, lams, limits)
        return own, certify(posed, b, lams)

    with jax.enable_x64(True):
        own, fresh = jax.device_get(both(posed, limits.replace(tol=1e-2, accuracy=1e-3)))
    assert 1e-6 < fresh.gap.max() <= 1e-2
    for name in ("gap", "violation", "rss"):
        close(getattr(own, name), getattr(fresh, name), 1e-12)


@pytest.mark.slow
def test_groups_under_another_loss(alone):
    X, _ = problem((60, 9))
    y, groups = families.response("binomial", X), np.arange(9) // 3
    path = jaxreg.path(X, y, GroupLasso(groups), 30, loss="binomial")
    for fit in path:
        _, pull, level, c = families.parts("binomial", X, y, fit)
        moved, cut = (c + pull).reshape(3, 3), fit.lam * 3**0.5
        shrunk = moved * (1 - cut / np.maximum(np.linalg.norm(moved, axis=1), cut))[:, None]
        assert max(np.abs(shrunk.ravel() - c).max(), abs(level)) < 1e-9
    assert set(path.n_nonzero) == {0, 3, 6, 9}


@pytest.mark.slow
def test_lanes_of_a_vmap_that_end_at_different_times(x64):
    X, _ = problem((60, 8))
    y, lams = families.response("binomial", X), np.geomspace(0.3, 1e-3, 20)

    def path(lams):
        return jaxreg.path(X, y, Lasso(), lams, loss="binomial").coef

    grids = np.stack([lams, 1e4 * lams])  # the second has only null models
    close(jax.vmap(path)(grids), np.stack([path(x) for x in grids]), 1e-8)

"""Several targets are separate problems that share the work on X."""

import numpy as np
import pytest

import jaxreg
from jaxreg.selection import refits
from jaxreg.solvers import ridge
from tests.truth import PENALTIES, TALL, WIDE, close, problem, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")


@pytest.mark.parametrize("penalty", [*PENALTIES[:2], slow(jaxreg.ElasticNet(0.5, scale_y=True))])
@pytest.mark.parametrize(("shape", "folds"), [(TALL, 3), slow(WIDE, 3), (TALL, "loo")])
def test_cv(penalty, shape, folds):
    X, Y = problem(shape, targets=(3,))
    Y = Y * [1, 100, 0.01]
    cv = jaxreg.cv(X, Y, penalty, 15, folds=folds)
    kept = jaxreg.cv(X, Y, penalty, 15, folds=folds, keep_path=True)
    assert cv.path is None
    assert "3 targets" in cv.summary()
    for t in range(3):
        alone = jaxreg.cv(X, Y[:, t], penalty, 15, folds=folds)
        for name in ("lams", "error", "se", "fold_errors", "lam_min", "lam_1se", "at_edge"):
            close(1.0 * getattr(cv, name)[..., t], 1.0 * getattr(alone, name))
        close(cv.predict(X)[:, t], alone.predict(X))
        close(cv.select("1se").coef[:, t], alone.select("1se").coef)
        close(kept.path.predict(X)[..., t], alone.path.predict(X))
        close(kept.path.select("gcv").coef[:, t], alone.path.select("gcv").coef)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_lambda_offset_and_start_for_each(penalty):
    X, Y = problem(targets=(3,))
    lams, offset = np.array([[0.1, 1, 0.3], [0.5, 0.02, 0.2]]), Y[::-1] / 3
    path = jaxreg.path(X, Y, penalty, lams, offset=offset)
    fit = jaxreg.fit(X, Y, penalty, lams[1], offset=offset, init=path[0])
    np.testing.assert_array_equal(path.lams, lams)
    close(fit.coef, path.coef[1])
    assert "y2" in fit.summary()
    for t in range(3):
        alone = jaxreg.path(X, Y[:, t], penalty, lams[:, t], offset=offset[:, t])
        close(path.predict(X, offset=offset)[..., t], alone.predict(X, offset=offset[:, t]))
        close(path.cp[:, t], alone.cp)


def test_shared_lambdas_in_any_order():
    X, Y = problem(targets=(3,))
    lams = [0.1, 1, 0.01]
    cv = jaxreg.cv(X, Y, jaxreg.Ridge(), lams, folds=3, keep_path=True)
    alone = jaxreg.cv(X, Y[:, 1], jaxreg.Ridge(), lams, folds=3)
    close(cv.fold_errors[..., 1], alone.fold_errors)
    close(cv.path.shrinkage[..., 1], alone.path.shrinkage)


@pytest.mark.parametrize(
    ("shape", "lams", "options"),
    [
        ((41, 6), [1.0, 0.1, 1e-3], {"sample_weight": np.arange(41) % 4, "offset": np.ones(41)}),
        slow(
            (21, 300),
            [10.0, 1.0, 0.1],
            {"penalty_factor": np.geomspace(0.1, 10, 300), "metric": "mae"},
        ),
        ((41, 6), [1.0, 0.1, 0.0], {"fit_intercept": False}),
    ],
)
def test_ridge_on_many_targets_is_scored_without_their_coefficients(
    shape, lams, options, monkeypatch
):
    (X, Y), by_rotation, taken = problem(shape, targets=(24,)), refits._by_rotation, []

    def run(stand_in):
        monkeypatch.setattr(refits, "_by_rotation", stand_in)
        return jaxreg.cv(X, Y, jaxreg.Ridge(), lams, folds=4, keep_predictions=True, **options)

    def watched(*args):
        taken.append(found := by_rotation(*args))
        return found

    quick, plain = run(watched), run(lambda *_: None)
    assert [found is not None for found in taken] == [0 not in lams] * 4
    close(quick.fold_errors, plain.fold_errors)
    close(quick.predictions, plain.predictions)
    assert quick.converged.all()


def test_a_wrong_decomposition_shows_in_the_bound(monkeypatch):
    (X, Y), directions = problem((43, 6), targets=(24,)), ridge.directions
    monkeypatch.setattr(ridge, "directions", lambda *args: 1.001 * directions(*args))
    found = jaxreg.cv(X, Y, jaxreg.Ridge(), [1.0, 0.1], folds=4)
    close(found.error[:, 3], jaxreg.cv(X, Y[:, 3], jaxreg.Ridge(), [1.0, 0.1], folds=4).error)

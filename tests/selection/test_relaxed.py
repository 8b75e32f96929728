"""`blend`, against least squares on each support."""

import numpy as np
import pytest

import jaxreg
from jaxreg import Lasso
from tests.truth import TALL, WIDE, close, least_squares, problem

LAMS = np.array([0.05, 2, 0.3, 0.1])
pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_a_blend_of_the_lasso_and_its_refit(shape):
    X, y = problem(shape)
    lasso, relaxed = (jaxreg.path(X, y, Lasso(), LAMS, blend=blend) for blend in (None, 0.25))
    refits = np.array([least_squares(X, y, np.flatnonzero(b))[2] for b in lasso.coef])
    close(relaxed.coef, 0.25 * lasso.coef + 0.75 * refits)
    close(relaxed.deviance, ((relaxed.predict(X).T - y) ** 2).sum(1))
    close(relaxed.df, lasso.df)
    assert relaxed[0].blend == 0.25


def test_cv_chooses_a_blend_for_each_target():
    X, Y = problem(targets=(2,))
    both = jaxreg.cv(X, Y, Lasso(), LAMS, folds=4, blend=[0, 1, 0.5])
    for t, y in enumerate(Y.T):
        alone = [jaxreg.cv(X, y, Lasso(), LAMS, folds=4, blend=blend) for blend in both.blends]
        close(both.blend_error[..., t], [cv.error for cv in alone])
        best = min(alone, key=lambda cv: cv.error.min())
        assert both.fit_min.blend[t] == best.fit_min.blend
        close(both.fold_errors[..., t], best.fold_errors)
        close(both.path.coef[..., t], best.path.coef)
        close(both.predict(X)[:, t], best.predict(X))
    assert "1se" in both.summary()


@pytest.mark.parametrize(
    ("penalty", "options"),
    [
        (Lasso(), {"blend": 2}),
        (Lasso(), {"blend": True}),
        (Lasso(), {"blend": [0, 1]}),
        (Lasso(), {"blend": 0, "bounds": (0, None)}),
        (jaxreg.Ridge(), {"blend": 0}),
    ],
)
def test_bad_blends(penalty, options):
    with pytest.raises(ValueError, match="blend"):
        jaxreg.path(*problem(), penalty, **options)

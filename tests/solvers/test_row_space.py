"""Ridge with other losses on a large, wide X, which is solved in its principal directions."""

import numpy as np
import pytest

import jaxreg
from jaxreg import Ridge
from tests import families
from tests.truth import close, problem, slow

X, _ = problem((40, 1700))
LAMS = np.geomspace(100, 0.1, 10)


def test_logistic_answers_and_their_df():
    y, weight, factor = families.response("binomial", X), np.arange(40) % 3, 1 + np.arange(1700) % 4
    options = {"sample_weight": weight, "penalty_factor": factor, "standardize": False}
    for fit in jaxreg.path(X, y, Ridge(), LAMS, loss="binomial", **options):
        assert families.violation("binomial", X, y, fit, **options) < 1e-9
    w = weight / weight.sum() * fit.predict(X) * (1 - fit.predict(X))
    A = np.sqrt(w)[:, None] * (X - w @ X / w.sum()) / np.sqrt(factor)
    values = np.linalg.eigvalsh(A @ A.T)
    close(fit.df, 1 + np.sum(values / (values + fit.lam)), 1e-7)


@pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        slow("multinomial", {}),
        slow("efron", {}),
        slow("poisson", {"fit_intercept": False, "offset": np.linspace(0, 1, 40)}),
        slow("huber", {"penalty_factor": np.where(np.arange(1700) % 5, 1, np.inf)}),
    ],
)
def test_cv_matches_newton_steps_in_all_the_columns(name, options):
    y = families.response(name, X)
    y = np.column_stack([y, y[::-1]]) if name == "huber" else y
    options = options | {"loss": families.LOSSES[name], "folds": 3, "keep_path": True}
    found, exact = (jaxreg.cv(X, y, Ridge(), LAMS, solver=x, **options) for x in ("auto", "newton"))
    close(found.fold_errors, exact.fold_errors, 1e-4)
    close(found.path.coef, exact.path.coef, 1e-7)
    close(found.path.df, exact.path.df, 1e-6)

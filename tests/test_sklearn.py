import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, SkipTestWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import jaxreg
import jaxreg.sklearn as ours
from tests import real_data
from tests.truth import A, close, problem, slow

X, y = problem()
Y = problem(targets=(2,))[1]
WEIGHT = np.random.default_rng(0).integers(1, 4, 40).astype(float)
ALPHAS = [3.0, 0.1, 30.0, 1.0]


def agree(name, X, y, sample_weight=None, tol=1e-6, **params):
    """Fit ours with its defaults and scikit-learn's tightly, and compare all that they learn."""
    tight = {} if name == "RidgeCV" else {"tol": 1e-13, "max_iter": 10**6}
    mine = getattr(ours, name)(**params).fit(X, y, sample_weight=sample_weight)
    theirs = getattr(linear_model, name)(**params, **tight).fit(X, y, sample_weight=sample_weight)
    for field, value in vars(theirs).items():
        if field.endswith("_") and field not in ("n_iter_", "solver_"):
            assert np.shape(getattr(mine, field)) == np.shape(value), field
            if field != "dual_gap_":
                close(getattr(mine, field), value, tol)
    close(mine.predict(X), theirs.predict(X), tol)


@pytest.mark.parametrize("name", ours.__all__)
def test_parameters_have_scikit_learns_defaults(name):
    params = clone(getattr(ours, name)()).get_params()
    assert "penalty_factor" in params
    assert (
        name.startswith("Pen")
        or getattr(linear_model, name)().get_params().items() <= params.items()
    )


@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
def test_one_alpha(name):
    agree(name, X, y, alpha=0.05)
    agree(name, X, y[:, None], WEIGHT, alpha=0.05)
    agree(name, X, Y, WEIGHT, alpha=[1.0, 20.0] if name == "Ridge" else 0.05)
    agree(name, X, -y, alpha=0.05, positive=True, fit_intercept=False)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"eps": 0.05, "cv": ShuffleSplit(5, test_size=8, random_state=0)}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 1.0, 0.7]}),
        ("ElasticNetCV", {"alphas": np.geomspace(0.001, 1, 100)}),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True, "scoring": "r2"}),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3}),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3, "scoring": "neg_root_mean_squared_error"}),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3, "scoring": "neg_mean_absolute_error"}),
    ],
)
def test_cross_validated(name, params):
    for weight in None, WEIGHT:
        agree(name, X, y, weight, **params)
    if name == "RidgeCV":
        agree(name, X, Y, WEIGHT, **params, alpha_per_target="cv" not in params)


@pytest.mark.slow
@pytest.mark.parametrize("file", ["prostate.tsv", "diabetes.csv", "hitters.csv", "riboflavin.npz"])
def test_real_data(test_data, file):
    X, y = real_data.load(test_data, file)
    X, y = StandardScaler().fit_transform(X), y / y.std()
    for name in "Ridge", "Lasso", "ElasticNet":
        agree(name, X, y, alpha=0.05)
    agree("RidgeCV", X, y, alphas=ALPHAS)
    for name in "LassoCV", "ElasticNetCV":
        agree(name, X, y, alphas=8, eps=0.05)


def test_one_row_folds_choose_as_leave_one_out_does():
    assert ours.RidgeCV([1e4, 1, 0.01], cv=6).fit(*A).alpha_ == 0.01


def test_what_scikit_learn_lacks():
    frame = pd.DataFrame(X, columns=list("abcdef"))
    extras = {"penalty_factor": {"f": 0}, "standardize": True}
    model = ours.LassoCV(rule="1se", **extras).fit(frame, y)
    cv = jaxreg.cv(frame, y, jaxreg.Lasso(), model.alphas_, folds=KFold(5), **extras)
    assert model.alpha_ == cv.lam_1se > cv.lam_min
    close(model.coef_, cv.select("1se").coef)
    ridge = ours.RidgeCV(np.geomspace(0.1, 100, 20), cv=3)
    assert ridge.fit(X, y).alpha_ < ridge.set_params(rule="1se").fit(X, y).alpha_
    with pytest.raises(ValueError, match="'g' holds labels"):
        model.fit(frame.assign(g="a"), y)
    with pytest.raises(ValueError, match="rule must be"):
        ours.LassoCV(rule="best").fit(X, y)


def test_in_a_search_over_a_pipeline():
    def search(model):
        pipeline = make_pipeline(StandardScaler(), model)
        return GridSearchCV(pipeline, {"lasso__alpha": [0.01, 0.1, 1]}, cv=2).fit(X, y)

    mine = pickle.loads(pickle.dumps(search(ours.Lasso(warm_start=True))))
    theirs = search(linear_model.Lasso(tol=1e-12))
    close(mine.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    close(mine.predict(X), theirs.predict(X))


def test_groups_are_routed_to_the_splitter():
    groups, model = np.arange(40) % 5, ours.LassoCV(cv=GroupKFold(5))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, groups=groups)
    plain = ours.LassoCV(cv=list(GroupKFold(5).split(X, y, groups))).fit(X, y)
    close(model.mse_path_, plain.mse_path_)


def test_a_missed_tol_gives_scikit_learns_warning(monkeypatch):
    assert 0 <= ours.Lasso(1e-5, tol=0).fit(X, y).dual_gap_ < 1e-10
    monkeypatch.setattr(ours.task, "_LEAST_TOL", 1e-300)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        ours.Lasso(1e-5, max_iter=1, tol=0).fit(X, y)


def test_the_general_estimators_are_the_verbs():
    frame = pd.DataFrame(X[:, :5]).rename(columns=str).assign(g=["a", "b"] * 20)
    model = clone(ours.PenalizedRegressor(jaxreg.ElasticNet(0.5), rule="1se")).fit(frame, y)
    fit = jaxreg.cv(frame, y, jaxreg.ElasticNet(0.5), folds=5).select("1se")
    close(pickle.loads(pickle.dumps(model)).predict(frame), fit.predict(frame))
    for labels in np.where(y > 2, "high", "low"), np.digitize(y, np.quantile(y, [0.3, 0.6])):
        mine = ours.PenalizedClassifier(jaxreg.Ridge(), 0.1, standardize=False).fit(X, labels)
        theirs = linear_model.LogisticRegression(alpha=0.1 * 40, tol=1e-10).fit(X, labels)
        close(mine.coef_, theirs.coef_, 1e-5)
        close(mine.predict_proba(X), theirs.predict_proba(X), 1e-5)
        assert mine.predict(X).tolist() == theirs.predict(X).tolist()


@pytest.mark.parametrize(
    "estimator",
    [
        *(ours.Lasso(), slow(ours.Ridge())),
        *map(slow, [ours.LassoCV(), ours.RidgeCV(), ours.ElasticNet(), ours.ElasticNetCV()]),
        *map(slow, [ours.PenalizedRegressor(), ours.PenalizedClassifier()]),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", (SkipTestWarning, jaxreg.GridEdgeWarning))
        results = check_estimator(estimator, on_fail=None)
    assert not [(x["check_name"], x["exception"]) for x in results if x["status"] == "failed"]

"""R's answers and NIST's certified values, on real data."""

import json

import numpy as np
import pytest

import jaxreg
from tests.real_data import cases, coefficients, load
from tests.truth import close, slow, violation

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")


def options_of(inputs):
    factor = np.array(inputs.get("penalty.factor", [1.0]))
    return {
        "standardize": inputs["standardize"],
        "fit_intercept": inputs["intercept"],
        "sample_weight": inputs.get("weights"),
        "offset": inputs.get("offset"),
        "penalty_factor": np.squeeze(factor / factor.mean()),
        "bounds": (inputs.get("lower.limits"), inputs.get("upper.limits")),
    }


@pytest.mark.parametrize("file", ["prostate", slow("diabetes"), "options", slow("hard")])
def test_glmnet_paths(test_data, file, subtests):
    for name, case in cases(test_data, f"glmnet_gaussian_{file}").items():
        with subtests.test(name):
            X, y = load(test_data, case["data"]["file"])
            target, outputs = case["target"], case["outputs"]
            penalty = jaxreg.ElasticNet(target["l1_ratio"])
            path = jaxreg.path(X, y, penalty, target["lam"], **options_of(case["inputs"]))
            expected = coefficients(outputs, path.coef.shape)
            close(path.coef * X.std(0), expected * X.std(0), 1e-6)
            close(path.intercept, outputs["intercept"], 1e-5)
            weights = np.array(case["inputs"].get("weights", [1]))
            weight = weights[weights > 0].mean()  # R does not rescale them
            close(1 - weight * path.deviance / outputs["null_deviance"], outputs["dev_ratio"], 1e-6)
            np.testing.assert_array_equal(path.n_nonzero, outputs["df"])


@pytest.mark.parametrize("third", [0, slow(1), slow(2)])
def test_glmnet_cv(test_data, third, subtests):
    for name, case in list(cases(test_data, "cv_glmnet_gaussian").items())[third::3]:
        with subtests.test(name):
            inputs, outputs = case["inputs"], case["outputs"]
            cv = jaxreg.cv(
                *load(test_data, case["data"]["file"]),
                jaxreg.ElasticNet(inputs["alpha"], scale_y=True),
                inputs["lambda"],
                folds="loo" if name.endswith("loo") else inputs["foldid"],
                metric=inputs.get("type.measure"),
                **options_of(inputs),
            )
            np.testing.assert_allclose(cv.error, outputs["cvm"], rtol=1e-7)
            np.testing.assert_allclose(cv.se, outputs["cvsd"], rtol=1e-6)
            assert cv.lam_min == pytest.approx(outputs["lambda.min"])
            assert cv.lam_1se == pytest.approx(outputs["lambda.1se"])


def test_worked_ridge_example(test_data):
    X, y = load(test_data, "prostate.tsv")
    case, n = cases(test_data, "ridge_prostate")["seed"], len(y)
    alphas, outputs = np.array(case["inputs"]["lambda"]), case["outputs"]
    raw = {"standardize": False, "fit_intercept": False}
    path = jaxreg.path(X, y, jaxreg.Ridge(), alphas / n, **raw)
    for name in ("coef", "df", "aic", "bic", "gcv"):
        close(getattr(path, name), outputs[name])
    close(path.deviance, outputs["rss"])
    assert [n * path.select(c).lam for c in ("aic", "bic", "gcv")] == pytest.approx([1.7, 4.6, 1.9])
    loo = jaxreg.cv(X, y, jaxreg.Ridge(), alphas / (n - 1), folds="loo", **raw)
    close(loo.error, outputs["loo_mse"])


def test_lm_ridge(test_data):
    X, y = load(test_data, "prostate.tsv")
    case = cases(test_data, "ridge_prostate")["lm_ridge"]
    path = jaxreg.path(X, y, jaxreg.Ridge(), np.array(case["inputs"]["lambda"]) / len(y))
    close(path.coef, case["outputs"]["coef"])
    close(path.intercept, case["outputs"]["intercept"])


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("name", "tol"),
    [("Longley", 1e-10), ("Filip", 1e-6), ("Pontius", 1e-9), ("NoInt1", 1e-13), ("Wampler1", 1e-8)],
)
def test_nist(test_data, name, tol, standardize):
    certified = json.loads((test_data / "data/nist/certified.json").read_text())[name]
    table = np.loadtxt(test_data / "data/nist" / certified["file"], skiprows=60)
    X, y, intercept = table[:, 1:], table[:, 0], certified["intercept"]
    X = X ** np.arange(1, certified["degree"] + 1) if certified.get("degree") else X
    fit = jaxreg.fit(X, y, jaxreg.Ridge(), 0, fit_intercept=intercept, standardize=standardize)
    found = np.append(fit.intercept, fit.coef)[not intercept :]
    np.testing.assert_allclose(found, certified["coef"], rtol=tol)
    sd = np.sqrt(fit.deviance / (len(y) - fit.df))
    assert sd == pytest.approx(certified["residual_sd"], rel=1e-6, abs=1e-12 * y.std())


@pytest.mark.parametrize("file", ["tecator.csv", "gasoline.npz", "riboflavin.npz", "hitters.csv"])
@pytest.mark.parametrize("l1_ratio", [slow(0), slow(0.05), 0.99, 1])
def test_default_grids_are_solved_exactly(test_data, file, l1_ratio):
    X, y = load(test_data, file)
    cv = jaxreg.cv(X, y, jaxreg.ElasticNet(l1_ratio), folds=3)
    assert cv.converged.all()
    assert max(violation(X, y, fit) for fit in cv.path) < 1e-9


def test_elastic_net_grid_does_not_end_early_when_y_is_in_dollars(test_data):
    X, y = load(test_data, "hitters.csv")
    thousands, dollars = (jaxreg.cv(X, y * k, jaxreg.ElasticNet(0.5)) for k in (1, 1000))
    assert dollars.error.min() / 1e6 < 1.01 * thousands.error.min()

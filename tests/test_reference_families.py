"""glmnet's and coxph's answers for the other families."""

import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.real_data import cases, coefficients, load
from tests.truth import close, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
MAIN_CASES = {
    "binomial": ["lasso", "cv_deviance", "cv_class", "cv_auc"],
    "poisson": ["lasso"],
    "multinomial": ["lasso"],
    "cox": ["efron_enet"],
    "mgaussian": ["lasso"],
}
RESPONSES = {
    "saheart.csv": "chd",
    "biochemists.csv": "art",
    "insurance.csv": "Claims",
    "glass.csv": "type",
    "veteran.csv": ["time", "status"],
    "hitters.csv": ["Hits", "HmRun", "Walks"],
    "tecator.csv": ["water", "fat", "protein"],
}
METRICS = {"class": "misclassification", "auc": "auc", "C": "concordance"}


def data(folder, case):
    file, columns = case["data"]["file"], case["data"].get("columns")
    if columns is None:
        return load(folder, file)
    frame = pd.read_csv(folder / "data" / file, dtype={"District": str})
    y = frame[RESPONSES[file]]
    return pd.get_dummies(frame, prefix_sep="")[columns].astype(float), y


def arguments(family, name, inputs, p):
    factor = np.array(inputs.get("penalty.factor", np.ones(p)), float)
    loss = {"cox": jaxreg.Cox("efron" if "efron" in name else "breslow"), "mgaussian": "gaussian"}
    return {
        "penalty": jaxreg.ElasticNet(inputs.get("alpha", 1), scale_y=True),
        "lams": inputs.get("lambda", [0.0]),
        "loss": loss.get(family, family),
        "shared_support": family == "mgaussian" or inputs.get("type.multinomial") == "grouped",
        "sample_weight": inputs.get("weights"),
        "offset": inputs.get("offset"),
        "penalty_factor": factor / factor.mean(),
        "standardize": inputs.get("standardize", True),
        "fit_intercept": inputs.get("intercept", True),
    }


@pytest.mark.parametrize("main", [True, slow(False)])
@pytest.mark.parametrize("family", MAIN_CASES)
def test_glmnet(test_data, family, main, subtests):
    for name, case in cases(test_data, f"glmnet_{family}").items():
        if (name in MAIN_CASES[family]) != main:
            continue
        with subtests.test(name):
            (X, y), inputs = data(test_data, case), case.get("inputs", {})
            options = arguments(family, name, inputs, X.shape[1])
            if "foldid" in inputs:
                metric = METRICS.get(inputs.get("type.measure"))
                check_cv(jaxreg.cv(X, y, folds=inputs["foldid"], metric=metric, **options), case)
            else:
                check_path(jaxreg.path(X, y, **options), case, X, options)


def check_cv(cv, case):
    expected = case["outputs"]
    np.testing.assert_allclose(cv.error, expected["cvm"], 1e-5)
    np.testing.assert_allclose(cv.se, expected["cvsd"], 1e-5)
    assert (cv.lam_min, cv.lam_1se) == (expected["lambda.min"], expected["lambda.1se"])


def check_path(path, case, X, options):
    expected, X = case["outputs"], np.asarray(X)
    coef = coefficients(expected, path.coef.shape).reshape(path.coef.shape)
    scale = X.std(0).reshape(-1, *[1] * (coef.ndim - 2))
    if path.loss == "multinomial":  # with an even number of classes, only differences are unique
        assert path.classes == tuple(expected["responses"])
        close(*((b - b.mean(-1, keepdims=True)) * scale for b in (path.coef, coef)), 1e-5)
    else:
        close(path.coef * scale, coef * scale, 1e-5)
        close(path.intercept, expected.get("intercept", 0), 1e-5)
    if "dev_ratio" in expected:
        weight = options["sample_weight"]
        total = path.deviance * (1 if weight is None else np.sum(weight) / path.n_rows)
        close(total, expected["null_deviance"] * (1 - np.array(expected["dev_ratio"])), 1e-5)

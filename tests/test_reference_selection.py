"""R's lars, step, leaps, ncvreg and relaxed glmnet, on real data."""

import numpy as np
import pandas as pd
import pytest

import jaxreg
from tests.real_data import cases, coefficients, load
from tests.truth import close


@pytest.mark.parametrize("file", ["prostate", "diabetes", "diabetes_quadratic", "hard"])
def test_lars(test_data, file, subtests):
    for name, case in cases(test_data, f"lars_{file}").items():
        if name == "forward_stagewise":
            continue
        with subtests.test(name):
            (X, y), call, outputs = (
                load(test_data, case["data"]["file"]),
                case["call"],
                case["outputs"],
            )
            knots = jaxreg.lars(
                X,
                y,
                "lar" if "'lar'" in call else "lasso",
                max_steps=None if outputs["complete"] else 79,
                fit_intercept="intercept = FALSE" not in call,
                standardize=False,
                penalty_factor=outputs.get("normx", np.sqrt(len(y)) * X.std(0)),
            )
            actions = [(tuple(x["add"]), tuple(x["drop"])) for x in outputs["actions"]]
            assert list(knots.actions) == actions[: len(knots) - 1]
            np.testing.assert_allclose(len(y) * knots.lams, outputs["lambda"], 1e-5)
            close(knots.coef * X.std(0), coefficients(outputs, knots.coef.shape) * X.std(0), 1e-6)
            close(knots.deviance, outputs["rss"], 1e-8)
            np.testing.assert_array_equal(knots.df, outputs["df"])
            assert knots.converged.all()
            if outputs["complete"]:
                close(knots.cp, outputs["Cp"], 1e-8)


def terms_of(folder, data):
    """X, y and each column's term."""
    if data["file"] != "veteran.csv":
        factors = {"LeagueN": "League", "DivisionW": "Division", "NewLeagueN": "NewLeague"}
        return *load(folder, data["file"]), [factors.get(name, name) for name in data["columns"]]
    frame = pd.read_csv(folder / "data" / data["file"])
    X = pd.get_dummies(frame.drop(columns=["time", "status"]))  # all levels: one is aliased
    return X, np.log(frame.time), [name.split("_")[0] for name in X]


@pytest.mark.parametrize("file", ["prostate", "hitters", "multilevel"])
def test_step(test_data, file, subtests):
    for name, case in cases(test_data, f"step_{file}").items():
        with subtests.test(name):
            (X, y, groups), inputs, outputs = (
                terms_of(test_data, case["data"]),
                case["inputs"],
                case["outputs"],
            )
            found = jaxreg.stepwise(
                X, y, inputs["direction"], inputs["start"], name[-3:], groups=groups
            )
            assert set(found.terms) == set(outputs["final_terms"])
            close(found.criterion, outputs["criterion"])
            close(found.fit.deviance, outputs["rss"])
            for step, expected in zip(found.steps, outputs["steps"], strict=True):
                table = expected["table"]
                assert step.moves == table["move"]
                close(step.df, [x or 0 for x in table["df"]])
                close(step.sum_of_squares, [x or 0 for x in table["sum_of_sq"]])
                close(step.rss, table["rss"])
                close(step.criterion, table["criterion"])


def test_leaps(test_data):
    for case in cases(test_data, "best_subset").values():
        found, outputs = jaxreg.best_subset(*load(test_data, case["data"]["file"])), case["outputs"]
        assert list(map(list, found.subsets)) == outputs["support"]
        assert found.proven.all()
        close(found.rss, outputs["rss"])
        close(found.path.coef, outputs["coef"])
        close(found.path.intercept, outputs["intercept"])
        close(found.path.cp, outputs["cp"])
        for criterion in "bic", "cp":
            assert found.select(criterion).n_nonzero == outputs["best_size"][criterion]


def test_ncvreg(test_data):
    convex = [
        x for x in cases(test_data, "ncvreg_gaussian").values() if x["outputs"]["globally_convex"]
    ]
    assert convex
    for case in convex:
        inputs, outputs = case["inputs"], case["outputs"]
        penalty = getattr(jaxreg, inputs["penalty"])(inputs["gamma"])
        path = jaxreg.path(*load(test_data, case["data"]["file"]), penalty, inputs["lambda"])
        close(path.coef, outputs["coef"])
        close(path.intercept, outputs["intercept"])


def test_relaxed_glmnet(test_data, subtests):
    for name, case in cases(test_data, "glmnet_relaxed").items():
        with subtests.test(name):
            inputs, outputs = case["inputs"], case["outputs"]["relaxed"]
            args = *load(test_data, case["data"]["file"]), jaxreg.Lasso(), inputs["lambda"]
            if "foldid" not in inputs:
                close(jaxreg.path(*args, blend=0).coef, outputs["coef"], 1e-8)
                continue
            blends = np.maximum(outputs["gamma"], 1e-5)  # as glmnet does
            cv = jaxreg.cv(*args, folds=inputs["foldid"], blend=blends)
            close(cv.blend_error[::-1], outputs["cvm"], 1e-7)
            close(cv.blend_se[::-1], outputs["cvsd"], 1e-7)
            for rule in "min", "1se":
                assert cv.select(rule).lam == outputs[f"lambda.{rule}"]
                assert cv.select(rule).blend == max(outputs[f"gamma.{rule}"], 1e-5)

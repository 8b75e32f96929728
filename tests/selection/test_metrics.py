"""Metrics, stratified folds, out-of-fold predictions, and approximate leave-one-out."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge
from jaxreg.selection.folds import shuffled
from tests.families import response
from tests.truth import close, problem, slow

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
X, Y = problem((43, 4))
IDS, WEIGHT, LAMS = np.arange(43) % 3, 1.0 + np.arange(43) % 4, np.array([0.02, 0.1, 3])


def concordance(y, risk, w):
    (time, event), pairs = y.T, np.outer(w * y[:, 1], w)
    pairs *= (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    return np.sum(pairs * (1 + np.sign(risk[:, None] - risk))) / (2 * pairs.sum())


def correlation(y, prediction, w):
    c = np.cov(y, prediction, aweights=w)
    return c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]) if np.ptp(prediction) else 0


def weighted(metric):
    return lambda y, prediction, w: metric(y, prediction, sample_weight=w)


@pytest.mark.parametrize(
    ("loss", "metric", "truth"),
    [
        ("binomial", "auc", weighted(metrics.roc_auc_score)),
        ("binomial", "mse", weighted(metrics.brier_score_loss)),
        ("binomial", "misclassification", lambda y, p, w: w @ (y != (p > 0.5)) / w.sum()),
        ("binomial", "deviance", lambda *args: 2 * weighted(metrics.log_loss)(*args)),
        slow("multinomial", "misclassification", lambda y, p, w: w @ (y != p.argmax(1)) / w.sum()),
        slow("multinomial", metrics.log_loss, weighted(metrics.log_loss)),
        ("cox", "concordance", concordance),
        ("gaussian", "correlation", correlation),
        ("gaussian", lambda y, p: abs(1 - p / y), weighted(metrics.mean_absolute_percentage_error)),
        ("gaussian", jaxreg.Metric(metrics.r2_score, True), weighted(metrics.r2_score)),
    ],
)
def test_metrics_and_predictions_against_refits(loss, metric, truth):
    y = Y + 9 if loss == "gaussian" else response(loss.replace("cox", "efron"), X)
    offset = X[:, 3] * (loss == "gaussian")
    options = {"loss": loss} | ({"offset": offset} if loss == "gaussian" else {})
    args = X, y, Lasso(), LAMS
    cv = jaxreg.cv(
        *args, folds=IDS, metric=metric, sample_weight=WEIGHT, keep_predictions=True, **options
    )
    for k in range(3):
        test, path = k == IDS, jaxreg.path(*args, sample_weight=WEIGHT * (k != IDS), **options)
        predictions = path.predict(X[test], offset=offset[test])
        close(cv.predictions[test], predictions, 1e-6)
        close(
            cv.fold_errors[k],
            [truth(y[test], x, WEIGHT[test]) for x in predictions.swapaxes(0, 1)],
            1e-6,
        )
    best = (
        np.max
        if metric in ("auc", "concordance", "correlation") or isinstance(metric, tuple)
        else np.min
    )
    assert cv.error[cv.lam_min == LAMS] == best(cv.error)
    assert cv.lam_1se >= cv.lam_min


@pytest.mark.slow
def test_own_metric_traced_and_by_leverage():
    def worst(y, prediction):
        return jnp.abs(y - prediction).max()

    def run(X, **options):
        return jaxreg.cv(X, Y, Ridge(), LAMS, **{"folds": 3, "metric": worst} | options)

    close(jax.jit(run)(X).error, run(X).error, 1e-5)
    loo = run(X, folds="loo", keep_predictions=True)
    close(loo.fold_errors, run(X, folds="loo", metric="mae").fold_errors)
    close(loo.fold_errors, np.abs(Y[:, None] - loo.predictions))
    for message, options in {
        "give it a parameter sample_weight": {"sample_weight": WEIGHT},
        "for a gaussian loss": {"metric": "auc"},
        "each fold has one": {"metric": "correlation", "folds": "loo"},
    }.items():
        with pytest.raises(ValueError, match=message):
            run(X, **options)


def test_predictions_for_several_targets_and_overlapping_splits():
    splits = [(np.arange(20), np.arange(20, 30)), (np.arange(5, 25), np.arange(25, 40))]
    targets = np.column_stack([Y, X[:, 0] ** 2])
    cv = jaxreg.cv(X, targets, Ridge(), LAMS, folds=splits, keep_predictions=True)
    first, second = (jaxreg.path(X[a], targets[a], Ridge(), LAMS).predict(X) for a, _ in splits)
    close(
        cv.predictions[20:40],
        np.concatenate([first[20:25], (first + second)[25:30] / 2, second[30:40]]),
    )
    assert np.isnan(cv.predictions[:20]).all()


@given(st.lists(st.integers(0, 3), min_size=10, max_size=60), st.integers(2, 10))
def test_stratified_folds_are_balanced(labels, count):
    n, test = len(labels), shuffled(len(labels), count, 0, np.array(labels)).test
    assert sorted(test[test < n]) == list(range(n))
    counts = np.array([np.bincount(np.array(labels)[rows[rows < n]], minlength=4) for rows in test])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(1)) <= 1


def test_a_class_with_fewer_rows_than_folds():
    cv = jaxreg.cv(X, np.sort(Y)[-3] < Y, Lasso(), LAMS, folds=3, loss="binomial", metric="auc")
    assert np.isnan(cv.fold_errors).all(1).sum() == 1
    assert np.isfinite(cv.error).all()
    assert cv.converged.all()


def test_approximate_leave_one_out_is_exact_for_a_lasso_that_keeps_its_signs():
    args, options = (X, Y, Lasso(), [0.05]), {"standardize": False, "sample_weight": WEIGHT}
    quick, exact = (jaxreg.cv(*args, folds=folds, **options) for folds in ("alo", "loo"))
    signs = np.sign(exact.path.coef)
    refits = (
        jaxreg.path(*args, standardize=False, sample_weight=WEIGHT * w) for w in 1 - np.eye(43)
    )
    same = np.array([(np.sign(path.coef) == signs).all() for path in refits])
    assert same.sum() > 20
    close(quick.fold_errors[same], exact.fold_errors[same])
    assert quick.approximate
    assert not exact.approximate
    assert "approximate" in repr(quick)


@pytest.mark.parametrize("loss", ["poisson", slow("multinomial")])
def test_approximate_leave_one_out_is_near_the_refits(loss):
    args = X, response(loss, X), ElasticNet(0.2), [0.2, 0.05, 0.02]
    quick, exact = (jaxreg.cv(*args, folds=folds, loss=loss) for folds in ("alo", "loo"))
    optimism = exact.error - exact.path.deviance / 43
    assert (np.abs(quick.error - exact.error) < 0.15 * optimism).all()


def test_what_cannot_be_approximated():
    with pytest.raises(ValueError, match="risk sets"):
        jaxreg.cv(X, response("efron", X), Lasso(), folds="alo", loss="cox")
    with pytest.raises(ValueError, match="convex penalty"):
        jaxreg.cv(X, Y, jaxreg.MCP(), folds="alo")


@pytest.mark.parametrize("targets", [(), slow((2,))])
@pytest.mark.parametrize("folds", [4, "loo"])
def test_a_numpy_metric_works_where_fits_are_batched(targets, folds):
    X, y = problem(targets=targets)

    def error(metric):
        return jaxreg.cv(X, y, jaxreg.Ridge(), [9, 0.1, 1e-9], folds=folds, metric=metric).error

    close(error(lambda y, prediction: np.abs(np.asarray(y - prediction))), error("mae"))

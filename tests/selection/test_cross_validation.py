import numpy as np
import pytest
from sklearn import linear_model, model_selection

import jaxreg
from tests.truth import PENALTIES, TALL, WIDE, close, problem

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.GridEdgeWarning")
LAMS = np.array([0.03, 1, 0.2, 0.005])


def by_hand(X, y, penalty, splits, w, offset=0):
    errors, weights, tested, y = [], [], [], y - offset
    for train, test in splits:
        counts = np.bincount(train, minlength=len(y))
        path = jaxreg.path(X, y, penalty, LAMS, sample_weight=w * counts)
        errors.append(w[test] @ (y[test, None] - path.predict(X[test])) ** 2 / w[test].sum())
        weights.append(w[test].sum())
        tested.extend(test)
    error = np.average(errors, 0, weights)
    folds = len(errors) * len(set(tested)) / len(tested)  # a row that is tested again adds nothing
    return errors, error, np.sqrt(np.average((errors - error) ** 2, 0, weights) / max(folds - 1, 1))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(3, shuffle=True, random_state=0),
        model_selection.TimeSeriesSplit(3, gap=1),
        model_selection.ShuffleSplit(3, test_size=5, train_size=12, random_state=0),
    ],
)
def test_against_a_loop(penalty, shape, splitter):
    X, y = problem(shape)
    w, offset = np.random.default_rng(0).exponential(size=(2, len(y)))
    cv = jaxreg.cv(X, y, penalty, LAMS, folds=splitter, sample_weight=w, offset=offset)
    expected = by_hand(X, y, penalty, splitter.split(X), w, offset)
    for found, truth in zip((cv.fold_errors, cv.error, cv.se), expected, strict=True):
        close(found, truth)
    np.testing.assert_array_equal(cv.lams, LAMS)
    assert cv.lam_min == LAMS[np.argmin(expected[1])]
    close(cv.select("1se").coef, cv.path.coef[list(LAMS).index(cv.lam_1se)])


@pytest.mark.parametrize("penalty", PENALTIES[1:])
def test_leave_one_out_refits(penalty):
    X, y = problem()
    expected = by_hand(X, y, penalty, model_selection.LeaveOneOut().split(X), np.ones(40))
    close(jaxreg.cv(X, y, penalty, LAMS, folds="loo").fold_errors, expected[0])


@pytest.mark.slow
def test_against_scikit_learn():
    X, y = problem((20_000, 60))
    folds = model_selection.KFold(4)
    peer = linear_model.LassoCV(cv=folds, tol=1e-13, max_iter=100_000).fit(X, y)
    cv = jaxreg.cv(X, y, jaxreg.Lasso(), peer.alphas_, folds=folds, standardize=False)
    close(cv.fold_errors, peer.mse_path_.T, 1e-8)
    close(cv.predict(X), peer.predict(X), 1e-8)
    close(jaxreg.fit(X, y, jaxreg.Lasso(), peer.alpha_, standardize=False).coef, peer.coef_, 1e-8)


def test_ways_to_give_folds():
    X, y = problem()
    ids = np.arange(40) % 3
    pairs = [(np.flatnonzero(ids != k), np.flatnonzero(ids == k)) for k in range(3)]
    expected = by_hand(X, y, jaxreg.Lasso(), pairs, np.ones(40))[0]
    masks = ((ids != k, ids == k) for k in range(3))
    for folds in (ids, list(ids + 1), np.array(list("abc"))[ids], ids[:, None] * 0.5, pairs, masks):
        close(jaxreg.cv(X, y, jaxreg.Lasso(), LAMS, folds=folds).fold_errors, expected)


def test_seed():
    X, y = problem()
    a, b, c = (jaxreg.cv(X, y, jaxreg.Lasso(), LAMS, folds=3, seed=s).error for s in (0, 0, 1))
    assert (a == b).all()
    assert (a != c).all()


def test_a_fold_of_weight_zero_does_not_count():
    X, y = problem()
    ids = np.arange(40) % 4
    weighted = jaxreg.cv(X, y, jaxreg.Lasso(), LAMS, folds=ids, sample_weight=ids < 3)
    deleted = jaxreg.cv(X[ids < 3], y[ids < 3], jaxreg.Lasso(), LAMS, folds=ids[ids < 3])
    close([weighted.error, weighted.se], [deleted.error, deleted.se])
    close(weighted.path.bic, deleted.path.bic)


def test_one_split():
    X, y = problem()
    cv = jaxreg.cv(X, y, jaxreg.Lasso(), LAMS, folds=[(range(30), range(30, 40))])
    assert np.isnan(cv.se).all()
    assert cv.lam_1se == cv.lam_min


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_an_outlier_in_the_test_fold_leaves_training_alone(shape):
    X, y = problem(shape)
    split = [(np.arange(4, len(y)), np.arange(1, 4))]
    expected = jaxreg.cv(X, y, jaxreg.Lasso(), LAMS, folds=split).error
    X[0], y[0] = 1e14, 1e14
    close(jaxreg.cv(X, y, jaxreg.Lasso(), LAMS, folds=split).error, expected)


@pytest.mark.filterwarnings("error")
def test_the_edge_warns_only_where_there_is_more_to_gain():
    X, y = problem()
    with pytest.warns(jaxreg.GridEdgeWarning, match="smaller"):
        assert jaxreg.cv(X, y, jaxreg.Ridge(), [8, 4, 2, 1], folds=3).at_edge
    noise = np.random.default_rng(3).normal(size=40)
    with pytest.warns(jaxreg.GridEdgeWarning, match="larger"):
        assert jaxreg.cv(X, noise, jaxreg.Ridge(), [0.1, 0.05, 0.02, 0.01], folds=3).at_edge
    assert jaxreg.cv(X, X.sum(1), jaxreg.Ridge(), folds=3).at_edge
    assert not jaxreg.cv(X, y, jaxreg.Ridge(), folds=3).at_edge

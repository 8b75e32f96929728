"""Lasso cross-validation for the other families: their data, contestants and a judge."""

import os

import numpy as np
from scipy.special import expit, softmax

NAMES = ("binomial", "poisson", "multinomial", "cox")
CLASSES = 4


def response(work, family):
    """A y of this family, with as many true coefficients as the Gaussian one has."""
    rng, (n, p) = np.random.default_rng(len(work.y)), work.X.shape
    count = min(p, int(np.clip(min(n, p) // 10, 10, 50)))
    eta = work.X[:, rng.choice(p, count, replace=False)] @ rng.standard_normal((count, CLASSES))
    eta /= eta.std(0)
    if family == "binomial":
        return 1.0 * (rng.random(n) < expit(2 * eta[:, 0]))
    if family == "poisson":
        return 1.0 * rng.poisson(np.exp(0.5 + 0.7 * eta[:, 0]))
    if family == "multinomial":
        return 1.0 * np.argmax(1.5 * eta + rng.gumbel(size=eta.shape), 1)
    death, censoring = rng.exponential(np.exp(-eta[:, 0])), rng.exponential(3, n)
    return np.column_stack([np.minimum(death, censoring), death < censoring])


def residual(family, y, eta):
    """Minus the slope of the summed loss, for eta (n, K). The times have no ties."""
    if family == "multinomial":
        return np.eye(CLASSES)[y.astype(int)] - softmax(eta, 1)
    if family != "cox":
        return y[:, None] - (expit if family == "binomial" else np.exp)(eta)
    order, risk = np.argsort(y[:, 0]), np.exp(eta[:, 0] - eta.max())
    hazard = np.cumsum(y[order, 1] / np.cumsum(risk[order][::-1])[::-1])[np.argsort(order)]
    return (y[:, 1] - risk * hazard)[:, None]


def lams(work, family):
    y = response(work, family)
    null = residual(family, y, np.zeros((len(y), CLASSES if family == "multinomial" else 1)))
    return np.abs(work.X.T @ null).max() / len(y) * np.geomspace(1, work.depth, 100)


def judge(work, family, path):
    """The worst breach of the optimality conditions over lambda, for a path (L, 1 + p, K)."""
    y, worst = response(work, family), 0.0
    for lam, x in zip(lams(work, family), path, strict=False):
        pull = work.X.T @ residual(family, y, x[0] + work.X @ x[1:]) / len(y) / lam
        worst = max(worst, (np.abs(pull - np.sign(x[1:])) - (x[1:] == 0)).max())
    return worst


def _stacked(intercept, coef):
    coef = coef.reshape(*coef.shape[:2], -1)
    return np.concatenate([np.reshape(intercept, (len(coef), 1, -1)), coef], 1)


def jaxreg(work, family, splits):
    import jaxreg

    args = work.X, response(work, family), jaxreg.Lasso(), lams(work, family)

    def cv():
        path = jaxreg.cv(*args, loss=family, folds=work.folds).path
        return lambda: _stacked(path.intercept, path.coef)

    return cv


def sklearn(work, family, splits):
    from sklearn.linear_model import LogisticRegressionCV

    y, alphas = response(work, family), len(work.y) * lams(work, family)
    options = {"l1_ratios": [1.0], "solver": "liblinear", "scoring": "neg_log_loss", "n_jobs": -1}
    return lambda: LogisticRegressionCV(alphas=alphas, cv=splits, **options).fit(work.X, y) and None


def adelie(work, family, splits):
    import adelie

    X, glm = np.asfortranarray(work.X), getattr(adelie.glm, family)(response(work, family))
    options = {"early_exit": False, "progress_bar": False, "n_threads": os.cpu_count()}

    def path():
        state = adelie.grpnet(X, glm, lmda_path=lams(work, family), **options)
        return _stacked(state.intercepts, state.betas.toarray())

    return lambda: (
        adelie.cv_grpnet(X, glm, n_folds=10, seed=0, min_ratio=work.depth, **options) and path
    )

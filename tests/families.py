"""Responses for each family, and its loss in plain NumPy from the textbook forms."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

import jaxreg

LOSSES = {
    "binomial": "binomial",
    "poisson": "poisson",
    "multinomial": "multinomial",
    "huber": jaxreg.Huber(0.7),
    "breslow": "cox",
    "efron": jaxreg.Cox("efron"),
}


def response(name, X, seed=0):
    """A y that depends on the first three columns. The times have ties."""
    rng, n = np.random.default_rng(seed), len(X)
    Z = (X[:, :3] - X[:, :3].mean(0)) / X[:, :3].std(0)
    eta = Z @ [0.8, -0.5, 0.3]
    if name == "multinomial":
        return np.argmax(Z + rng.gumbel(size=(n, 3)), 1)
    if name in ("breslow", "efron"):
        return np.column_stack([np.ceil(8 * rng.exponential(np.exp(-eta))), rng.random(n) < 0.7])
    draws = {"binomial": rng.random(n) < expit(2 * eta), "poisson": rng.poisson(np.exp(1 + eta))}
    return 1.0 * draws.get(name, 5 + eta + rng.standard_t(2, n) / 2)


def loss(name, y, eta, w):
    """The weighted mean loss, and minus its gradient in eta."""
    w = w / w.sum()
    if name == "binomial":
        return w @ (np.logaddexp(0, eta) - y * eta), w * (y - expit(eta))
    if name == "poisson":
        return w @ (np.exp(eta) - y * eta), w * (y - np.exp(eta))
    if name == "huber":
        clipped = np.clip(y - eta, -0.7, 0.7)
        return w @ (clipped * (y - eta - clipped / 2)), w * clipped
    if name == "multinomial":
        chosen = np.eye(eta.shape[1])[y]
        value = w @ (logsumexp(eta, 1) - (chosen * eta).sum(1))
        return value, w[:, None] * (chosen - softmax(eta, 1))
    time, event = y.T
    value, pull = -(w * event) @ eta, w * event
    for t in np.unique(time[w * event > 0]):
        dying = (time == t) & (w * event > 0)
        for k in range(dying.sum()):
            counts = w * (time >= t) * (1 - dying * (name == "efron") * k / dying.sum())
            logs = np.where(counts > 0, eta + np.log(counts.clip(1e-300)), -np.inf)
            value += w[dying].mean() * logsumexp(logs)
            pull = pull - w[dying].mean() * softmax(logs)
    return value, pull


def parts(name, X, y, fit, sample_weight=None, offset=0, standardize=True):
    """The loss, its pulls on the scaled coefficients and on the intercept, and the coefficients."""
    w = np.ones(len(X)) if sample_weight is None else sample_weight
    Z = X - w @ X / w.sum()
    s = np.sqrt(w @ Z**2 / w.sum()) if standardize else np.ones(X.shape[1])
    value, r = loss(name, y, X @ fit.coef + fit.intercept + offset, w)
    return value, (Z / s).T @ r, r.sum(0), (fit.coef.T * s).T


def violation(name, X, y, fit, penalty_factor=1, bounds=(-np.inf, np.inf), **options):
    """The worst breach of an elastic net's optimality conditions, over lambda."""
    _, pull, level, c = parts(name, X, y, fit, **options)
    share = {jaxreg.Ridge: 0, jaxreg.Lasso: 1}.get(type(fit.penalty))
    share = fit.penalty.l1_ratio if share is None else share
    lam = (np.ones_like(c.T) * fit.lam * penalty_factor).T
    pull, l1 = pull - lam * (1 - share) * c, lam * share
    up = np.where(fit.coef < bounds[1], pull - np.where(c >= 0, l1, -l1), 0)
    down = np.where(fit.coef > bounds[0], -pull - np.where(c <= 0, l1, -l1), 0)
    return max(np.maximum(up, down).max(), np.abs(level).max()) / fit.lam

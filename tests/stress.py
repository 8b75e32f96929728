"""A seeded sweep of awkward problems under default settings: `python -m tests.stress [count]`.

Each answer is judged by its optimality conditions, worked out here in extended precision.
"""

import argparse
import itertools
import warnings

import jax
import numpy as np

import jaxreg
from tests import families

SHAPES = [(40, 6), (20, 300), (30, 30), (8, 3), (200, 40)]
MIXES = {0: jaxreg.Ridge(), 1: jaxreg.Lasso(), 0.3: jaxreg.ElasticNet(0.3)}
KINDS = [
    *itertools.product(["gaussian"] * 3, SHAPES, MIXES),
    *itertools.product(families.LOSSES.keys() - {"efron"}, SHAPES[:2], MIXES),
]
KINDS.sort()
KINDS += [("gaussian", shape, "groups") for shape in SHAPES]
KINDS += [("gaussian", shape, 0.3) for shape in [(300, 140), (130, 400)]]
KINDS += [(name, SHAPES[0], "groups") for name in ("binomial", "poisson")]
KINDS += [(name, (7000, 20), 1) for name in ("binomial", "poisson", "huber")]
KINDS += [(name, (60, 1100), 0) for name in ("binomial", "multinomial", "poisson", "breslow")]
SINGLE = [  # these are fitted at one lambda, and are large enough for methods of their own
    *[("gaussian", shape, mix) for shape in [(540, 520), (140, 500)] for mix in (1, 0.3)],
    *[(name, (330, 200), 1) for name in ("binomial", "poisson", "huber", "breslow")],
    *[("binomial", shape, mix) for shape in [(3300, 20), (61, 1100)] for mix in MIXES],
    ("multinomial", (1100, 20), 0.3),
    *[("gaussian", shape, "groups") for shape in [(540, 520), (60, 1100)]],
    ("binomial", (330, 200), "groups"),
]
KINDS += SINGLE


def draw(seed, name, shape):
    """X, y and the weights. Each kind of trouble comes or not by chance."""
    rng, (n, p) = np.random.default_rng(seed), shape

    def sometimes():
        return rng.random() < 0.3

    rho = rng.choice([0, 0.5, 0.95, 0.9999])
    X = (1 - rho) ** 0.5 * rng.normal(size=shape) + rho**0.5 * rng.normal(size=(n, 1))
    X = X.cumsum(1) if sometimes() else X**3 if sometimes() else X
    X = np.sign(X) + np.eye(n, p) if sometimes() else X
    y = families.response("huber" if name == "gaussian" else name, X, seed)
    if name == "gaussian":
        y = X[:, 0] if sometimes() else y.round() if sometimes() else y
        y = (y + sometimes() * 1e6) * 10 ** (sometimes() * rng.uniform(-8, 8))
    elif name in ("binomial", "multinomial", "poisson"):
        y[:3] = 1, 0, 2 * (name != "binomial")
    elif name == "breslow":
        y[:2, 1] = 1
    if sometimes():
        X[:, -1] = X[:, 0] * rng.choice([1, -2])
    if sometimes():
        X[:, -2] = rng.choice([0, 0.1, 1e9]) if sometimes() else X[:, 0] - X[:, -1]
    single = name == "gaussian" and rng.random() < 0.1
    X = X + sometimes() * rng.normal(size=p) * (10 if single else 1e6) * X.std(0)
    X = X * 10 ** (sometimes() * rng.uniform(-8, 8, p))
    weight = 10 ** (sometimes() * rng.uniform(-4, 4, n))
    weight[3:] *= rng.random(n - 3) > 0.2 * sometimes()
    return X.astype(np.float32 if single else float), y, weight


def groups(p):
    return np.arange(p) // 3


def breach(name, mix, X, y, weight, fit):
    """The worst breach, as a multiple of what a millionth of y and rounding allow."""
    eps, w = np.finfo(X.dtype).eps, weight / weight.sum()
    X, b = X.astype(np.longdouble), fit.coef.astype(np.longdouble)
    Z = X - X[0]
    Z -= w @ Z
    sd = np.sqrt(w @ Z**2)
    live = sd > 4 * eps * np.abs(X[0])
    eta = X @ b + fit.intercept
    if name == "gaussian":
        pull, size = w * (y - eta), np.sqrt(w @ (y - w @ y) ** 2)
    else:
        pull, size = families.loss(name, y, eta.astype(float), w)[1], 1
    slope, c = (Z[:, live] / sd[live]).T @ pull, (b.T * sd).T[live]
    if mix == "groups":
        ids, mix = groups(len(sd)), 1
        same, l1 = ids[live, None] == ids[live], fit.lam * np.sqrt(np.bincount(ids))[ids[live]]
        length = np.maximum(np.sqrt(same @ (c + slope) ** 2), l1)
        excess = np.abs(slope - (c + slope) * l1 / length)  # the move of a proximal step
    else:
        slope, l1 = slope - fit.lam * (1 - mix) * c, fit.lam * mix
        excess = np.where(c == 0, np.abs(slope) - l1, np.abs(slope - l1 * np.sign(c)))
    rounding = eps * (np.abs(X).max(0) @ np.abs(b) + np.abs(fit.intercept)).max()
    rounding = 20 * rounding * (1 + np.max(y) * (name == "poisson")) + 20 * eps * fit.lam * mix
    return max(excess.max(initial=0), np.abs(pull.sum(0)).max()) / (1e-6 * size + rounding + 1e-300)


def fault(seed, name, shape, mix):
    """What is wrong with a problem's path, if anything."""
    X, y, weight = draw(seed, name, shape)
    loss = families.LOSSES.get(name, name)
    penalty = jaxreg.GroupLasso(groups(shape[1])) if mix == "groups" else MIXES[mix]
    lams = 20
    if (name, shape, mix) in SINGLE:
        top = np.sqrt(np.cov(y, aweights=weight, ddof=0)) if name == "gaussian" else 0.3
        lams = [top * 10 ** np.random.default_rng(seed).uniform(-3, 0)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jaxreg.ConvergenceWarning)
        path = jaxreg.path(X, y, penalty, lams, loss=loss, sample_weight=weight)
    if not all(np.isfinite(x).all() for x in (path.coef, path.intercept, path.df, path.deviance)):
        return "not finite"
    if not path.converged.all():
        return f"not converged from {path.converged.argmin()}, gap {path.gap.max():.0e}"
    worst = max(breach(name, mix, X, y, weight, fit) for fit in path)
    return None if worst <= 1 else f"marked converged, but off by {worst:.1e} allowances"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=5000)
    parser.add_argument("--part", type=int, nargs=2, default=[0, 1], help="i of every k kinds")
    args, faults, done = parser.parse_args(), 0, 0
    for k in range(args.part[0], len(KINDS), args.part[1]):
        for seed in range(k, args.count, len(KINDS)):
            if found := fault(seed, *KINDS[k]):
                print(seed, *KINDS[k], found, flush=True)
            faults, done = faults + bool(found), done + 1
        if KINDS[k][0] != "gaussian":
            jax.clear_caches()
    print(f"{faults} faults in {done} problems")
    return faults


if __name__ == "__main__":
    raise SystemExit(bool(main()))

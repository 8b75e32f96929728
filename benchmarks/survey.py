"""The jobs that `run.py` and `one_fit.py` leave out, beside scikit-learn at its defaults.

Each is timed in this one process, and they are then listed from the worst ratio up.
"""

import argparse
import time
import warnings
from functools import partial

import families
import numpy as np
import scipy.sparse
import workloads
from contestants import measure
from sklearn import linear_model as theirs

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge

fit, path = (partial(verb, standardize=False) for verb in (jaxreg.fit, jaxreg.path))


def top(X, y):
    """The lambda at which the first column enters."""
    return np.linalg.norm(np.atleast_2d((y - y.mean(0)).T @ X), axis=0).max() / len(y)


def enet_path(work):
    X, y, lams = work.X, work.y, work.lams(0.5)
    return lambda: path(X, y, ElasticNet(), lams), lambda: theirs.enet_path(X, y, alphas=lams)


def free_path(work):
    """With five unpenalized columns, which scikit-learn has to do without."""
    X, y, lams = work.X, work.y, work.lams(1)
    ours = partial(path, X, y, Lasso(), lams, penalty_factor=np.arange(X.shape[1]) >= 5)
    return ours, lambda: theirs.lasso_path(X, y, alphas=lams)


def shared_path(work):
    rng, X = np.random.default_rng(0), work.X
    Y = np.outer(work.y, rng.normal(size=8)) + work.y.std() * rng.normal(size=(len(X), 8))
    Y, lams = Y - Y.mean(0), top(X, Y) * np.geomspace(1, work.depth, 100)
    ours = partial(path, X, Y, Lasso(), lams, shared_support=True)
    return ours, lambda: theirs.lasso_path(X, Y, alphas=lams)


def logistic_ridge_cv(work):
    X, y, lams = work.X, families.response(work, "binomial"), work.lams(0)
    model = theirs.LogisticRegressionCV(alphas=len(y) * lams, l1_ratios=[0.0], cv=10, n_jobs=-1)
    options = {"loss": "binomial", "standardize": False}
    return lambda: jaxreg.cv(X, y, Ridge(), lams, **options).path, lambda: model.fit(X, y)


def sparse_fit(work, loss):
    """The largest 1% of X, with a twentieth of its columns in the signal."""
    rng, (n, p) = np.random.default_rng(0), work.X.shape
    X = scipy.sparse.csr_array(np.where(np.quantile(work.X, 0.99) < work.X, work.X, 0))
    y = X[:, : p // 20] @ rng.normal(size=p // 20)
    y += y.std() / 3**0.5 * rng.normal(size=n)
    y = 1.0 * (y > 0) if loss == "binomial" else y
    model = theirs.Lasso(lam := top(X, y) / 10)
    if loss == "binomial":
        model = theirs.LogisticRegression(alpha=n * lam, l1_ratio=1.0, solver="liblinear")
    return lambda: fit(X, y, Lasso(), lam, loss=loss), lambda: model.fit(X, y)


JOBS = {  # with their default shapes
    "enet-path": (enet_path, "square"),
    "free-path": (free_path, "square"),
    "shared-path": (shared_path, "3000x200"),
    "logistic-ridge-cv": (logistic_ridge_cv, "wide"),
    "sparse-lasso": (partial(sparse_fit, loss="gaussian"), "3000x10000"),
    "sparse-logistic": (partial(sparse_fit, loss="binomial"), "3000x10000"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=list(JOBS))
    parser.add_argument("--shapes", nargs="+", help="in place of each job's own")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=2, help="repeat each call for this long")
    args, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for job in args.jobs:
        for shape in args.shapes or JOBS[job][1:]:
            ours, peer = JOBS[job][0](workloads.make(shape, args.seed))
            own, found = measure(ours, args.seconds, True)
            time.sleep(0.2)  # until the last library's threads stop spinning
            other = measure(peer, args.seconds, False)[0]["warm"]
            times = f"{own['first']:8.2g} {own['warm']:8.2g} {found.gap.max():7.0e} {other:8.2g}"
            rows.append((other / own["warm"], f"{job:18} {shape:12} {times}"))
    print(f"{'job':18} {'shape':12}  first s   warm s     gap   peer s   / ours")
    for ratio, line in sorted(rows):
        print(f"{line} {ratio:8.2f}")


if __name__ == "__main__":
    main()

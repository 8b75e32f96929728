"""One fit at one lambda, by jaxreg's estimators and by scikit-learn's, each at its defaults."""

import argparse
import time
import warnings
from functools import partial

import families
import numpy as np
import workloads
from contestants import measure
from sklearn import linear_model

import jaxreg.sklearn

JOBS = {"lasso": 1.0, "enet": 0.5, "ridge": 0.0, "logistic": 1.0}  # with their shares of L1


def estimators(job, lam, n):
    if job == "logistic":
        # The intercept is a column to liblinear. A long one is hardly penalized.
        options = {"l1_ratio": 1.0, "solver": "liblinear", "intercept_scaling": 100}
        theirs = linear_model.LogisticRegression(alpha=n * lam, **options)
        return jaxreg.sklearn.PenalizedClassifier(lam=lam), theirs
    name = {"lasso": "Lasso", "enet": "ElasticNet", "ridge": "Ridge"}[job]
    alpha = n * lam if job == "ridge" else lam
    return [getattr(module, name)(alpha) for module in (jaxreg.sklearn, linear_model)]


def breach(job, X, y, lam, model):
    """That of the optimality conditions, over lambda."""
    b, share = model.coef_.ravel(), JOBS[job]
    eta = X @ b + model.intercept_
    r = families.residual("binomial", y, eta[:, None])[:, 0] if job == "logistic" else y - eta
    pull = r @ X / len(y) / lam - (1 - share) * b
    return (np.abs(pull - share * np.sign(b)) - share * (b == 0)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=list(JOBS))
    parser.add_argument("--shapes", nargs="+", default=list(workloads.SHAPES))
    parser.add_argument("--at", nargs="+", type=int, default=[30, 70], help="places on the grid")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=1, help="repeat each call for this long")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print("job      shape       at nonzero  first s   warm s  breach   peer s  breach   / ours")
    for shape in args.shapes:
        work = workloads.make(shape, args.seed)
        for job in args.jobs:
            X, y, lams = work.X, work.y, work.lams(JOBS[job])
            if job == "logistic":
                y, lams = families.response(work, "binomial"), families.lams(work, "binomial")
            for at in args.at[-1:] if job == "ridge" else args.at:
                pair, cells, times = estimators(job, lams[at], len(y)), "", []
                for model in pair:
                    time.sleep(0.2)  # until the last library's threads stop spinning
                    found, _ = measure(partial(model.fit, X, y), args.seconds, model is pair[0])
                    cells += f" {found['first']:8.2g}" * (model is pair[0])
                    cells += f" {found['warm']:8.2g} {breach(job, X, y, lams[at], model):7.0e}"
                    times.append(found["warm"])
                size, ratio = np.count_nonzero(pair[0].coef_), times[1] / times[0]
                print(f"{job:8} {shape:10} {at:3} {size:7}{cells} {ratio:8.2f}", flush=True)


if __name__ == "__main__":
    main()

"""Work whose shapes keep changing, so that compiling is most of its time.

Each job starts with no compiled program, and is timed once beside scikit-learn's.
"""

import argparse
import time
import warnings

import jax
import numpy as np
import scipy.sparse
from sklearn import linear_model
from sklearn.feature_selection import RFE
from sklearn.model_selection import cross_val_score, learning_curve

import jaxreg.sklearn


def dense(rng, n, p):
    X = rng.normal(size=(n, p))
    return X, X[:, :5].sum(1) + rng.normal(size=n)


def eliminate(rng, library):
    """From 30 columns down to 5, one at a time."""
    RFE(library.Lasso(0.01), n_features_to_select=5).fit(*dense(rng, 400, 30))


def learn(rng, library):
    """Lasso CV at five row counts, in each of five folds."""
    learning_curve(library.LassoCV(), *dense(rng, 403, 20))


def classify(rng, library):
    """Logistic lasso CV, with another column and a few rows less each time."""
    for i in range(6):
        X, y = dense(rng, 400 - 3 * i, 10 + i)
        if library is linear_model:
            options = {"l1_ratios": (1,), "solver": "liblinear", "scoring": "neg_log_loss"}
            library.LogisticRegressionCV(**options).fit(X, y > 0)
        else:
            library.PenalizedClassifier(lams=10).fit(X, y > 0)


def words(rng, library):
    """One lasso in each of five folds of a sparse X, with columns as uneven as words are."""
    n, p, share = 3001, 10_000, 1 / np.arange(30, 10_030)
    places = rng.integers(n, size=40 * n), rng.choice(p, 40 * n, p=share / share.sum())
    X = scipy.sparse.csr_array((np.ones(40 * n), np.array(places, np.int32)), (n, p))
    cross_val_score(library.Lasso(0.003), X, X[:, :30] @ rng.normal(size=30) + rng.normal(size=n))


def main():
    jobs = {job.__name__: job for job in (eliminate, learn, classify, words)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=list(jobs), choices=list(jobs))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'job':10}  first s  again s   peer s")
    for name in args.jobs:
        jax.clear_caches()
        print(f"{name:10}", end="")
        for library in jaxreg.sklearn, jaxreg.sklearn, linear_model:
            start = time.perf_counter()
            jobs[name](np.random.default_rng(args.seed), library)
            print(f" {time.perf_counter() - start:8.2g}", end="", flush=True)
        print()


if __name__ == "__main__":
    main()

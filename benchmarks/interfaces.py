"""What a data frame or an estimator adds to the call on arrays. Arguments: shapes."""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.model_selection import PredefinedSplit
from workloads import SHAPES, make

import jaxreg
import jaxreg.sklearn as estimators


def medians(calls, seconds):
    """The calls take turns, so that the machine's drift falls on all alike."""
    times = {name: [] for name in calls}
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(times["array"]) < 6:
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: 1e3 * np.median(found[1:]) for name, found in times.items()}


def jobs(work):
    """Each job as a verb and as an estimator, which both take X."""
    y, lams, folds = work.y, work.lams(1), PredefinedSplit(work.folds)
    alphas, raw = len(y) * work.lams(0), {"standardize": False}
    return {
        "lasso CV": (
            lambda X: jaxreg.cv(X, y, jaxreg.Lasso(), lams, folds=folds, **raw),
            lambda X: estimators.LassoCV(alphas=lams, cv=folds).fit(X, y),
        ),
        "one lasso": (
            lambda X: jaxreg.fit(X, y, jaxreg.Lasso(), lams[30], **raw),
            lambda X: estimators.Lasso(lams[30]).fit(X, y),
        ),
        "ridge LOO": (
            lambda X: jaxreg.cv(X, y, jaxreg.Ridge(), work.lams(0), folds="loo", **raw),
            lambda X: estimators.RidgeCV(alphas).fit(X, y),
        ),
    }


def main(shapes):
    warnings.simplefilter("ignore", jaxreg.GridEdgeWarning)
    for shape in shapes:
        work = make(shape, seed=0)
        columns = {f"x{j}": column.copy() for j, column in enumerate(work.X.T)}
        forms = {"array": work.X, "pandas": pd.DataFrame(columns), "polars": pl.DataFrame(columns)}
        forms["pyarrow"] = pa.table(columns)
        for job, (verb, estimator) in jobs(work).items():
            calls = {name: lambda X=X, verb=verb: verb(X) for name, X in forms.items()}
            found = medians(calls | {"estimator": lambda f=estimator, X=work.X: f(X)}, 2)
            base = found.pop("array")
            extra = (
                f"{name} {ms - base:+.1f} ({ms / base - 1:+.0%})" for name, ms in found.items()
            )
            print(f"{shape}, {job}: {base:.1f} ms;", ", ".join(extra), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SHAPES)

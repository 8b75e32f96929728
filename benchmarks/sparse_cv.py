"""Lasso CV on a sparse X, beside glmnet and scikit-learn. Each runs in a fresh process."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

GLMNET = """
suppressMessages({library(glmnet); library(doMC)}); registerDoMC(parallel::detectCores())
args <- commandArgs(TRUE); read <- function(name) scan(file.path(args[1], name), quiet = TRUE)
X <- as(readMM(file.path(args[1], "X.mtx")), "CsparseMatrix"); y <- read("y"); lams <- read("lams")
glmnet.control(fdev = 0, devmax = 1); folds <- read("folds") + 1
seconds <- system.time(cv <- cv.glmnet(X, y, family = args[2], lambda = lams, foldid = folds,
  standardize = FALSE, parallel = TRUE))[["elapsed"]]
write(as.vector(coef(cv$glmnet.fit)[-1, length(lams)]), file.path(args[1], "coef"))
cat(sprintf("glmnet: %.1f s", seconds))
"""


def write(folder, args):
    """Columns of one variance. With `zipf`, their counts fall off as those of words do."""
    rng, n, p = np.random.default_rng(args.seed), args.rows, args.columns
    share, count = (np.arange(p) + 30.0) ** -args.zipf, int(args.density * n * p)
    places = rng.integers(n, size=count), rng.choice(p, count, p=share / share.sum())
    X = sp.csc_array((rng.standard_normal(count), places), (n, p))
    sd = np.sqrt(X.power(2).mean(0) - X.mean(0) ** 2)
    X = X @ sp.diags_array(1 / np.where(sd > 0, sd, 1))
    signal = X[:, rng.choice(p, 50, False, share / share.sum())] @ rng.standard_normal(50)
    y = signal + signal.std() / 3**0.5 * rng.standard_normal(n)
    y = 1.0 * (y > 0) if args.loss == "binomial" else y
    lams = np.abs((y - y.mean()) @ X).max() / n * np.geomspace(1, 1e-2 if p >= n else 1e-3, 100)
    scipy.io.mmwrite(folder / "X.mtx", X)
    for name, values in {"y": y, "lams": lams, "folds": rng.permutation(n) % 10}.items():
        np.savetxt(folder / name, values)


def read(folder):
    X = scipy.io.mmread(folder / "X.mtx", spmatrix=False).tocsc()
    return X, *(np.loadtxt(folder / name) for name in ("y", "lams", "folds"))


def last_gap(folder):
    """The relative duality gap on all rows, at the last lambda."""
    (X, y, lams, _), b = read(folder), np.fromfile(folder / "coef", sep=" ")
    y, level = y - y.mean(), len(y) * lams[-1]
    r = y - X @ b
    r -= r.mean()
    dual = r * min(1, level / np.abs(r @ X).max())
    return (r @ r + 2 * level * np.abs(b).sum() - dual @ (2 * y - dual)) / (y @ y)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def run_jaxreg(folder, loss):
    import jaxreg

    X, y, lams, folds = read(folder)

    def call():
        return jaxreg.cv(X, y, jaxreg.Lasso(), lams, folds=folds, standardize=False, loss=loss)

    first, peak = timed(call)[1], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    cv, seconds = timed(call)
    np.savetxt(folder / "coef", cv.path.coef[-1])
    report = f"first call {first:.1f} s, peak {peak:.0f} MB, {cv.path.n_nonzero[-1]} nonzero"
    print(f"jaxreg: {seconds:.1f} s, {report}, worst own gap {cv.gap.max():.0e}", end="")


def run_sklearn(folder, loss):
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit

    X, y, lams, folds = read(folder)
    model = LassoCV(alphas=lams, cv=PredefinedSplit(folds), n_jobs=-1)
    print(f"scikit-learn: {timed(lambda: model.fit(X, y))[1]:.1f} s", end="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"rows": 20_000, "columns": 100_000, "density": 1e-3, "zipf": 0.0, "seed": 0}
    for name, value in (
        defaults | {"loss": "gaussian", "rscript": "Rscript", "limit": 300}
    ).items():
        parser.add_argument(f"--{name}", type=type(value), default=value)
    parser.add_argument("--only", nargs="+", default=["jaxreg", "glmnet", "sklearn"])
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        warnings.filterwarnings("ignore", "the error is still falling")
        return globals()[f"run_{args.child[0]}"](Path(args.child[1]), args.loss)
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), args)
        (folder / "peer.R").write_text(GLMNET)
        for library in args.only:
            command = [sys.executable, __file__, "--loss", args.loss, "--child", library, name]
            if library == "glmnet":
                command = [args.rscript, folder / "peer.R", name, args.loss]
            try:
                subprocess.run(command, check=True, timeout=args.limit)
            except (OSError, subprocess.SubprocessError) as error:
                print(f"{library}: missing ({type(error).__name__})", flush=True)
                continue
            judged = library != "sklearn" and args.loss == "gaussian"
            print(f", last gap {last_gap(folder):.0e}" if judged else "", flush=True)
    return None


if __name__ == "__main__":
    main()

"""`stability`, `debias` and banded ridge beside their peers, and the intervals' coverage."""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import jaxreg

GLMNET = """
suppressMessages(library(glmnet)); args <- commandArgs(TRUE)
data <- as.matrix(read.table(args[1])); y <- data[, 1]; X <- data[, -1]; n <- length(y)
cat(system.time(for (i in 1:1000) {
  rows <- sample(n, n %/% 2); glmnet(X[rows, ], y[rows], lambda = as.numeric(args[2]))
})[["elapsed"]])
"""


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def ours(name, call):
    first, (found, seconds) = timed(call)[1], timed(call)
    print(f"{name}: {seconds:.2f} s, first call {first:.1f} s", flush=True)
    return found


def design(rng, n, p, kind, rho):
    X = rng.standard_normal((n, p))
    if kind == "all pairs":
        return (1 - rho) ** 0.5 * X + rho**0.5 * rng.standard_normal((n, 1))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + (1 - rho**2) ** 0.5 * X[:, j]
    return X


def wide(args):
    if args.data:
        with np.load(args.data) as arrays:
            return arrays["X"], arrays["y"]
    rng = np.random.default_rng(args.seed)
    X = design(rng, 100, 3000, "all pairs", 0.3)
    return X, X[:, :5].sum(1) + rng.standard_normal(100)


def standardized(X):
    return np.asfortranarray((X - X.mean(0)) / X.std(0))


def stability(args):
    from sklearn.linear_model import lars_path, lasso_path

    (X, y), rng = wide(args), np.random.default_rng(0)
    lam = float(ours("stability", lambda: jaxreg.stability(X, y)).lam)
    halves = [rng.permutation(len(y))[: len(y) // 2] for _ in range(1000)]
    for name, solve in {
        "lasso_path": lambda X, y: lasso_path(X, y, alphas=[lam], check_input=False),
        "lars_path": lambda X, y: lars_path(X, y, alpha_min=lam, method="lasso", return_path=False),
    }.items():
        start = time.perf_counter()
        for rows in halves:
            solve(standardized(X[rows]), y[rows] - y[rows].mean())
        print(f"  scikit-learn's {name}: {time.perf_counter() - start:.1f} s", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(data := Path(folder, "data"), np.c_[y, X])
        (script := Path(folder, "peer.R")).write_text(GLMNET)
        seconds = subprocess.check_output([args.rscript, script, data, str(lam)], text=True)
    print(f"  glmnet: {float(seconds):.1f} s")


def debias(args):
    """The peer only does the nodewise fits, for 200 columns, and its time is scaled up."""
    from sklearn.linear_model import Lasso

    X, y = wide(args)
    ours("debias", lambda: jaxreg.debias(X, y))
    Z, (n, p) = standardized(X), X.shape
    columns, start = np.linspace(0, p - 1, 200).astype(int), time.perf_counter()
    for j in columns:
        own, Z[:, j] = Z[:, j].copy(), 0
        lam = np.sqrt(np.log(p) / (8 * n) * (1 - np.max((own @ Z / n) ** 2)))
        Lasso(lam, fit_intercept=False, copy_X=False).fit(Z, own, check_input=False)
        Z[:, j] = own
    print(f"  scikit-learn: {(time.perf_counter() - start) * p / len(columns):.0f} s")


def banded(args):
    """Three bands. Each target draws its own strength for two, and the third is noise."""
    from himalaya.kernel_ridge import MultipleKernelRidgeCV
    from sklearn.model_selection import KFold

    rng, (n, targets), widths = np.random.default_rng(args.seed), args.banded, [200, 800, 1000]
    band = np.repeat(range(3), widths)
    X = design(rng, 2 * n, len(band), "AR", 0.8)
    strength = rng.random((3, targets)) ** 2 * [[1], [1], [0]] / np.sqrt(widths)[:, None]
    Y = X @ (rng.standard_normal((len(band), targets)) * strength[band])
    Y = Y + 0.5 * rng.standard_normal(Y.shape)
    X, Y = (x.astype(args.dtype) for x in (standardized(X), Y - Y[:n].mean(0)))

    def report(predicted):
        print(f"  test R^2 {np.mean(1 - np.mean((Y[n:] - predicted) ** 2, 0) / Y[n:].var(0)):.4f}")

    options = {"bands": band, "folds": KFold(5), "search": args.search}
    report(
        ours("banded", lambda: jaxreg.cv(X[:n], Y[:n], jaxreg.Ridge(), **options)).predict(X[n:])
    )

    def kernels(rows):
        return np.stack([rows[:, band == b] @ X[:n, band == b].T for b in range(3)])

    params = {"n_iter": args.search, "alphas": np.logspace(0, 6, 12), "progress_bar": False}
    model = MultipleKernelRidgeCV("precomputed", solver_params=params, cv=KFold(5), random_state=0)
    print(f"  himalaya: {timed(lambda: model.fit(kernels(X[:n]), Y[:n]))[1]:.1f} s")
    report(model.predict(kernels(X[n:])))


def coverage(args):
    """Five coefficients from 0.5 to 1.5, in random places, with noise of variance 1."""
    for n, p, kind, rho in [
        (100, 500, "AR", 0),
        (100, 500, "AR", 0.9),
        (100, 500, "all pairs", 0.8),
        (200, 300, "AR", 0.5),
        (200, 50, "AR", 0.5),
    ]:
        rng, runs = np.random.default_rng(args.seed), []
        for _ in range(args.runs):
            X, coef = design(rng, n, p, kind, rho), np.zeros(p)
            coef[rng.choice(p, 5, False)] = rng.uniform(0.5, 1.5, 5) * rng.choice([-1, 1], 5)
            found = jaxreg.debias(X, X @ coef + rng.standard_normal(n))
            inside, zero = (found.lower <= coef) & (coef <= found.upper), coef == 0
            hit = found.p_adjusted < 0.05
            length = np.mean(found.upper - found.lower)
            runs.append(
                [
                    inside[zero].mean(),
                    inside[~zero].mean(),
                    length,
                    hit[zero].any(),
                    hit[~zero].mean(),
                ]
            )
        names = "zero", "nonzero", "length", "any false", "power"
        figures = ", ".join(f"{x} {y:.3f}" for x, y in zip(names, np.mean(runs, 0), strict=True))
        print(f"{n} x {p}, {kind} {rho}: {figures}", flush=True)


def main():
    jobs = {job.__name__: job for job in (stability, debias, banded, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--data", help="an .npz file with X and y, for stability and debias")
    parser.add_argument("--banded", nargs=2, type=int, default=[600, 10_000], help="rows, targets")
    defaults = {"rscript": "Rscript", "seed": 0, "runs": 100, "search": 30, "dtype": "float32"}
    for name, value in defaults.items():
        parser.add_argument(f"--{name}", type=type(value), default=value)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn|himalaya")
    for name in args.jobs:
        jobs[name](args)


if __name__ == "__main__":
    main()

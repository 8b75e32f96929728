"""How each library does each job. `run.py` starts this file once per library, job and shape.

A contestant takes the workload and returns a function to time. That function returns the path on
all rows as (L, p), or a function that computes it afterwards if the timed call does not keep it.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import families
import gradients
import numpy as np
from workloads import Workload

# job: (share of L1, what is computed)
JOBS = {
    "lasso-cv": (1.0, "cv"),
    "lasso-path": (1.0, "path"),
    "enet-cv": (0.5, "cv"),
    "ridge-loo": (0.0, "loo"),
    "ridge-cv": (0.0, "cv"),
    "bootstrap": (1.0, "bootstrap"),
    "gradient": (1.0, "gradient"),
    "mcp-path": (1.0, "mcp"),
    "group-path": (1.0, "group"),
    "lars": (1.0, "lars"),
    "stepwise": (1.0, "stepwise"),
    "best-subset": (1.0, "subsets"),
} | {f"{family}-cv": (1.0, family) for family in families.NAMES}


def splits(work):
    return [(np.flatnonzero(work.folds != k), np.flatnonzero(work.folds == k)) for k in range(10)]


def jaxreg(work, l1_ratio, task, tight):
    import jaxreg

    if task in ("lars", "stepwise", "subsets"):
        verb = getattr(jaxreg, "best_subset" if task == "subsets" else task)
        return lambda: verb(work.X, work.y) and None
    if task in ("mcp", "group"):
        penalty = jaxreg.MCP() if task == "mcp" else jaxreg.GroupLasso(work.groups())
        lams = work.lams(1) if task == "mcp" else work.group_lams()
        return lambda: jaxreg.path(work.X, work.y, penalty, lams).coef
    args = work.X, work.y, jaxreg.ElasticNet(l1_ratio), work.lams(l1_ratio)
    if task == "bootstrap":
        import jax

        jax.config.update("jax_enable_x64", True)
        run = jax.jit(jax.vmap(lambda w: jaxreg.path(*args, sample_weight=w).coef))
        weights = work.resamples()
        return lambda: np.asarray(run(weights))[0]
    if task == "path":
        return lambda: jaxreg.path(*args).coef
    return lambda: jaxreg.cv(*args, folds="loo" if task == "loo" else work.folds).path.coef


def sklearn(work, l1_ratio, task, tight):
    from sklearn import linear_model

    X, y, lams = work.X, work.y, work.lams(l1_ratio)
    if task == "loo":
        return lambda: linear_model.RidgeCV(len(y) * lams).fit(X, y) and None
    options = {"l1_ratio": l1_ratio, "alphas": lams}
    options |= {"tol": 5e-7, "max_iter": 100_000} if tight else {}

    def path():
        return linear_model.enet_path(X, y, **options)[1].T

    def resampled(counts):
        rows = np.repeat(np.arange(len(y)), counts.astype(int))
        Z = X[rows] - X[rows].mean(0)
        return linear_model.enet_path(Z / Z.std(0), y[rows] - y[rows].mean(), **options)[1].T

    if task == "bootstrap":
        weights = work.resamples()
        return lambda: np.stack([resampled(counts) for counts in weights])[0]

    def cv():
        linear_model.ElasticNetCV(cv=splits(work), n_jobs=-1, **options).fit(X, y)
        return path

    return path if task == "path" else cv


def adelie(work, l1_ratio, task, tight):
    import adelie

    X, glm, lams = np.asfortranarray(work.X), adelie.glm.gaussian(work.y), work.lams(l1_ratio)
    options = {"alpha": l1_ratio, "early_exit": False, "progress_bar": False}
    options |= {"n_threads": os.cpu_count()} | ({"tol": 1e-14} if tight else {})
    if task == "group":
        lams, options["groups"] = work.group_lams(), np.unique(work.groups(), return_index=True)[1]

    def path():
        return adelie.grpnet(X, glm, lmda_path=lams, **options).betas.toarray()

    def cv():  # it draws its own folds, and builds the same grid from its length and depth
        adelie.cv_grpnet(X, glm, n_folds=10, seed=0, min_ratio=work.depth, **options)
        return path

    return cv if task == "cv" else path


def skglm(work, l1_ratio, task, tight):
    import skglm

    X, options = np.asfortranarray(work.X), {"fit_intercept": False, "tol": 1e-7 if tight else 1e-4}
    if task == "mcp":
        return lambda: skglm.MCPRegression(**options).path(X, work.y, work.lams(1))[1].T
    sizes = np.bincount(work.groups())

    def path():
        model = skglm.GroupLasso(sizes.tolist(), weights=sizes**0.5, warm_start=True, **options)
        fits = (model.set_params(alpha=lam).fit(X, work.y) for lam in work.group_lams())
        return np.stack([fit.coef_.copy() for fit in fits])

    return path


def himalaya(work, l1_ratio, task, tight):
    from himalaya.kernel_ridge import KernelRidgeCV
    from himalaya.ridge import RidgeCV

    model = RidgeCV if len(work.y) >= work.X.shape[1] else KernelRidgeCV
    alphas = len(work.y) * work.lams(0)
    return lambda: model(alphas, fit_intercept=True, cv=splits(work)).fit(work.X, work.y) and None


def peak_megabytes():
    """This process's peak resident memory. `ru_maxrss` would start at the parent's."""
    status = Path("/proc/self/status")
    return (
        int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024 if status.exists() else np.nan
    )


def measure(call, seconds, compiles=True):
    """The first call's time, the median of later ones, the first call's memory, and its result."""
    before, times = peak_megabytes(), []
    while len(times) < 2 or (sum(times[1:]) < seconds and len(times) < 5000):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            grown = peak_megabytes() - before
            times *= 2 if times[0] > 10 and not compiles else 1  # once is enough
    return {"first": times[0], "warm": float(np.median(times[1:])), "mb": grown}, result


def main(name, job, file, tight, seconds):
    warnings.simplefilter("ignore")
    work, (l1_ratio, task) = Workload(**np.load(file)), JOBS[job]
    if task == "gradient":
        figures, found = measure(gradients.CONTESTANTS[name](work), float(seconds))
        return figures | ({"gap": gradients.error(work, found)} if found.ndim else {})
    if task in families.NAMES:
        call = getattr(families, name)(work, task, splits(work))
        figures, path = measure(call, float(seconds), compiles=name == "jaxreg")
        return figures | ({"gap": families.judge(work, task, path())} if path else {})
    call = globals()[name](work, l1_ratio, task, tight == "True")
    figures, coef = measure(call, float(seconds))
    if coef is not None:
        figures["gap"] = work.judge(coef() if callable(coef) else coef, l1_ratio, task)
    return figures


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))

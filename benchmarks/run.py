"""Time jaxreg beside its peers on the same data, grid and folds, each in a fresh process."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import families
import numpy as np
import workloads
from contestants import JOBS

HERE = Path(__file__).parent
PEERS = {
    "ridge-loo": ["sklearn"],
    "ridge-cv": ["himalaya"],
    "bootstrap": ["sklearn", "glmnet"],
    "gradient": ["fit-alone", "jaxopt"],
    "mcp-path": ["ncvreg", "skglm"],
    "group-path": ["adelie", "skglm"],
    "lars": ["lars"],
    "stepwise": ["stats"],
    "best-subset": ["leaps"],
    "poisson-cv": ["glmnet", "adelie"],
    "multinomial-cv": ["glmnet"],
    "cox-cv": ["glmnet"],
}
R_PACKAGES = ["glmnet", "ncvreg", "lars", "stats", "leaps"]
SPARSE_PEERS = ["sklearn", "glmnet", "adelie"]
# These two hold OpenBLAS to older kernels, which would slow the peers.
ENV = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


def run(name, job, work, folder, args):
    """One contestant's figures, or a few words on why there are none."""
    l1_ratio, task = JOBS[job]
    if name in R_PACKAGES:
        inputs = {"X": work.X, "y": work.y, "folds": work.folds, "lams": work.lams(l1_ratio)}
        inputs |= {"weights": work.resamples()} if task == "bootstrap" else {}
        if task in families.NAMES:
            inputs |= {"y": families.response(work, task), "lams": families.lams(work, task)}
        for file, array in inputs.items():
            array.astype(float).tofile(folder / file)
        command = [args.rscript, HERE / "peers.R", folder, name, task, l1_ratio]
    else:
        python = args.adelie_python if name == "adelie" else sys.executable
        command = [python, HERE / "contestants.py", name, job, folder / "work.npz"]
    if not shutil.which(command[0]):
        return "missing"
    command = [*map(str, command), str(args.tight), str(args.seconds)]
    if (
        name != "jaxreg"
    ):  # unlike subprocess's own timeout, this also stops the workers that R forks
        command = ["timeout", str(args.limit), *command]
    done = subprocess.run(command, capture_output=True, text=True, env=ENV)
    if done.returncode == 124:
        return f"not done in {args.limit:g} s"
    if done.returncode:
        absent = "No module named" in done.stderr or "no package called" in done.stderr
        return "missing" if absent else f"failed: {done.stderr.strip()[-200:] or done.returncode}"
    figures = json.loads(done.stdout.splitlines()[-1])
    if name in R_PACKAGES and (coef := np.fromfile(folder / "coef")).size:
        p, width = work.X.shape[1], families.CLASSES if task == "multinomial" else 1
        if task in families.NAMES:
            path = coef.reshape(width, -1, 1 + p).transpose(1, 2, 0)
            return figures | {"gap": families.judge(work, task, path)}
        figures["gap"] = work.judge(coef.reshape(-1, p), l1_ratio, task)
    return figures


def report(job, shape, name, figures, ours):
    line = f"{job:14} {shape:16} {name:9}"
    if isinstance(figures, str):
        return f"{line} {figures}"
    gap = f"{figures['gap']:.0e}" if "gap" in figures else "-"
    memory = f"{figures['mb']:.0f}" if "mb" in figures else "-"
    ratio = f"{figures['warm'] / ours['warm']:.1f}" if isinstance(ours, dict) else "-"
    return f"{line} {figures['first']:8.3g} {figures['warm']:9.3g} {ratio:>7} {gap:>7} {memory:>6}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--jobs", nargs="+", default=["lasso-cv"], choices=list(JOBS))
    add(
        "--shapes",
        nargs="+",
        default=list(workloads.SHAPES),
        help="names, wide10 for ten times the rows, or 1000x500[x0.9]",
    )
    add("--peers", nargs="*", help="only these peers")
    add("--seed", type=int, default=0)
    add("--tight", action="store_true", help="ask the peers for a gap near 1e-6")
    add("--seconds", type=float, default=3, help="repeat each call for this long")
    add("--limit", type=float, default=300, help="give up on a peer after this many seconds")
    add("--rscript", default="Rscript", help="an Rscript that has the peers, and doMC")
    add("--adelie-python", default=sys.executable, help="a Python that has adelie")
    args = parser.parse_args()

    print(f"{'job':14} {'shape':16} {'library':9}  first s    warm s  / ours     gap     MB")
    for shape in args.shapes:
        work = workloads.make(shape, args.seed)
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder) / "work.npz", **vars(work))
            for job in args.jobs:
                peers = PEERS.get(job, SPARSE_PEERS)
                found = {}
                for name in [
                    "jaxreg",
                    *(p for p in peers if args.peers is None or p in args.peers),
                ]:
                    found[name] = run(name, job, work, Path(folder), args)
                    print(report(job, shape, name, found[name], found["jaxreg"]), flush=True)


if __name__ == "__main__":
    main()

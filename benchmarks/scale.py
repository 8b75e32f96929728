"""Jobs that are large in one direction. Each runs in a fresh process, for its peak memory."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import jax
import numpy as np

import jaxreg


def rows(rng, n, p, dtype=float):
    X = rng.standard_normal((n, p), dtype)
    return X, X[:, :20].sum(1) + 3 * rng.standard_normal(n, dtype)


def stream(n=10_000_000, p=100):
    """The batches reuse one X with a new y, so that making them takes little of the time."""
    rng = np.random.default_rng(0)
    X, signal = rows(rng, 50_000, p)
    batches = ((X, signal + rng.standard_normal(len(X))) for _ in range(n // len(X)))
    return lambda: jaxreg.cv(batches, None, jaxreg.Lasso())


def memory_map(n=4_000_000, p=100):
    rng, folder, y = np.random.default_rng(0), tempfile.TemporaryDirectory(), []
    with Path(folder.name, "X").open("wb") as file:
        for _ in range(n // 50_000):
            X, more = rows(rng, 50_000, p)
            X.tofile(file)
            y.append(more)
    X = np.memmap(Path(folder.name, "X"), float, "r", shape=(n, p))
    return lambda keep=folder: jaxreg.cv(X, np.concatenate(y), jaxreg.Lasso())


def targets(n=3000, p=2000, count=50_000):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((n, p)), rng.standard_normal((n, count))
    Y += X[:, :50] @ rng.standard_normal((50, count))
    return lambda: jaxreg.cv(X, Y, jaxreg.Ridge(), np.geomspace(100, 0.01, 10), folds=5)


def on_device(n=1_000_000, p=2000):
    """For an accelerator: float32, with the data already there. The second call is timed."""
    X = jax.random.normal(jax.random.key(0), (n, p))
    y = X[:, :20].sum(1) + 3 * jax.random.normal(jax.random.key(1), (n,))
    run = jax.jit(lambda X, y: jaxreg.cv(X, y, jaxreg.Lasso()))
    jax.block_until_ready(run(X, y))
    return lambda: jax.block_until_ready(run(X, y))


JOBS = {job.__name__: job for job in (stream, memory_map, targets, on_device)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", nargs="?", choices=JOBS)
    parser.add_argument("sizes", nargs="*", type=int, help="rows, columns and targets")
    args = parser.parse_args()
    if args.job is None:
        for name in list(JOBS)[: -1 if jax.default_backend() == "cpu" else None]:
            subprocess.run([sys.executable, __file__, name], check=True)
        sys.exit()
    warnings.simplefilter("ignore", jaxreg.GridEdgeWarning)
    call, start = JOBS[args.job](*args.sizes), time.perf_counter()
    cv = call()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    device, gap = jax.devices()[0].device_kind, np.max(cv.gap)
    print(
        f"{args.job} on {device}: {seconds:.2f} s, {peak / 1e3:.0f} MB on the host, gap {gap:.0e}"
    )

"""Lasso cross-validation on several hosts. Run it on each, with its own --index.

Each process makes only its own rows. Replace `load` to read yours.
"""

import argparse

import jax
import numpy as np

import jaxreg


def load(index, rows=2000, columns=20):
    """This process's rows. Every process must have equally many, so pad with weight 0."""
    rng = np.random.default_rng(index)
    X = rng.normal(size=(rows, columns))
    return X, X[:, 0] - 2 * X[:, 1] + rng.normal(size=rows)


def connect(coordinator, processes, index):
    """Join the others. A process that is silent for 30 seconds ends them all."""
    jax.config.update("jax_enable_x64", True)
    jax.distributed.initialize(
        coordinator,
        processes,
        index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=30,
        shutdown_timeout_seconds=30,
    )


def cross_validate(index):
    """The result for all processes' rows together. Each gets the same."""
    rows = jax.NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), jax.P("rows"))
    X, y = (jax.make_array_from_process_local_data(rows, part) for part in load(index))
    return jaxreg.cv(X, y, jaxreg.Lasso(), folds=5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coordinator", required=True, help="HOST:PORT of process 0")
    parser.add_argument("--processes", type=int, required=True)
    parser.add_argument("--index", type=int, required=True)
    args = parser.parse_args()
    connect(args.coordinator, args.processes, args.index)
    print(cross_validate(args.index).select("1se").summary())

"""Several devices in one process, and several processes on the loopback address."""

import ipaddress
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxreg
from examples.cluster import load
from tests.truth import close

ROOT = Path(__file__).parents[2]
WORKER = """
import os, sys, jax, numpy as np
from examples import cluster
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_disable_most_optimizations", True)
address, index, file = sys.argv[1], int(sys.argv[2]), sys.argv[3]
cluster.connect(address, 2, index)
cv = cluster.cross_validate(index)
np.savez(file, error=cv.error, coef=cv.path.coef)
print(cv.select("1se").summary(), flush=True)
if index == 1:
    os._exit(0)
cluster.cross_validate(index)
"""


def test_four_devices(tmp_path):
    command = [sys.executable, "-m", "tests.devices.on_four_devices", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_two_processes_agree_with_one_and_do_not_outlive_each_other(tmp_path):
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("JAX's CPU collectives would listen on this host's name, which is not loopback")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    direct = {name: x for name, x in os.environ.items() if not name.lower().endswith("_proxy")}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, address, str(i), tmp_path / str(i)], cwd=ROOT, env=direct
        )
        for i in range(2)
    ]
    try:
        assert workers[1].wait(300) == 0
        assert workers[0].wait(90) != 0
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    X, y = map(np.concatenate, zip(load(0), load(1), strict=True))
    expected = jaxreg.cv(X, y, jaxreg.Lasso(), folds=5)
    for i in range(2):
        with np.load(tmp_path / f"{i}.npz") as found:
            close(found["error"], expected.error, 1e-7)
            close(found["coef"], expected.path.coef, 1e-7)

import gc
import math
import os
from pathlib import Path

import jax
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

from jaxreg.base import programs

collect_ignore = ["devices/on_four_devices.py"]  # a script that a test runs
plt.switch_backend("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# Tracing makes many small objects and records where each came from. Both slow the suite.
gc.set_threshold(200_000, 50, 100)
jax.config.update("jax_traceback_in_locations_limit", 0)
programs._FEW = math.inf  # they are dropped after each module, and so never amid a test


@pytest.fixture(scope="session")
def test_data():
    """The folder that holds `data/` and `reference/`. If it is named, it must be there."""
    if not os.environ.get("JAXREG_TEST_DATA"):
        pytest.skip("JAXREG_TEST_DATA does not name a folder with the real data and R's answers")
    return Path(os.environ["JAXREG_TEST_DATA"])


@pytest.fixture(autouse=True, scope="session")
def _kept_programs(request, tmp_path_factory):
    """Modules compile many of the same programs, so the workers share them on disk."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if hasattr(request.config, "workerinput") else folder
    jax.config.update("jax_compilation_cache_dir", str(folder / "programs"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(autouse=True, scope="module")
def _compilation(request):
    """Most tests run many programs once each, on tiny data, so compiling is what takes time."""
    optimized = getattr(request.module, "OPTIMIZED", False)
    jax.config.update("jax_disable_most_optimizations", not optimized)
    yield
    jax.clear_caches()  # each program holds memory maps, and a process may only have so many


@pytest.fixture(autouse=True)
def _figures():
    yield
    plt.close("all")

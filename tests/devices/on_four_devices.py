"""Checks that need four devices, and so a process of their own. Its argument is a dump folder."""

import contextlib
import math
import os
import re
import sys
import warnings
from pathlib import Path

os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + f" --xla_dump_to={sys.argv[1]}"

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import Lasso, Ridge
from tests.truth import close, problem

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)
warnings.simplefilter("ignore", jaxreg.GridEdgeWarning)
AUTO = jax.sharding.Mesh(np.array(jax.devices()), ("rows",))
EXPLICIT = jax.make_mesh((4,), ("rows",))
X, y = problem((404, 7))


def agree(call, mesh, X=X, y=y, wrap=lambda call: call, scope=False):
    expected = call(X, y)
    with jax.set_mesh(mesh) if scope else contextlib.nullcontext():
        found = wrap(call)(*jax.device_put((X, y), jax.NamedSharding(mesh, jax.P("rows"))))
    assert len(found.sharding.device_set) == 4
    close(found, expected, 1e-7)


def errors(penalty, **options):
    return lambda X, y: jaxreg.cv(X, y, penalty, 5, folds=3, **options).error


def slope(X, y):
    return jax.grad(lambda lam: jaxreg.fit(X, y, Ridge(), lam).predict(X).var())(0.05)


agree(errors(Lasso()), AUTO)
agree(lambda X, y: jaxreg.cv(X, y, Lasso(), 5, folds=3).predict(X), EXPLICIT, scope=True)
agree(errors(Lasso()), EXPLICIT, wrap=jax.jit)
agree(errors(Lasso(), loss="binomial"), EXPLICIT, y=y > 2)
agree(lambda X, y: jaxreg.fit(X, y, Ridge(), 0.0).coef, EXPLICIT, X=X[:, [0, *range(6)]])
agree(slope, EXPLICIT)
agree(slope, EXPLICIT, wrap=jax.jit, scope=True)
with pytest.raises(ValueError, match=r"X must be finite.*column 0"):
    jaxreg.fit(jax.device_put(X * np.nan, jax.NamedSharding(AUTO, jax.P("rows"))), y, Lasso(), 1)

Y, columns = problem((404, 7), targets=(8,))[1], jax.P(None, "rows")
by_target = jax.shard_map(
    lambda Y: jaxreg.fit(X, Y, Ridge(), 0.1).coef,
    mesh=AUTO,
    in_specs=columns,
    out_specs=columns,
    check_vma=False,
)
close(jax.jit(by_target)(Y), jaxreg.fit(X, Y, Ridge(), 0.1).coef, 1e-7)

programs = [file.read_text() for file in Path(sys.argv[1]).glob("*after_optimizations.txt")]
gathered = re.findall(r"\[([\d,]+)\]\S* all-gather\(", "\n".join(programs))
assert any("all-reduce" in text for text in programs)
assert all(math.prod(map(int, shape.split(","))) < X.size / 2 for shape in gathered), gathered

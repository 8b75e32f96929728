"""What accelerators would be given. Nothing here runs on one."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg import ElasticNet, Lasso, Ridge
from tests.truth import TALL, WIDE


def predicted(penalty, **options):
    return lambda X, y, lam: jaxreg.fit(X, y, penalty, lam, **options).predict(X)


def chosen(penalty):
    return lambda X, y, lam: jaxreg.path(X, y, penalty, lam * np.ones(12)).select("gcv").coef


def validated(penalty, folds):
    return lambda X, y, lam: jaxreg.cv(X, y, penalty, lam * np.ones(2), folds=folds).error


def minimized(X, y, lam):
    return jaxreg.minimize(lambda x, y: jnp.sum((x - y) ** 4), Lasso(), y, lam, args=(y,)).x


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        (predicted(Lasso(), loss="binomial"), TALL),
        (chosen(ElasticNet()), WIDE),
        (validated(Lasso(), 3), TALL),
        (validated(Ridge(), "loo"), TALL),
        (minimized, TALL),
        (validated(Ridge(), 3), WIDE),
        (validated(Lasso(), "alo"), TALL),
        (predicted(Lasso(), solver="fista"), WIDE),
        (predicted(jaxreg.MCP()), TALL),
        (predicted(jaxreg.GroupLasso([0, 0, 1, 1, 2, 2])), TALL),
        (lambda X, y, lam: predicted(Lasso(), loss="cox")(X, (y, y > 0), lam), TALL),
        (lambda X, y, lam: predicted(Lasso(), loss="multinomial")(X, X[:, :3], lam), TALL),
        (lambda X, y, lam: jaxreg.fit(X, y, Lasso(), bound=lam).coef, TALL),
    ],
)
def test_every_product_asks_for_full_precision(call, shape, monkeypatch):
    monkeypatch.setattr("jaxreg.inputs.strategy.by_device", lambda _: (False, 2**26))
    both = jax.jit(jax.value_and_grad(lambda *args: call(*args).sum(), (0, 1, 2)))
    specs = (jax.ShapeDtypeStruct(x, jnp.float32) for x in (shape, shape[:1], ()))
    text = jax.export.export(both, platforms=["cuda", "tpu"])(*specs).mlir_module()
    products = re.findall(r"stablehlo\.(?:dot|convolution).*", text)
    assert products
    assert not [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line]
    assert "xf64>" not in text

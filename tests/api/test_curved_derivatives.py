"""Derivatives of the curved penalties, of the constraint form and of the relaxed lasso."""

import jax
import numpy as np
import pytest

import jaxreg
from tests.truth import check_derivatives, close, problem, slow

pytestmark = pytest.mark.usefixtures("x64")
LAMS = np.array([0.03, 0.2])


@pytest.mark.parametrize(
    ("make", "parameter", "shape"),
    [
        (jaxreg.MCP, 9.0, (30, 6)),
        slow(lambda _: jaxreg.Bridge(1.5), 0.0, (30, 6)),
        slow(lambda share: jaxreg.GroupLasso(np.arange(36) // 6, share), 0.1, (10, 36)),
    ],
    ids=["MCP", "Bridge", "GroupLasso"],
)
def test_curved_penalties(make, parameter, shape):
    X, y = problem(shape)

    def outputs(args):
        factor = np.eye(6).repeat(shape[1] // 6, 0) @ args["factor"]
        penalty = make(args["parameter"])
        path = jaxreg.path(args["X"], args["y"], penalty, args["lams"], penalty_factor=factor)
        # On wide data a group's df has only 7 digits, which is too few for finite differences.
        return path.coef, path.intercept, path.df * (shape[0] > shape[1])

    factor = np.linspace(0.7, 1.3, 6)
    check_derivatives(
        outputs, {"X": X, "y": y, "lams": LAMS, "parameter": parameter, "factor": factor}
    )


def test_the_constraint_form():
    X, y = problem()

    def outputs(args):
        fit = jaxreg.fit(X, args["y"], jaxreg.Ridge(), bound=args["bound"])
        return fit.coef, fit.lam

    check_derivatives(outputs, {"y": y, "bound": 0.1}, step=1e-6)


@pytest.mark.slow
def test_lambda_is_the_price_of_the_bound():
    X, y = problem()

    def loss(bound):
        fit = jaxreg.fit(X, y, jaxreg.Lasso(), bound=bound)
        return fit.deviance / (2 * len(y)), fit.lam

    slopes, lams = jax.jit(jax.vmap(jax.grad(loss, has_aux=True)))(np.array([0.2, 0.9, 50]))
    close(slopes, -lams)
    assert lams[0] > lams[1] > lams[2] == 0


def test_the_relaxed_lasso():
    X, y = problem()

    def outputs(args):
        return jaxreg.path(args["X"], y, jaxreg.Lasso(), args["lams"], blend=args["blend"]).coef

    check_derivatives(outputs, {"X": X, "lams": LAMS, "blend": 0.3})

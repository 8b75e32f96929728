"""The loop for small Gram matrices."""

import jax
import numpy as np
import pytest

from jaxreg.base.gram import gram_of
from tests.truth import close


@pytest.mark.parametrize("shape", [(1, 1), (7, 24), (12, 25), (5, 49), (40, 128)])
def test_against_numpy_alone_and_in_lanes(shape, x64):
    Z = np.random.default_rng(0).normal(size=(2, *shape))
    found = jax.jit(gram_of)(Z[0])
    close(found, Z[0].T @ Z[0], 1e-13)
    np.testing.assert_array_equal(found, found.T)
    close(jax.jit(jax.vmap(gram_of))(Z), Z.mT @ Z, 1e-13)

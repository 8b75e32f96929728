"""The JAX settings that the package is written for, whatever its caller has chosen."""

import contextlib
from collections.abc import Iterator

import jax


@contextlib.contextmanager
def usual_settings() -> Iterator[None]:
    """A scope that broadcasts and promotes as NumPy does, and where NaN may stand for unknown.

    It holds for one thread, and JAX may call a transformation's rule long after the verb has
    returned. So threads and rules enter it for themselves.
    """
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),
        jax.debug_infs(False),
    ):
        yield

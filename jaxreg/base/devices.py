"""Arrays that are spread over several devices, and perhaps over several processes."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from jaxreg.base.numerics import dot
from jaxreg.base.tree import Record

_STRIP = 2048


def is_tracer(x: Any) -> bool:
    """Whether x stands for a value that is not known yet."""
    return isinstance(x, jax.core.Tracer)


def for_cpu() -> bool:
    """Whether the program that is being traced should have the kernels that suit a CPU."""
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def is_spread(x: Any) -> bool:
    """Whether x lives on more than one device, or stands for an array that does."""
    if is_tracer(x):
        mesh = jax.typeof(x).sharding.mesh
        return any(mesh.shape[name] > 1 for name in (*mesh.auto_axes, *mesh.explicit_axes))
    return isinstance(x, jax.Array) and len(x.sharding.device_set) > 1


def is_resident(x: Any) -> bool:
    """Whether x is a known array that would be dear to fetch: on an accelerator, or spread."""
    if not isinstance(x, jax.Array) or is_tracer(x):
        return False
    return is_spread(x) or any(device.platform != "cpu" for device in x.devices())


def everywhere(x: jax.Array) -> NamedSharding:
    """The sharding that gives each of x's devices a whole copy."""
    assert isinstance(x.sharding, NamedSharding)
    return NamedSharding(x.sharding.mesh, PartitionSpec())


def automatic(x: jax.Array) -> jax.Array:
    """The same shards on Auto axes, where the compiler places each operation by itself."""
    assert isinstance(x.sharding, NamedSharding)
    mesh = x.sharding.mesh
    mesh = mesh.update(axis_types=(AxisType.Auto,) * len(mesh.axis_names))
    shards = [shard.data for shard in x.addressable_shards]
    sharding = NamedSharding(mesh, x.sharding.spec)
    return jax.make_array_from_single_device_arrays(x.shape, sharding, shards)


def on_auto_axes[F: Callable[..., Any]](function: F) -> F:
    """The function, traced on Auto axes where its arguments come on Explicit ones."""

    @functools.wraps(function)
    def wrapped(*args: Any, **options: Any) -> Any:
        given = dict(enumerate(args)) | options
        meshes = [jax.typeof(x).sharding.mesh for value in given.values() for x in _tracers(value)]
        if not (explicit := [mesh for mesh in meshes if mesh.explicit_axes]):
            return function(*args, **options)
        keys = [key for key, x in given.items() if _tracers(x) or is_spread(x)]

        def inside(*arrays: Any) -> Any:
            now = given | dict(zip(keys, arrays, strict=True))
            return function(*(now[i] for i in range(len(args))), **{x: now[x] for x in options})

        with jax.sharding.use_abstract_mesh(explicit[0]):
            return jax.sharding.auto_axes(inside, out_sharding=PartitionSpec())(
                *map(given.get, keys)
            )

    return cast(F, wrapped)


def _tracers(value: Any) -> list[Any]:
    leaves = jax.tree.leaves(value) if isinstance(value, Record) else [value]
    return list(filter(is_tracer, leaves))


def svd(matrix: jax.Array) -> Any:
    """The thin SVD. A tall matrix on several devices is first reduced by a QR on each."""
    (n, p), count = matrix.shape, jax.typeof(matrix).sharding.mesh.size
    if not is_spread(matrix) or n % count or n // count < p:
        return jnp.linalg.svd(matrix, full_matrices=False)
    Q, R = jnp.linalg.qr(matrix.reshape(count, -1, p))
    U, d, V = jnp.linalg.svd(R.reshape(-1, p), full_matrices=False)
    return dot(Q, U.reshape(count, p, p)).reshape(n, p), d, V


def sum_of_strips(
    total: Callable[[jax.Array, jax.Array], jax.Array], X: jax.Array, weight: jax.Array, axis: int
) -> jax.Array:
    """`total(X, weight)`, a sum over this axis of both to which weights of 0 add nothing.

    On one CPU, a long product takes half the time in strips that stay in the caches.
    """
    n = X.shape[axis]
    if n < 4 * _STRIP or is_spread(X) or not for_cpu():
        return total(X, weight)
    size = -(-n // (n // _STRIP))

    def strip(first: Any) -> jax.Array:
        start = jnp.minimum(first, n - size)  # so the last one overlaps
        part, own = (jax.lax.dynamic_slice_in_dim(x, start, size, axis) for x in (X, weight))
        new = start + jax.lax.broadcasted_iota(jnp.int32, own.shape, axis) >= first
        return total(part, jnp.where(new, own, 0))

    zero = jnp.zeros_like(jax.eval_shape(strip, 0))
    return jax.lax.fori_loop(0, -(-n // size), lambda i, sums: sums + strip(i * size), zero)


def on_host(x: Any) -> np.ndarray:
    """All of x as a NumPy array. If other processes hold parts of it, they must all ask."""
    if isinstance(x, jax.Array) and not (x.is_fully_addressable or x.is_fully_replicated):
        with jax.enable_x64(jax.enable_x64.value or x.dtype.itemsize == 8):
            x = jax.device_put(x, everywhere(x))
    return np.asarray(x)

"""The one place that decides whether a call is traced, its precision, and what kind it returns."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.base import devices, progress
from jaxreg.base.control import is_tracer, namespace
from jaxreg.base.programs import jit, trim
from jaxreg.base.settings import usual_settings
from jaxreg.base.threads import in_order, in_threads
from jaxreg.base.tree import Record
from jaxreg.design.sparse import Sparse
from jaxreg.inputs import arrays, sparse


class Boundary(Record):
    """How one call crosses into the core and back.

    Attributes:
        work, result: the dtypes of the arithmetic and of the answer.
        device: where X lives, if it is a JAX array. The answer then goes there too.
        mesh: the Auto mesh of an X that is sharded, in an eager call. Otherwise None.
        bar: whether long work shows its progress.
    """

    traced: bool
    work: np.dtype
    result: np.dtype
    device: Any
    platform: str
    mesh: Any = None
    bar: bool = False

    @property
    def first_device(self) -> Any:
        """A device of this process that does the work."""
        return self.device if self.device and not self.mesh else jax.local_devices()[0]

    def run[T](self, core: Callable[..., T], *args: Any, **statics: Any) -> T:
        """Call the core. Eagerly, it picks its own stages; traced, it is one program."""
        trim()
        if self.traced:
            return _jitted(core, *statics)(*jax.tree.map(self._cast, args), **statics)
        with self._scope(), progress.watched(self.bar):
            args = jax.tree.map(self._cast, args)
            args = args if self.mesh else jax.tree.map(self._placed, args)
            return jax.tree.map(devices.on_host, core(*args, **statics))

    def deliver[T](self, tree: T, writeable: bool = False) -> T:
        """The answer in the caller's precision and kind of array."""

        def convert(x: Any) -> Any:
            if not isinstance(x, np.ndarray | np.generic | jax.Array):
                return x
            x = x.astype(self.result, copy=False) if x.dtype.kind == "f" else x
            if self.traced:
                return jnp.asarray(x)
            if self.device is not None:
                with jax.enable_x64(jax.enable_x64.value or x.dtype == np.float64):
                    return jax.device_put(x, self.device)
            x = np.asarray(x).view()
            x.flags.writeable = writeable
            return x[()]

        return jax.tree.map(convert, tree)

    def shifted(self, array: Any, weight: Any = None) -> tuple[Any, Any]:
        """The array less a typical row, in the working precision, and that row.

        The subtraction comes before the cast, which could otherwise erase a column that lies far
        from zero. The row is a median of medians, so that an outlier costs the others no digits.
        """
        rows = np.arange(array.shape[0])
        if weight is not None and not is_tracer(weight):
            rows = rows[weight > 0]
        rows = rows[np.arange(9) * (len(rows) - 1) // 8]
        if isinstance(array, jax.Array):
            with contextlib.nullcontext() if self.traced else self._scope():
                return _shifted(array, rows, self.work)
        sample = array[rows].toarray() if sparse.is_sparse(array) else array[rows]
        shift = _typical(sample).astype(self.result).astype(self.work)
        if sparse.is_sparse(array):
            array, shift = sparse.shifted(array, shift)
            return Sparse.of(array), shift
        result = arrays.aligned(array.shape, self.work)
        subtract = functools.partial(np.subtract, dtype=np.float64, casting="same_kind")
        step = 1 + len(array) // (1 + array.size // 2**22)
        parts = [slice(i, i + step) for i in range(0, len(array), step)]
        in_threads([functools.partial(subtract, array[i], shift, result[i]) for i in parts])
        return result, shift

    def _cast(self, x: Any) -> Any:
        # A new view, since JAX remembers an array's dtype by its identity, across x64 scopes.
        x = x if is_tracer(x) or devices.is_resident(x) else np.asarray(x).view()
        return x.astype(self.work, copy=False) if x.dtype.kind == "f" else x

    def _placed(self, x: Any) -> Any:
        """On a CPU, `jit` takes a small NumPy array many times over in the time of one transfer."""
        small = self.platform == "cpu" and isinstance(x, np.ndarray) and x.size <= 2**10
        return x if small else jax.device_put(x, self.device)

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(usual_settings())
            stack.enter_context(jax.enable_x64(self.work == np.float64))
            if self.mesh:
                stack.enter_context(jax.set_mesh(self.mesh))
                stack.enter_context(in_order())
            elif self.device:
                stack.enter_context(jax.default_device(self.device))
            yield


def boundary(given: Any, X: Any, *others: Any) -> Boundary:
    """The boundary for a call whose X was `given`, and has been read as the array `X`."""
    traced = _any_tracer((X, others)) or staging()
    on_device = isinstance(given, jax.Array) and not is_tracer(given)
    device = min(given.devices(), key=lambda device: device.id) if on_device else None
    platform = device.platform if device else jax.default_backend()
    default = np.dtype(jax.dtypes.canonicalize_dtype(np.float64))
    work = default if traced else np.dtype(np.float32 if platform == "tpu" else np.float64)
    if jnp.issubdtype(X.dtype, jnp.floating):
        result = np.dtype(np.float32) if X.dtype.itemsize <= 4 else work
    else:
        result = default if on_device else work
    if on_device and not traced and devices.is_spread(X):
        return Boundary(traced, work, result, devices.everywhere(given), platform, X.sharding.mesh)
    return Boundary(traced, work, result, device, platform)


def boundary_with[T](
    capture: Callable[[np.dtype], T], given: Any, X: Any, *others: Any
) -> tuple[Boundary, T]:
    """The boundary, and a user's functions as captured within it. They may close over tracers."""
    edge = boundary(given, X, *others)
    with edge._scope():
        found = capture(edge.work)
    if not edge.traced and _any_tracer(found):
        return boundary_with(capture, given, X, found)
    return edge, found


def staging() -> bool:
    """Whether `jit` is tracing, so that even concrete arrays give tracers."""
    return is_tracer(_constant())


def wants_bar(option: Any) -> bool:
    """The meaning of the `progress` option. None asks for a bar where someone is looking."""
    if arrays.choice("progress", option, [None, True, False]) is None:
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return bool(option)


def _any_tracer(tree: Any) -> bool:
    return any(map(is_tracer, jax.tree.leaves(tree)))


@jit
def _constant() -> bool:
    return True


@functools.cache
def _jitted[T](core: Callable[..., T], *statics: str) -> Callable[..., T]:
    def shielded(*args: Any, **options: Any) -> T:
        # Without the barrier, XLA would evaluate products of constant data while it compiles.
        # One barrier for all would give every leaf a derivative as soon as any has one.
        return core(*jax.tree.map(jax.lax.optimization_barrier, args), **options)

    return jit(shielded, static_argnames=statics)


@functools.partial(jit, static_argnums=2, inline=True)
def _shifted(array: jax.Array, rows: jax.Array, dtype: np.dtype) -> tuple[jax.Array, jax.Array]:
    shift = jax.lax.stop_gradient(_typical(array[rows]).astype(dtype))
    return array - shift, shift


def _typical(sample: Any) -> Any:
    return _middle(*_middle(*sample.reshape(3, 3, *sample.shape[1:])))


def _middle(a: Any, b: Any, c: Any) -> Any:
    xp = namespace(a)
    return xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))

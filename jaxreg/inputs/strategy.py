"""The arguments that say how to solve a problem, and when to stop."""

from typing import Any, get_args

import jax
import numpy as np

from jaxreg.base.control import is_tracer
from jaxreg.inputs import arrays, memory, sparse
from jaxreg.inputs.boundary import Boundary
from jaxreg.inputs.options import Options
from jaxreg.model.curvature import Partition
from jaxreg.model.curved import Bridge, Curved
from jaxreg.model.groups import ElasticNorms, GroupLasso, Norms
from jaxreg.model.losses import Family, Gaussian
from jaxreg.model.penalties import BuiltIn, Elastic, ElasticNet, Lasso, Mix, Ridge
from jaxreg.model.term import Columns
from jaxreg.solvers import ridge
from jaxreg.solvers.plan import GENERAL_SOLVERS, MOST_MOMENTS, Kind, Plan, Solver
from jaxreg.solvers.problem import Limits


def read_plan(
    family: Family,
    penalty: Any,
    lams: Any,
    columns: Columns,
    options: Options,
    edge: Boundary,
    X: Any,
) -> tuple[Plan, Any]:
    """The plan, and the simplest penalty that poses the same problem."""
    solver = arrays.choice("solver", options.get("solver", "auto"), get_args(Solver))
    (n, p), is_sparse = X.shape, sparse.is_sparse(X)
    penalty, shared = _simplest(penalty, columns), options.get("shared_support")
    penalty = _shared(penalty, columns) if shared else penalty
    unpenalized = isinstance(penalty, BuiltIn) and isinstance(lams, np.ndarray) and not lams.any()
    if solver == "auto" and p < n and unpenalized and options.get("blend") is None:
        penalty = Ridge()  # plain least squares, which the SVD solves to the most digits
    bounded, gaussian = columns.lower is not None, isinstance(family, Gaussian) and not shared
    cpu, room = by_device(edge)
    by_moments = gaussian and p <= min(n, MOST_MOMENTS) and columns.free is None
    decomposable = not is_sparse or by_moments or ridge.is_small(n, p)
    leaves_noise = p < n - 1 and (p <= MOST_MOMENTS or not is_sparse)
    flags = bounded, edge.traced, cpu, gaussian, room, is_sparse, decomposable, leaves_noise
    plan = Plan(solver, _kind(penalty), *flags)
    if plan.general and solver not in GENERAL_SOLVERS:
        raise ValueError(f"solver={solver!r} cannot take your own penalty: use 'auto'")
    if not gaussian and solver in ("svd", "homotopy"):
        raise ValueError(f"solver={solver!r} solves only plain least squares: use solver='auto'")
    if solver in ("svd", "homotopy") and not decomposable:
        raise ValueError(f"solver={solver!r} is too dense for this sparse X: use solver='auto'")
    if solver == "svd" and not plan.closed_form:
        raise ValueError("solver='svd' solves only ridge without bounds: use solver='auto'")
    if solver == "homotopy" and plan.kind != "lasso":
        raise ValueError("solver='homotopy' solves only the lasso: use solver='auto'")
    return plan, penalty


def by_device(edge: Boundary) -> tuple[bool, int]:
    """Whether to plan for a CPU, and the room for a batch: its caches, or else device memory."""
    if edge.platform == "cpu":
        return True, 2**22
    return False, memory.capacity(edge.first_device) // 512


def read_limits(tol: Any, max_iter: Any, max_features: Any, edge: Boundary) -> Limits:
    """The limits, with defaults for those that are None."""

    def cap(name: str, value: Any, least: int) -> Any:
        return np.int32(arrays.limit(name, value, least))

    if tol is None:
        tol = 1e-6 if edge.result == np.float64 else 1e-4
    tol = arrays.numbers("tol", tol)
    if tol.ndim or not (is_tracer(tol) or 0 < tol < np.inf):
        raise ValueError(f"tol must be one positive number, got {tol}")
    max_iter = cap("max_iter", 100_000 if max_iter is None else max_iter, 1)
    max_features = None if max_features is None else cap("max_features", max_features, 0)
    return Limits(tol.astype(float), max_iter, max_features)


def _simplest(penalty: Any, columns: Columns) -> Any:
    if isinstance(penalty, Bridge):
        return {1.0: Lasso(), 2.0: Mix(0.0, 2.0)}.get(penalty.q, penalty)
    if isinstance(penalty, Curved):
        return jax.tree.map(lambda x: x * 1.0, penalty)
    if isinstance(penalty, GroupLasso):
        return _norms(penalty, columns)
    if not isinstance(penalty, ElasticNet):
        return penalty
    share = penalty.l1_ratio
    if not is_tracer(share) and share == 1:
        return Lasso()
    if not is_tracer(share) and share == 0 and not penalty.scale_y:
        return Ridge()
    return penalty.replace(l1_ratio=share * 1.0)


def _norms(penalty: GroupLasso, columns: Columns) -> Norms:
    norms, factor = penalty.norms(len(columns.factor)), columns.factor
    ids = norms.groups.ids
    first = np.unique(ids, return_index=True)[1][ids]
    if not is_tracer(factor) and np.any(uneven := factor != factor[first]):
        label = penalty.groups[np.argmax(uneven)]
        raise ValueError(f"penalty_factor must be constant within a group, but varies in {label!r}")
    _check_signs_only(columns, "GroupLasso")
    return norms


def _shared(penalty: Any, columns: Columns) -> Norms:
    """The penalty with each `|c|` replaced by a norm across the outputs."""
    if isinstance(penalty, Norms):
        return penalty
    if not isinstance(penalty, Lasso | ElasticNet):
        raise ValueError("shared_support needs Lasso, GroupLasso, or ElasticNet with an L1 term")
    _check_signs_only(columns, "shared_support")
    ids: Any = np.arange(len(columns.factor), dtype=np.int32)
    l1, l2 = penalty.mix()
    if isinstance(penalty, Lasso):
        return Norms(Partition(ids), np.ones(len(ids)), 0.0)
    return ElasticNorms(Partition(ids), l1 * np.ones(len(ids)), 0.0, l2)


def _check_signs_only(columns: Columns, cause: str) -> None:
    for end in () if columns.lower is None else (columns.lower, columns.upper):
        if is_tracer(end) or np.any(np.isfinite(end) & (end != 0)):
            raise ValueError(f"bounds must be 0 or infinite for {cause}, and not traced")


def _kind(penalty: Any) -> Kind:
    if isinstance(penalty, Curved):
        return "concave" if not penalty.convex else "groups" if penalty.sparse else "bridge"
    if not isinstance(penalty, Elastic):
        return "custom"
    if isinstance(penalty, Lasso):
        return "lasso"
    l1 = penalty.mix()[0]
    return "ridge" if not is_tracer(l1) and l1 == 0 else "elastic"

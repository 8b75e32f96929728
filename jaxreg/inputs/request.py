"""Checking a verb's arguments, and turning them into a job for the core."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxreg.base.control import is_tracer, known, namespace
from jaxreg.base.devices import is_spread
from jaxreg.base.tree import Record
from jaxreg.design.data import Data, Layout
from jaxreg.inputs import arrays, functions, memory, sparse
from jaxreg.inputs.boundary import Boundary, boundary_with, wants_bar
from jaxreg.inputs.data import read_columns, read_weight
from jaxreg.inputs.encoding import Encoding
from jaxreg.inputs.options import Options, check_names
from jaxreg.inputs.response import Outcome, essentials, read_loss, read_outcome
from jaxreg.inputs.source import Source, read_source
from jaxreg.inputs.strategy import read_limits, read_plan
from jaxreg.inputs.streams import Folding
from jaxreg.model.groups import GroupLasso
from jaxreg.model.losses import Family, Gaussian
from jaxreg.model.penalties import BuiltIn, Lasso
from jaxreg.model.term import Columns
from jaxreg.selection.model import Job


class Request(Record):
    """A checked call.

    Attributes:
        fold_ids: the folds of stand-in rows, which were settled in reading X. Otherwise None.
        order: takes the job's falling lambdas back to the order given. None if it is the same.
        classes: the labels of a classifier's y.
        interpolates: whether there are enough columns to fit the rows exactly.
    """

    job: Job
    boundary: Boundary
    penalty: Any
    encoding: Encoding
    target_names: tuple[str, ...] | None
    has_offset: bool
    fold_ids: Any
    order: Any
    classes: tuple[Any, ...] | None
    interpolates: bool

    @property
    def targets(self) -> int | None:
        """The number of targets, or None if there is just one problem."""
        return self.job.data.targets

    def named(self, columns: np.ndarray) -> tuple[Any, ...]:
        """The labels of these columns, given as a mask or as indices."""
        indices = np.flatnonzero(columns) if columns.dtype == bool else columns
        return tuple(self.encoding.labels[j] for j in indices.tolist())

    def eager(self, verb: str) -> Request:
        """The call, if it suits a verb that cannot be traced."""
        if self.boundary.traced:
            raise TypeError(f"{verb} cannot run under jit, vmap or grad, as fit, path and cv can")
        return self

    def plain(self, verb: str) -> Request:
        """The same, for one that also takes only one target."""
        if self.eager(verb).targets is not None:
            raise ValueError(f"y has {self.targets} targets, but {verb} takes one")
        return self


def request(X: Any, y: Any, penalty: Any, *args: Any, **options: Any) -> Request:
    """The one of `requests` for a single penalty."""
    return requests(X, y, [penalty], *args, **options)[0]


def requests(
    X: Any,
    y: Any,
    penalties: Sequence[Any],
    lams: Any,
    options: Options,
    *others: Any,
    folding: Folding | None = None,
    max_features: int | None = None,
    several_blends: bool = False,
) -> list[Request]:
    """Check everything, and give a call for each penalty, all over one copy of the data.

    `lams` is a count, or has shape (L,) or (L, T). `others` may be traced.
    """
    check_names(options)
    loss = options.get("loss", "gaussian")
    family, shared = read_loss(loss), _flag(options, "shared_support", False)
    centred = _flag(options, "fit_intercept") or not family.has_level
    for penalty in penalties:
        functions.check_penalty(penalty)
    source = read_source(X, y, isinstance(family, Gaussian), centred, options, folding or Folding())
    X, encoding, (n, p) = source.X, source.encoding, source.X.shape
    penalties = [_by_column(penalty, encoding) for penalty in penalties]
    parts = functions.of_regression(family, loss, penalties, isinstance(lams, int))
    outcome = read_outcome(family, source.y, source.offset, n, shared)
    y, weight = outcome.y, read_weight(source.weight, n)
    columns = read_columns(options.get("penalty_factor"), options.get("bounds"), encoding)
    blends = _blends(options.get("blend"), several_blends)
    others = (y, outcome.offset, weight, columns, lams, blends, options.get("tol"), *others)
    others += (folding.folds,) if folding and is_tracer(folding.folds) else ()
    edge, (family, captured) = boundary_with(
        lambda x: parts(p, x), source.given, source.like, others
    )
    edge = edge.replace(bar=wants_bar(options.get("progress")))

    targets = () if outcome.joint else y.shape[1:]
    count, lams, order = (lams, None, None) if isinstance(lams, int) else _falling(lams, targets)
    plans, simplest = zip(
        *(read_plan(family, x, lams, columns, options, edge, X) for x in captured), strict=True
    )
    if not plans[0].gaussian and isinstance(lams, np.ndarray) and not lams.all():
        columns = columns.replace(free=np.arange(p))
    if blends is not None and not all(plan.relaxable for plan in plans):
        raise ValueError("blend needs the Gaussian loss, a built-in sparse penalty, and no bounds")
    if not edge.traced and (folding is None or folding.keep_path or not targets):
        size = 8 * count * np.size(blends) * p * (y.size // n) * (len(plans) + 1)  # and a stack
        memory.check(size, "the path's coefficients", "use fewer lams, or fewer targets at a time")
    limits = read_limits(options.get("tol"), options.get("max_iter"), max_features, edge)

    flags = centred, _flag(options, "standardize")
    data = _data(edge, source._replace(weight=weight), family, outcome, columns, *flags)
    data = _spoiled(data, lams, blends, simplest, family)
    jobs = [
        Job(data, family, penalty, lams, limits, plan, count, blends)
        for penalty, plan in zip(simplest, plans, strict=True)
    ]
    if is_tracer(X) and all(job.tall for job in jobs):  # second moments read X once, in blocks
        data = data.replace(X=X.astype(edge.work), unshifted=True)

    labels = encoding, source.target_names, source.has_offset, source.fold_ids
    rest = *labels, order, outcome.classes, _interpolates(data)
    return [
        Request(job.replace(data=data), edge, penalty, *rest)
        for job, penalty in zip(jobs, penalties, strict=True)
    ]


def least_squares_request(verb: str, X: Any, y: Any, options: Options) -> Request:
    """The call of a verb that has no penalty."""
    check_names(options, ("sample_weight", "offset", "fit_intercept", "progress"))
    if sparse.is_sparse(X):
        raise ValueError(f"X is a sparse matrix, but {verb} works on dense ones: pass .toarray()")
    call = request(X, y, Lasso(), np.ones(1), {**options, "standardize": False})
    return call.plain(verb).replace(penalty=None)


def grid(lams: Any, name: str = "lams") -> Any:
    """The `lams` argument: a count, or an array of values."""
    if isinstance(lams, int | np.integer):
        return arrays.whole_number(f"{name}, as a count,", lams, 1)
    values = lambdas(name, lams)
    if values.size == 0 or values.ndim > 2:
        raise ValueError(f"{name} must be a count or a list of values, got shape {values.shape}")
    return values.reshape(1) if values.ndim == 0 else values


def lambdas(name: str, value: Any) -> Any:
    """Finite lambdas that are not negative."""
    values = arrays.finite(name, arrays.not_negative(name, arrays.numbers(name, value)))
    return values.astype(float)


def _data(
    edge: Boundary,
    source: Source,
    family: Family,
    outcome: Outcome,
    columns: Columns,
    intercept: bool,
    standardize: bool,
) -> Data:
    """The data set, shifted and in the working precision."""
    X, weight, (y, offset, classes, joint, outputs) = source.X, source.weight, outcome
    for kind, present in essentials(family, y.T, classes).items():
        if not is_tracer(weight) and not np.all(present @ weight):
            raise ValueError(f"y has no rows {kind}{'' if weight.all() else ' that have weight'}")
    if not (edge.traced or edge.mesh or sparse.is_sparse(X)):
        size, advice = edge.work.itemsize * X.size, "shard it, or use fewer rows at a time"
        memory.check(size, "the device's working copy of X", advice, edge.first_device)
    shifted, x_shift = edge.shifted(X, weight)
    y_shift = np.zeros(() if joint else y.shape[1:])
    y, y_shift = edge.shifted(y, weight) if family.location else (y, y_shift)
    single = edge.result == source.like.dtype == np.float32
    resolution = np.finfo(np.float32 if single else float).eps
    layout = Layout(x_shift, y_shift, columns, resolution, X.shape[1], intercept, standardize)
    data = Data(shifted, y.T, weight, layout, offset if offset is None else offset.T)
    return data.replace(counts=source.counts, sharded=is_spread(X), joint=joint, outputs=outputs)


def _interpolates(data: Data) -> bool:
    weight, factor = data.weight, data.layout.columns.factor
    rows = len(weight) if is_tracer(weight) else np.count_nonzero(weight)
    rows = rows if data.counts is None else data.counts.sum()
    usable = len(factor) if is_tracer(factor) else np.isfinite(known(factor)).sum()
    return bool(usable >= rows - 1)


def _by_column(penalty: Any, encoding: Encoding) -> Any:
    if not isinstance(penalty, GroupLasso):
        return penalty
    groups = encoding.terms if penalty.groups is None else penalty.groups
    return penalty.replace(
        groups=tuple(encoding.spread("groups", groups, penalty.names)), names=None
    )


def _blends(value: Any, several: bool) -> Any:
    if value is None:
        return None
    blends = arrays.numbers("blend", value)
    shaped = blends.ndim <= several and blends.size and blends.dtype != bool
    if not shaped or not (is_tracer(blends) or np.all((blends >= 0) & (blends <= 1))):
        kind = "a number, or a list of numbers," if several else "one number"
        raise ValueError(f"blend must be {kind} from 0 to 1, got {value!r}")
    return namespace(blends).sort(blends.astype(float).ravel())[::-1]


def _spoiled(data: Data, lams: Any, blends: Any, penalties: Any, family: Family) -> Data:
    """With NaN for y, if a traced value fails the check that a concrete one would have had."""
    y, weight, columns = data.y, data.weight, data.layout.columns
    room = None if columns.lower is None else columns.upper - columns.lower
    mix = [x for penalty in penalties if isinstance(penalty, BuiltIn) for x in penalty.margins()]
    positive: list[Any] = [weight, columns.factor, room, lams, *mix, *family.margins(y.T)]
    positive += [] if blends is None else [blends * (1 - blends)]
    checks = [jnp.all(x >= 0) for x in positive if is_tracer(x)]
    checks += [weight.any()] if is_tracer(weight) else []
    return data.replace(y=jnp.where(jnp.stack(checks).all(), y, jnp.nan)) if checks else data


def _falling(lams: Any, targets: tuple[int, ...]) -> tuple[int, Any, Any]:
    """Their count, the lambdas falling along their last axis, and the order that undoes that."""
    if lams.shape[1:] == (1,):
        lams = lams[:, 0]
    if lams.ndim == 2 and lams.shape[1:] != targets:
        raise ValueError(
            f"lam has {lams.shape[1]} values side by side, which must be one for each target, but "
            f"y has {targets[0] if targets else 1}. For several lambdas, use path"
        )
    if len(lams) == 1 or (not is_tracer(lams) and np.all(lams[:-1] >= lams[1:])):
        return len(lams), lams.T, None
    xp = namespace(lams)
    falling = xp.argsort(-lams, 0)
    return len(lams), xp.take_along_axis(lams, falling, 0).T, xp.argsort(falling, 0)


def _flag(options: Options, name: str, default: bool = True) -> bool:
    return bool(arrays.choice(name, options.get(name, default), [True, False]))

"""From the core's arrays to results, with a warning where an answer is not certified."""

from typing import Any

import numpy as np

from jaxreg.base.control import namespace
from jaxreg.base.warn import warn
from jaxreg.inputs.boundary import Boundary
from jaxreg.inputs.request import Request
from jaxreg.results.path import Path
from jaxreg.selection.cross_validation import Scores
from jaxreg.selection.paths import Estimates, Overall
from jaxreg.solvers.problem import Limits

_NO_MINIMUM = (
    ". If unpenalized columns can fit some rows perfectly, as with separable classes, there is no "
    "minimum: penalize them"
)


class ConvergenceWarning(UserWarning):
    """Some answers did not reach `tol`. Their `converged` flag is False."""


def arrange(call: Request, x: Any, axis: int = 0, reorder: bool = True) -> Any:
    """Move the core's target axis to the end, and put the lambda axis in the order given."""
    if x is None:
        return None
    xp, order = namespace(x, call.order), call.order
    x = x if call.targets is None else xp.moveaxis(x, 0, -1)
    if order is None or not reorder:
        return x
    if call.job.blends is not None:  # each blend has all the lambdas
        order = xp.concatenate([order + g * len(order) for g in range(len(call.job.blends))])
    shape = [1] * x.ndim
    shape[-1] = order.shape[1] if order.ndim == 2 else 1
    shape[axis] = len(order)
    return xp.take_along_axis(x, order.reshape(shape), axis)


def build_path(call: Request, estimates: Estimates, overall: Overall, reorder: bool = True) -> Path:
    """The path, without any padding, and still in the working precision."""
    (n, p), blends, blend = call.job.data.X.shape, call.job.blends, None
    if blends is not None:
        xp = namespace(blends)
        blend = xp.broadcast_to(xp.repeat(blends, call.job.count), estimates.lams.shape)
    fields = {name: arrange(call, x, reorder=reorder) for name, x in vars(estimates).items()}
    fields |= vars(overall)
    within = {"coef": np.s_[:, :p], "centre": np.s_[:p], "scale": np.s_[:p]}
    within |= {"shrinkage": np.s_[:, : min(n, p)], "singular_values": np.s_[: min(n, p)]}
    fields |= {name: fields[name][at] for name, at in within.items() if fields[name] is not None}
    return Path(
        blend=arrange(call, blend),
        **fields,
        penalty=call.penalty,
        encoding=call.encoding,
        target_names=call.target_names,
        n_targets=call.targets,
        has_offset=call.has_offset,
        interpolates=call.interpolates,
        loss=call.job.loss.name,
        classes=call.classes,
        n_outputs=call.job.data.outputs,
        has_df=not call.job.plan.general and bool(call.job.loss.dual),
        sparse=not call.job.plan.dense,
    )


def build_scores(call: Request, scores: Scores) -> Scores:
    """The same for the scores of cross-validation."""
    by_lambda = {name: arrange(call, getattr(scores, name)) for name in ("lams", "error", "se")}
    errors, gap, kept = (
        arrange(call, x, axis=1) for x in (scores.fold_errors, scores.gap, scores.predictions)
    )
    kept = kept if kept is None else kept[: len(call.job.data.weight)]
    return Scores(**by_lambda, fold_errors=errors, gap=gap, predictions=kept)


def warn_unconverged(call: Request, *gaps: Any) -> None:
    """Warn the verb's caller, unless the call is traced."""
    hint = _NO_MINIMUM if call.job.loss.likelihood else ""
    warn_beyond(call.boundary, call.job.limits, call.job.plan.solver, gaps, hint)


def warn_beyond(edge: Boundary, limits: Limits, solver: str, gaps: Any, hint: str = "") -> None:
    """The same, for a call that is not a regression."""
    if edge.traced:
        return
    if failed := sum(np.count_nonzero(~(gap <= limits.tol)) for gap in gaps):
        worst = np.max([np.max(gap) for gap in gaps])
        advice = " or tol" if solver == "auto" else ", or use solver='auto'"
        warn(
            f"{failed} of {sum(gap.size for gap in gaps)} fits did not converge: the worst gap is "
            f"{worst:.1e} and tol is {limits.tol:.1e}. See `converged` and `gap`; "
            f"raise max_iter{advice}{hint}",
            ConvergenceWarning,
        )

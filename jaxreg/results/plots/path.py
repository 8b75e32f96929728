"""From the arguments of `Path.plot` to a figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxreg.inputs import arrays
from jaxreg.results.fit import Fit
from jaxreg.results.plots import curves, lines
from jaxreg.results.plots.axes import Axis
from jaxreg.selection.rules import CRITERIA
lazy from jaxreg.results.path import Path

_AGAINST = {"lam": "lambda", "df": "degrees of freedom", "norm": "L1 norm"}
_SPELLED = {"aicc": "AICc", "cp": "Cp", "df": _AGAINST["df"], "deviance": "deviance"}


def draw(
    path: Path,
    kind: str,
    against: str | None,
    mark: Any,
    max_labels: int,
    target: Any,
    ax: Axes | None,
    **options: Any,
) -> Axes:
    """The figure."""
    df = ["df"] * path.has_df
    arrays.choice("kind", kind, ["coef", *df, "rss", "deviance", *CRITERIA, *path._ridge_plots()])
    against = against or ("norm" if path._piecewise_linear else "lam")
    arrays.choice("against", against, ["lam", *df, "norm"])
    for name in options:
        arrays.choice("an option of plot", name, ["sigma2", "gamma"])

    (coef, ylabel), lams = path._standardized(target), path._of_target(path.lams, target)
    order = np.argsort(-lams, kind="stable")
    order = order[np.isfinite(coef[order]).all(1)]

    def along(field: Any) -> np.ndarray:
        return path._of_target(field, target)[order]

    coef, lams = coef[order], lams[order]
    x = {"lam": lams, "df": along(path.df), "norm": np.abs(coef).sum(1)}[against]
    axis = Axis(_AGAINST[against], x, log=against == "lam" and not path._piecewise_linear)
    marks = {
        label: float(path._of_target(lam, target)) for label, lam in _marks(path, mark, options)
    }
    if against != "lam":
        marks = {label: np.interp(-lam, -lams, x) for label, lam in marks.items()}

    if kind == "shrinkage":
        return lines.shrinkage(ax, axis, along(path.shrinkage), marks)
    if kind != "coef":
        y = (
            path.criterion(kind, **options)
            if kind in CRITERIA
            else path.df
            if kind == "df"
            else path.deviance
        )
        return curves.curve(ax, axis, along(y), _spelled(kind), marks)
    most = arrays.whole_number("max_labels", max_labels, 0)
    ax = lines.coefficients(ax, axis, coef, ylabel, path._column_names(), most, marks)
    if path._piecewise_linear:
        lines.knots(ax, x)
    return ax


def _marks(path: Path, mark: Any, options: dict[str, Any]) -> list[tuple[str, Any]]:
    """A label and a lambda, for each target, for each model to mark."""
    if isinstance(mark, Mapping):
        return list(mark.items())
    found = []
    for item in [] if mark is None else mark if isinstance(mark, list | tuple) else [mark]:
        if isinstance(item, str):
            found.append((_spelled(item), path.select(item, **options).lam))
        elif isinstance(item, Fit):
            found.append(
                (f"lambda = {np.max(item.lam):.3g}" if not item.n_targets else "chosen", item.lam)
            )
        else:
            lam = arrays.amount("mark, as a lambda,", item)
            found.append((f"lambda = {lam:.3g}", np.full(path.lams.shape[1:], lam)))
    return found


def _spelled(name: str) -> str:
    return _SPELLED.get(name, name.upper())

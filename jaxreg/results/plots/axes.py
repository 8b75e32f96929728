"""What all the figures share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import LogLocator

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # names are never read as TeX
GREY = "0.45"


class Axis(NamedTuple):
    """The horizontal axis: its label, each model's place, and whether it is logarithmic."""

    label: str
    x: np.ndarray
    log: bool = False


def start(ax: Axes | None, axis: Axis, ylabel: str) -> Axes:
    """The axes, labelled. A lambda of 0 gets a linear stretch at the end of a logarithmic axis."""
    if ax is None:
        ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise ValueError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    if axis.log and np.all(axis.x > 0):
        ax.set_xscale("log")
        if axis.x.max() < 30 * axis.x.min():  # too short a span for powers of ten
            ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        ax.xaxis.set_minor_formatter("")
    elif axis.log and np.any(axis.x > 0):
        ax.set_xscale("symlog", linthresh=axis.x[axis.x > 0].min(), linscale=0.3)
    elif axis.x.dtype.kind in "iu":
        ax.locator_params("x", integer=True)
    ax.set_xlabel(axis.label, **PLAIN)
    ax.set_ylabel(ylabel, **PLAIN)
    return ax


def mark(ax: Axes, places: Mapping[str, float]) -> None:
    """A vertical line for each chosen model, and a legend of all that has a label."""
    for i, (label, x) in enumerate(places.items()):
        ax.axvline(x, color="0.2", linewidth=1, linestyle=["--", ":", "-."][i % 3], label=label)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="small", edgecolor="none")


def short(name: Any, most: int = 24) -> str:
    """A name that leaves room for the figure."""
    name = str(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def fitting(ax: Axes, ems: float, across: bool = True) -> float:
    """How many things of this size, in small type, fit across the axes or up them."""
    points = (ax.bbox.width if across else ax.bbox.height) * 72 / ax.figure.dpi
    return points / (ems * FontProperties(size="small").get_size_in_points())


def above(ax: Axes, x: np.ndarray, texts: np.ndarray, label: str) -> None:
    """Ticks along the top, at as many of the places as have room."""
    ax.autoscale_view()
    across = (ax.transScale + ax.transLimits).transform(np.column_stack([x, 0 * x]))[:, 0]
    most = fitting(ax, 0.6 * max(len(str(text)) for text in texts) + 1.2)
    kept: list[int] = []
    for i in np.argsort(across, kind="stable"):
        if not kept or across[i] - across[kept[-1]] >= 1 / most:
            kept.append(i)
    top = ax.secondary_xaxis("top")
    top.set_xticks(x[kept], [str(text) for text in texts[kept]], fontsize="small")
    top.minorticks_off()
    top.set_xlabel(label, fontsize="small")

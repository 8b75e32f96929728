"""One value for each model: errors, criteria and traces. And one model's coefficients."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from jaxreg.results.plots.axes import GREY, PLAIN, Axis, above, fitting, mark, short, start


def curve(
    ax: Axes | None,
    axis: Axis,
    y: np.ndarray,
    ylabel: str,
    marks: Mapping[str, float],
    se: np.ndarray | None = None,
    nonzero: np.ndarray | None = None,
) -> Axes:
    """The curve, within a band of one standard error, under its counts of nonzero coefficients."""
    ax, y = start(ax, axis, ylabel), np.where(np.isfinite(y), y, np.nan)
    (line,) = ax.plot(axis.x, y, marker="o" if len(y) <= 40 else None, markersize=3.5)
    if se is not None:
        colour, label = line.get_color(), "± 1 standard error"
        ax.fill_between(axis.x, y - se, y + se, color=colour, alpha=0.2, linewidth=0, label=label)
    ax.xaxis.set_inverted(bool(axis.x[-1] < axis.x[0]))
    mark(ax, marks)
    if nonzero is not None:
        above(ax, axis.x, nonzero, "nonzero coefficients")
    return ax


def trace(ax: Axes | None, y: np.ndarray, ylabel: str, moves: Sequence[str]) -> Axes:
    """A value after each move, with as many of the moves named as have room."""
    axis = Axis("step", np.arange(len(y)))
    ax = curve(ax, axis, y, ylabel, {})
    shown = slice(None, None, math.ceil(len(y) / fitting(ax, 1.8)))
    names = [short(move) for move in moves[shown]]
    ax.set_xticks(axis.x[shown], names, rotation=45, ha="right", rotation_mode="anchor", **PLAIN)
    ax.tick_params("x", labelsize="small")
    return ax


def bars(ax: Axes | None, values: np.ndarray, label: str, names: Sequence[str], most: int) -> Axes:
    """The largest values that are not zero, from the top down."""
    count = np.count_nonzero(values)
    shown = np.argsort(-np.abs(values), kind="stable")[: min(count, most)]
    ax = start(ax, Axis(label, values), f"the largest {most} of {count}" if count > most else "")
    ax.barh(range(len(shown)), values[shown])
    ax.set_yticks(range(len(shown)), [short(names[j]) for j in shown], fontsize="small", **PLAIN)
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.yaxis.set_inverted(True)
    return ax

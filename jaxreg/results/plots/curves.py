"""One value for each model: errors, criteria and traces. And one model's coefficients."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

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


def several(ax: Axes | None, xlabel: str, ylabel: str, lines: Sequence[tuple[Any, ...]]) -> Axes:
    """Curves as (name, x, loss, y, se), each with an error bar at its least loss."""
    places = np.concatenate([line[1] for line in lines])
    log = xlabel == "lambda" or np.nanmax(places) > 50 * max(np.nanmin(places), 1)
    ax = start(ax, Axis(xlabel, places, log), ylabel)
    for name, x, loss, y, se in lines:
        (line,) = ax.plot(x, np.where(np.isfinite(y), y, np.nan), label=short(name, 40))
        i = np.argmin(np.nan_to_num(loss, nan=np.inf))
        ax.errorbar(x[i], y[i], se[i], marker="o", markersize=4, capsize=3, color=line.get_color())
    for text in ax.legend(loc="best", fontsize="small", edgecolor="none").get_texts():
        text.set(**PLAIN)
    return ax


def ranked(
    ax: Axes | None,
    label: str,
    names: Sequence[str],
    values: np.ndarray,
    ends: tuple[np.ndarray, np.ndarray],
    chosen: np.ndarray,
    line: float,
) -> Axes:
    """A dot on a stroke for each name, from the top down, against a line. Some are `chosen`."""
    ax, rows = start(ax, Axis(label, values), ""), np.arange(len(names))
    colours = np.where(chosen, "C0", GREY).tolist()
    ax.hlines(rows, *ends, colors=colours, linewidth=1.2)
    ax.scatter(values, rows, 18, colours, zorder=3)
    ax.axvline(line, color="0.2", linewidth=1, linestyle="--")
    ax.set_yticks(rows, [short(name) for name in names], fontsize="small", **PLAIN)
    ax.yaxis.set_inverted(True)
    return ax

"""Many lines along a path: coefficients, and ridge's shrinkage factors."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
lazy from scipy.optimize import isotonic_regression

from jaxreg.results.plots.axes import GREY, PLAIN, Axis, above, fitting, mark, short, start


def coefficients(
    ax: Axes | None,
    axis: Axis,
    coef: np.ndarray,
    ylabel: str,
    names: Sequence[str],
    max_labels: int,
    marks: Mapping[str, float],
) -> Axes:
    """A line for each column of coef (L, p). The largest are coloured, and named at their ends.

    The rows run from the most penalized model to the least, which is drawn on the right.
    """
    ax, size = start(ax, axis, ylabel), np.abs(coef).max(0)
    ranked = np.argsort(-size, kind="stable")[: np.count_nonzero(size)]
    named, others = ranked[:max_labels], ranked[max_labels:]
    ax.axhline(0, color=GREY, linewidth=0.6)
    _bundle(ax, axis.x, coef[:, others], color="0.75", linewidth=0.6)
    dot = "o" if len(coef) == 1 else None
    lines = [ax.plot(axis.x, coef[:, j], linewidth=1.4, marker=dot)[0] for j in named]
    ax.margins(x=0.015)
    ax.xaxis.set_inverted(bool(axis.x[-1] < axis.x[0]))
    mark(ax, marks)

    low, high = ax.get_ylim()
    room = 1 / fitting(ax, 1.25, across=False)
    heights = _apart((coef[-1, named] - low) / (high - low), room)
    for j, line, height in zip(named, lines, heights, strict=True):
        ax.annotate(
            short(names[j]),
            (axis.x[-1], coef[-1, j]),
            (1.04, height),
            textcoords="axes fraction",
            color=line.get_color(),
            fontsize="small",
            va="center",
            annotation_clip=False,
            arrowprops={
                "arrowstyle": "-",
                "color": line.get_color(),
                "linewidth": 0.5,
                "relpos": (0, 0.5),
                "patchA": None,
            },
            **PLAIN,
        )
    return ax


def knots(ax: Axes, x: np.ndarray) -> None:
    """A faint line at each knot, and their numbers along the top."""
    style = {"color": "0.88", "linewidth": 0.6 if len(x) < 60 else 0.25, "zorder": 0}
    ax.vlines(x, 0, 1, transform=ax.get_xaxis_transform(), **style)  # type: ignore[arg-type]
    above(ax, x, np.arange(len(x)), "knot")


def shrinkage(ax: Axes | None, axis: Axis, factors: np.ndarray, marks: Mapping[str, float]) -> Axes:
    """A line for each principal direction, from dark for the strongest to light."""
    ax = start(ax, axis, "shrinkage factor")
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, factors.shape[1]))
    _bundle(ax, axis.x, factors, colors=colours, linewidth=1.3 if len(colours) < 20 else 0.5)
    ax.margins(x=0.015)
    ax.set_ylim(-0.02, 1.02)
    ax.xaxis.set_inverted(bool(axis.x[-1] < axis.x[0]))
    mark(ax, marks)
    return ax


def _bundle(ax: Axes, x: np.ndarray, columns: np.ndarray, **style: object) -> None:
    """Thousands of lines as one artist, which a vector file holds as an image."""
    points = np.stack(np.broadcast_arrays(x, columns.T), -1)
    lines = LineCollection(list(points), rasterized=len(points) > 300, zorder=1)
    lines.set(**style)
    ax.add_collection(lines, autolim=False)
    ax.update_datalim(points.reshape(-1, 2))
    ax.autoscale_view()


def _apart(heights: np.ndarray, room: float) -> np.ndarray:
    """The nearest heights from 0 to 1 that keep their order, and are `room` apart."""
    if not len(heights):
        return heights
    order, steps = np.argsort(heights), min(room, 1 / len(heights)) * np.arange(len(heights))
    base = isotonic_regression(heights[order] - steps).x.clip(0, 1 - steps[-1])
    return (base + steps)[np.argsort(order)]

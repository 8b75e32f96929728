"""Intervals and p-values, and their adjustment for testing many coefficients."""

from typing import Any

import numpy as np
lazy from scipy.special import stdtr, stdtrit

METHODS = ("holm", "bh", "by")


def student(coef: np.ndarray, se: np.ndarray, df: Any, level: float) -> tuple[Any, Any, Any]:
    """The ends of the intervals, and the two-sided p-values against 0."""
    half = stdtrit(df, (1 + level) / 2) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(coef == 0, 0, np.abs(coef) / se)
    return coef - half, coef + half, 2 * stdtr(df, -size)


def adjusted(p: np.ndarray, method: str) -> np.ndarray:
    """Holm's step-down p-values, or the step-up ones of Benjamini with Hochberg or Yekutieli."""
    order, rank = np.argsort(p), np.arange(1, len(p) + 1)
    if method == "holm":
        scaled = np.maximum.accumulate(p[order] * rank[::-1])
    else:
        scaled = np.minimum.accumulate((p[order] * len(p) / rank)[::-1])[::-1]
        scaled = scaled * (np.sum(1 / rank) if method == "by" else 1)
    return np.minimum(scaled, 1)[np.argsort(order)]

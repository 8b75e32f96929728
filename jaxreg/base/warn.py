"""Warnings that point at the user's line, however deep in the package they arise."""

import sys
import traceback
import warnings

_INSIDE = ("jaxreg", "contextlib", "sklearn")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first frame outside this package and what wraps its functions."""
    stack = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "").split(".")[0] for frame, _ in stack)
    outside = (depth for depth, name in enumerate(modules, 1) if name not in _INSIDE)
    warnings.warn(message, category, stacklevel=next(outside, 1))

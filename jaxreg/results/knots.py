"""The result of `lars`."""

import dataclasses
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from jaxreg.base.tree import static
from jaxreg.inputs.boundary import boundary
from jaxreg.inputs.request import lambdas
from jaxreg.results.path import Path
from jaxreg.results.text import Summary, more


class Action(NamedTuple):
    """The columns that enter and leave at a knot: names for a data frame, and else indices."""

    add: tuple[Any, ...]
    drop: tuple[Any, ...]

    def __str__(self) -> str:
        return " ".join([*(f"+{x}" for x in self.add), *(f"-{x}" for x in self.drop)])


class Knots(Path):
    """A path whose `lams` are all its knots. `actions[k]` is what happens at `lams[k]`.

    The last knot has no action. `df` at a knot is that of the stretch that leads up to it.
    """

    actions: tuple[Action, ...] = static()

    _piecewise_linear = True

    def at(self, lam: Any) -> Any:
        """The exact `Fit` at any lambda, or the `Path` at several."""
        edge, lam = boundary(self.coef, self.coef, lam), lambdas("lam", lam)
        if edge.traced:
            raise TypeError("at cannot run under jit, vmap or grad: use fit or path instead")
        if lam.ndim > 1 or not lam.size:
            raise ValueError(f"lam must be one number or a list of them, got shape {lam.shape}")
        path = self._as_path()._along_lambdas(np.asarray)
        knots, wanted = path.lams.astype(float), np.ravel(lam)
        if wanted.min() < knots[-1]:
            raise ValueError(f"lam is below the last knot, {knots[-1]:g}: raise max_steps")
        after = np.sum(knots > wanted[:, None], 1)
        high, low = (path._along_lambdas(itemgetter(i)) for i in ((after - 1).clip(0), after))

        def between(name: str, power: int = 1) -> Any:
            here, top, bottom = (x.astype(float) ** power for x in (wanted, high.lams, low.lams))
            share = (here - bottom) / np.where(top > bottom, top - bottom, np.inf)
            return getattr(low, name) + ((getattr(high, name) - getattr(low, name)).T * share).T

        found = low.replace(
            **{name: between(name) for name in ("coef", "intercept", "level")},
            lams=wanted,
            deviance=between("deviance", power=2),
            gap=np.maximum(high.gap, low.gap),
            converged=high.converged & low.converged,
        )
        return edge.deliver(found if lam.ndim else found[0])

    def summary(self, max_rows: int = 30) -> Summary:
        """A table of the first knots."""
        columns = [np.asarray(x) for x in (self.lams, self.df, self.deviance)]
        actions = [*map(str, self.actions), ""]
        rows = [[i, *(x[i] for x in columns), actions[i]] for i in range(len(self))[:max_rows]]
        notes = [more(len(self) - max_rows, "more knots")]
        return Summary.of(repr(self), ["", "lam", "df", "RSS", "action"], rows, notes)

    def _statistics(self) -> dict[str, Any]:
        return super()._statistics() | {"action": [*map(str, self.actions), ""]}

    def __getitem__(self, index: Any) -> Any:
        return self._as_path()[index]

    def _as_path(self) -> Path:
        return Path(**{field.name: getattr(self, field.name) for field in dataclasses.fields(Path)})

"""The result of `stepwise`."""

import itertools
from typing import Any, Literal

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.base.tree import static
from jaxreg.inputs import arrays
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.report import Report
from jaxreg.results.text import Summary, cell, more
from jaxreg.selection.stepwise import Table
lazy from jaxreg.results.plots import curves

_SATURATED = (
    "The search stopped short of fitting the rows exactly. The criterion rewards such a fit: pass "
    "sigma2 or max_steps, or cross-validate a lasso."
)


class Step(Table, Report):
    """One model on the way, and its table of moves from the best to the worst.

    `moves` names the rows. `df` and `sum_of_squares` say how much each changes the model, and `rss`
    and `criterion` where it leads.
    """

    names: tuple[Any, ...] = static()

    @property
    def terms(self) -> tuple[Any, ...]:
        """The terms in this model."""
        return tuple(itertools.compress(self.names, np.asarray(self.model)))

    @property
    def moves(self) -> list[str]:
        """Each row's move: `"+ term"`, `"- term"` or `"<none>"`."""
        signs = np.where(self.model, "-", "+")
        return [f"{signs[t]} {self.names[t]}" if t >= 0 else "<none>" for t in self.term.tolist()]

    def summary(self, max_rows: int = 30) -> Summary:
        """The table's best rows."""
        columns = map(np.asarray, (self.df, self.sum_of_squares, self.rss, self.criterion))
        rows = [
            [move, *(["", ""] if move == "<none>" else [df, change]), rss, score]
            for move, df, change, rss, score in zip(self.moves[:max_rows], *columns, strict=False)
        ]
        header = ["", "df", "sum of squares", "RSS", "criterion"]
        notes = [more(len(self.term) - max_rows, "worse moves")]
        return Summary.of(f"Terms: {_listed(self.terms)}", header, rows, notes)

    def _table(self) -> dict[str, Any]:
        names = "df", "sum_of_squares", "rss", "criterion"
        return {"move": self.moves} | {name: np.asarray(getattr(self, name)) for name in names}

    def __repr__(self) -> str:
        return self.summary()


class Stepwise(Report):
    """A stepwise search. Its data frame has a row for the start, and for each move made.

    Attributes:
        steps: every model visited, with its table. The last is the one chosen.
        fit: its least-squares fit.
        criterion: its criterion.
        aliased: the columns that it, or the starting model, already spans without them.
        saturated: whether a term was refused because the model would have fitted the rows exactly.
    """

    steps: tuple[Step, ...]
    fit: Fit
    criterion: Values
    aliased: tuple[Any, ...] = static()
    saturated: bool = static()

    @property
    def terms(self) -> tuple[Any, ...]:
        """The chosen terms: group labels, a data frame's names, or column indices."""
        return self.steps[-1].terms

    def predict(self, X: Any, **options: Any) -> Values:
        """The chosen model's predictions. The options are those of `Fit.predict`."""
        return self.fit.predict(X, **options)

    def summary(self) -> Summary:
        """A table of the moves that were made."""
        rows = [list(row) for row in zip(*self._table().values(), strict=True)]
        rows[0][1] = ""
        notes = [f"Aliased columns: {_listed(self.aliased)}"] * bool(self.aliased)
        notes += [_SATURATED] * self.saturated
        return Summary.of(repr(self), ["", "df", "RSS", "criterion"], rows, notes)

    def plot(
        self, kind: Literal["criterion", "rss"] = "criterion", *, ax: Axes | None = None
    ) -> Axes:
        """Draw the criterion, or the RSS, after each move."""
        table, kind = self._table(), arrays.choice("kind", kind, ["criterion", "rss"])
        return curves.trace(ax, table[kind], kind.replace("rss", "RSS"), table["move"])

    def _table(self) -> dict[str, Any]:
        made = [(self.steps[0], np.argmin(self.steps[0].term)), *((x, 0) for x in self.steps[:-1])]
        return {"move": ["start", *(step.moves[0] for step in self.steps[:-1])]} | {
            name: np.array([getattr(step, name)[i] for step, i in made])
            for name in ("df", "rss", "criterion")
        }

    def _library(self) -> str | None:
        return self.fit._library()

    def __repr__(self) -> str:
        notes = [f"{len(self.aliased)} aliased"] * bool(self.aliased)
        notes += ["nearly saturated"] * self.saturated
        parts = [f"terms=[{_listed(self.terms)}]", f"criterion={cell(self.criterion)}", *notes]
        return f"Stepwise({', '.join(parts)})"


def _listed(names: tuple[Any, ...]) -> str:
    return ", ".join([*map(str, names[:20]), *[f"... ({len(names)} in all)"] * (len(names) > 20)])

"""The result of `stepwise`."""

import itertools
from typing import Any

import numpy as np

from jaxreg.base.tree import Record, static
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.text import Text, cell, table
from jaxreg.selection.stepwise import Table


class Step(Table):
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

    def summary(self, max_rows: int = 30) -> str:
        """The table's best rows."""
        columns = map(np.asarray, (self.df, self.sum_of_squares, self.rss, self.criterion))
        rows = [
            [move, *(["", ""] if move == "<none>" else [df, change]), rss, score]
            for move, df, change, rss, score in zip(self.moves[:max_rows], *columns, strict=False)
        ]
        more = [f"... and {len(self.term) - max_rows} worse moves"] * (len(self.term) > max_rows)
        header = ["", "df", "sum of squares", "RSS", "criterion"]
        return Text("\n".join([f"Terms: {_listed(self.terms)}", table(header, rows), *more]))

    def __repr__(self) -> str:
        return self.summary()


class Stepwise(Record):
    """A stepwise search.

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

    def summary(self) -> str:
        """A table of the moves that were made."""
        stay = np.argmin(self.steps[0].term)
        rows = [["start", "", self.steps[0].rss[stay], self.steps[0].criterion[stay]]]
        rows += [[x.moves[0], x.df[0], x.rss[0], x.criterion[0]] for x in self.steps[:-1]]
        lines = [repr(self), table(["", "df", "RSS", "criterion"], rows)]
        if self.aliased:
            lines.append(f"Aliased columns: {_listed(self.aliased)}")
        if self.saturated:
            lines.append(
                "The search stopped short of fitting the rows exactly. The criterion rewards such "
                "a fit: pass sigma2 or max_steps, or cross-validate a lasso."
            )
        return Text("\n".join(lines))

    def __repr__(self) -> str:
        notes = [f"{len(self.aliased)} aliased"] * bool(self.aliased)
        notes += ["nearly saturated"] * self.saturated
        parts = [f"terms=[{_listed(self.terms)}]", f"criterion={cell(self.criterion)}", *notes]
        return f"Stepwise({', '.join(parts)})"


def _listed(names: tuple[Any, ...]) -> str:
    return ", ".join([*map(str, names[:20]), *[f"... ({len(names)} in all)"] * (len(names) > 20)])

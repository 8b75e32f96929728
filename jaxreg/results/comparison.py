"""The result of `cv` for a list of penalties."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.base.control import namespace
from jaxreg.inputs import arrays
from jaxreg.results.cv import CV
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.report import Report
from jaxreg.results.text import Summary
from jaxreg.selection import rules
lazy from jaxreg.results.plots import curves


class Comparison(Report):
    """Several penalties on the same folds. Indexing it gives each one's `CV`.

    Its data frame is all of theirs, with a column for the penalty. With several targets, one
    penalty is chosen for all, by their mean error, and each has its own lambda.
    """

    results: tuple[CV, ...]

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> CV:
        return self.results[index]

    def __iter__(self) -> Iterator[CV]:
        return iter(self.results)

    @property
    def lams(self) -> Values:
        """(P, L), each penalty's grid."""
        return self._stacked("lams")

    @property
    def error(self) -> Values:
        """(P, L)."""
        return self._stacked("error")

    @property
    def se(self) -> Values:
        """(P, L)."""
        return self._stacked("se")

    @property
    def best(self) -> CV:
        """The result of the penalty with the least error. Ties go to the first."""
        if not self._printable():
            raise TypeError("a penalty cannot be chosen under jit, vmap or grad: index the result")
        return min(self, key=lambda cv: np.nan_to_num(np.mean(_least(cv)[0]), nan=np.inf))

    @property
    def fit_min(self) -> Fit:
        """The fit on all rows with the least error of any penalty and lambda."""
        return self.best.fit_min

    @property
    def lam_min(self) -> Values:
        """Its lambda."""
        return self.fit_min.lam

    def select(self, rule: Literal["min", "1se"] = "min") -> Fit:
        """That fit, or the one with the least df among all within one standard error of it."""
        if arrays.choice("rule", rule, ["min", "1se"]) == "min" or self.fit_min.n_targets:
            return self.best.select(rule)
        bar = np.nansum(_least(self.best))
        fits = [self.best.fit_1se] + [
            cv.path[int(np.argmax(np.where(near, cv.lams, -1)))]
            for cv in self
            if cv.path is not None and (near := _loss(cv) <= bar).any()
        ]
        return min(fits, key=lambda fit: np.nan_to_num(float(fit.df), nan=np.inf))

    def predict(self, X: Any, **options: Any) -> Values:
        """The predictions of `fit_min`. The options are those of `Fit.predict`."""
        return self.fit_min.predict(X, **options)

    def summary(self) -> Summary:
        """A row for each penalty, at its best lambda."""
        rows, best = [], self.best
        for name, cv in zip(self._names(), self, strict=True):
            fit, (loss, se) = cv.fit_min, _least(cv)
            error = -loss if cv.higher_is_better else loss
            rows.append([name, fit.lam, error, se, fit.n_nonzero, fit.df, "*" * (cv is best)])
        header = ["penalty", "lam", best.metric, "se", "nonzero", "df", "best"]
        return Summary.of(repr(self), header, rows)

    def plot(self, *, target: Any = None, ax: Axes | None = None) -> Axes:
        """Draw each penalty's error against its df, where their lambdas would not compare.

        Without paths or df, it is drawn against lambda.
        """
        best = self.best
        paths = [cv.path for cv in self if cv.path is not None and cv.path.has_df]
        by_df, one = len(paths) == len(self), best.fit_min._of_target
        places = [path.df for path in paths] if by_df else self.lams
        lines: Any = [
            (name, *(one(field, target) for field in (x, _loss(cv), cv.error, cv.se)))
            for name, x, cv in zip(self._names(), places, self, strict=True)
        ]
        axis = "degrees of freedom" if by_df else "lambda"
        return curves.several(ax, axis, f"cross-validated {best.metric}", lines)

    def _names(self) -> list[str]:
        return [repr(cv.fit_min.penalty) for cv in self]

    def _stacked(self, name: str) -> Values:
        fields = [getattr(cv, name) for cv in self]
        return namespace(*fields).stack(fields)

    def _table(self) -> dict[str, Any]:
        tables = [cv._table() for cv in self]
        names = np.repeat(self._names(), len(tables[0]["lam"])).tolist()
        return {"penalty": names} | {x: np.concatenate([t[x] for t in tables]) for x in tables[0]}

    def _library(self) -> str | None:
        return self[0]._library()

    def _printable(self) -> bool:
        return self[0]._printable()

    def __repr__(self) -> str:
        best = f", best={self.best!r}" if self._printable() else ""
        return f"Comparison({len(self)} penalties{best})"


def _loss(cv: CV) -> np.ndarray:
    return np.asarray(cv.error) * (-1 if cv.higher_is_better else 1)


def _least(cv: CV) -> tuple[Any, Any]:
    """The least loss, and its standard error."""
    best = rules.lowest(np.asarray(cv.lams), _loss(cv))
    return rules.entry(_loss(cv), best), rules.entry(np.asarray(cv.se), best)

"""The result of `path`."""

import dataclasses
import operator
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.base.control import is_tracer, namespace
from jaxreg.base.settings import usual_settings
from jaxreg.base.tree import static
from jaxreg.base.warn import warn
from jaxreg.inputs import arrays
from jaxreg.inputs.response import FAMILIES
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Linear, Values
from jaxreg.results.report import beside, long
from jaxreg.results.text import Summary, cell, spaced, status
from jaxreg.selection import rules
from jaxreg.selection.paths import Estimates
lazy from jaxreg.results.plots import path

_PER_LAMBDA = ["blend", *(field.name for field in dataclasses.fields(Estimates))]


class Path(Linear):
    """Models along the lambdas `lams` (L,). `Linear` lists the other fields.

    `path[i]` is a `Fit`, and `path[i:j]` a shorter path. Its data frame has a row for each lambda
    (and class or target), with the statistics and then the coefficients.

    Attributes:
        n_rows: the rows with positive weight.
        sigma2: the noise variance from least squares on all columns, or None if p >= n - 1
            or the loss is not Gaussian.
        interpolates: whether p >= n - 1, so that the model can fit the rows exactly.
        has_df: False for a user's own loss or penalty, whose df is NaN.
        sparse: whether the penalty sets coefficients to zero.
    """

    lams: Values
    n_rows: Values
    sigma2: Values
    interpolates: bool = static()
    has_df: bool = static()
    sparse: bool = static()

    _piecewise_linear = False

    @property
    def aic(self) -> Values:
        """`D + 2 df`, where D is `n log(RSS/n)`, or the deviance of a likelihood."""
        return self._profiled("aic")

    @property
    def aicc(self) -> Values:
        """`aic + 2 df (df + 1) / (n - df - 1)`, and inf where `df >= n - 1`."""
        return self._profiled("aicc")

    @property
    def bic(self) -> Values:
        """`D + df log n`."""
        return self._profiled("bic")

    @property
    def ebic(self) -> Values:
        """`bic + 2 log C(p, nonzeros)`."""
        return self._profiled("ebic")

    @property
    def gcv(self) -> Values:
        """`(RSS/n) / (1 - df/n)^2`."""
        return self._profiled("gcv")

    @property
    def cp(self) -> Values:
        """`RSS/sigma2 - n + 2 df`."""
        return self.criterion("cp")

    @usual_settings()
    def criterion(self, name: str, *, sigma2: Any = None, gamma: float = 1.0) -> Values:
        """The criterion that `select` minimises, at each lambda.

        Args:
            name: `"aic"`, `"aicc"`, `"bic"`, `"ebic"`, `"gcv"` or `"cp"`.
            sigma2: a known noise variance. `RSS/sigma2` then replaces `n log(RSS/n)`.
            gamma: the weight of EBIC's extra term.

        Where the model can interpolate, AIC, BIC and Cp need `sigma2`, and on a sparse path EBIC
        and GCV are inf wherever `df > n/2`.
        """
        arrays.choice("criterion", name, rules.CRITERIA)
        if not self.has_df:
            raise ValueError("a criterion needs df, which your own loss or penalty lacks: use cv")
        arrays.not_negative("gamma", arrays.numbers("gamma", gamma))
        if sigma2 is not None:
            sigma2 = arrays.finite("sigma2", arrays.numbers("sigma2", sigma2))
            if not (is_tracer(sigma2) or np.all(sigma2 > 0)):
                raise ValueError(f"sigma2 must be positive, got {sigma2}")
        elif self._needs_sigma2(name):
            raise ValueError(self._advice(name))
        elif name == "cp" and not self._likelihood:
            if self.sigma2 is None:
                raise ValueError("'cp' needs the noise variance for this model: pass sigma2=")
            sigma2 = self.sigma2
        score = self._score(name, sigma2, gamma)
        if self.interpolates and self.sparse and name in ("ebic", "gcv"):
            score = namespace(score).where(
                self.df <= self.n_rows * (self.n_outputs or 1) / 2, score, np.inf
            )
        return score

    def select(self, criterion: str, *, sigma2: Any = None, gamma: float = 1.0) -> Fit:
        """The fit with the least criterion. Ties go to the larger lambda."""
        return self._fit_at(
            rules.lowest(self.lams, self.criterion(criterion, sigma2=sigma2, gamma=gamma))
        )

    def summary(self, max_rows: int = 12) -> Summary:
        """A table of evenly spaced lambdas."""
        columns = [np.asarray(x) for x in (self.lams, self.n_nonzero, self.df, self.deviance)]
        rows = [[i, *(column[i] for column in columns)] for i in spaced(len(self), max_rows)]
        return Summary.of(repr(self), ["", "lam", "nonzero", "df", "deviance"], rows)

    def plot(
        self,
        kind: str = "coef",
        *,
        against: Literal["lam", "df", "norm"] | None = None,
        mark: Any = None,
        max_labels: int = 10,
        target: Any = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> Axes:
        """Draw the path, with the least penalized model on the right.

        Args:
            kind: `"coef"` for each `s_j b_j`, `"df"`, `"rss"` or `"deviance"`, a criterion such as
                `"aic"`, or ridge's `"shrinkage"`.
            against: lambda, the df, or the L1 norm of the `s_j b_j`. By default lambda, or the
                norm for the knots of `lars`.
            mark: a lambda, a `Fit`, a criterion whose choice to mark, or a list of those.
                A criterion's own plot marks its choice by default.
            max_labels: how many of the largest coefficients to colour and name.
            target: the class or target to draw, by label or position. By default the first.
            ax: where to draw. By default, in a new figure.
            **options: `sigma2` and `gamma`, for criteria.

        Returns:
            The axes.
        """
        marks = [kind] if mark is None and kind in rules.CRITERIA else mark
        return path.draw(self, kind, against, marks, max_labels, target, ax, **options)

    def __len__(self) -> int:
        return len(self.lams)

    def __iter__(self) -> Iterator[Fit]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._along_lambdas(lambda x: x[index])
        if not is_tracer(index):
            index = range(len(self))[operator.index(index)]
        return self._fit_at(index)

    def __repr__(self) -> str:
        if not self._printable():
            return f"Path(coef={self.coef!r})"
        return (
            f"Path({self._model()}, {len(self)} lambdas, {cell(self.lams)}, "
            f"{cell(self.n_nonzero)} of {len(self.centre)} nonzero, "
            f"{status(self.gap, self.converged)})"
        )

    def _table(self) -> dict[str, Any]:
        coef, outputs = np.asarray(self.coef), self._output_names()
        coef = np.moveaxis(coef, 1, 0).reshape(coef.shape[1], -1)
        table = long(
            outputs, "class" if self.loss == "multinomial" else "target", **self._statistics()
        )
        return beside(table, self._column_names(), coef)

    def _statistics(self) -> dict[str, Values]:
        names = "blend", "n_nonzero", "df", "deviance", "gap", "converged", "intercept"
        return {"lam": self.lams} | {name: getattr(self, name) for name in names}

    def _along_lambdas(self, change: Callable[[Values], Values]) -> Self:
        fields = {name: getattr(self, name) for name in _PER_LAMBDA}
        return self.replace(**{name: change(x) for name, x in fields.items() if x is not None})

    def _fit_at(self, index: Any) -> Fit:
        chosen = self._along_lambdas(lambda x: rules.entry(x, index))
        shared = {field.name: getattr(chosen, field.name) for field in dataclasses.fields(Linear)}
        return Fit(**shared, lam=chosen.lams)

    @property
    def _likelihood(self) -> bool:
        """Whether the deviance is on a known scale."""
        return FAMILIES[self.loss].likelihood

    def _score(self, name: str, sigma2: Any, gamma: float = 1.0) -> Values:
        n, p = self.n_rows.astype(self.df.dtype), self.centre.shape[-1]
        if self._likelihood:
            sigma2 = 1.0 if sigma2 is None else sigma2
        else:
            n = n * (self.n_outputs or 1)
        return rules.criterion(name, self.deviance, self.df, self.n_nonzero, n, p, sigma2, gamma)

    @usual_settings()
    def _profiled(self, name: str) -> Values:
        if self._needs_sigma2(name):
            warn(self._advice(name))
        return self._score(name, None)

    def _needs_sigma2(self, name: str) -> bool:
        unguarded = ("aic", "bic", "cp") if self.sparse else ("aic", "bic", "cp", "ebic")
        return self.interpolates and name in unguarded and not self._likelihood

    def _advice(self, name: str) -> str:
        others = "'aicc', 'ebic', 'gcv'" if self.sparse else "'aicc', 'gcv'"
        return (
            f"with p >= n - 1 the model can interpolate, and {name!r} would reward that: pass the "
            f"noise variance as sigma2=, or choose by {others} or cross-validation"
        )

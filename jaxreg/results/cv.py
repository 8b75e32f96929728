"""The result of `cv`."""

from typing import Any, Literal

import numpy as np

from jaxreg.base.tree import Record, static
from jaxreg.inputs import arrays
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.path import Path
from jaxreg.results.text import Text, cell, status, table
from jaxreg.selection import rules


class CV(Record):
    """Cross-validated errors along a path. Several targets add a trailing axis to each field.

    Attributes:
        lams, error, se: (L,), the lambdas, the weighted mean error, and its standard error.
        fold_errors, gap, converged: (K, L), for each fold and lambda.
        blends, blend_error, blend_se: for a relaxed fit, the blends (G,) from the largest down, and
            the errors (G, L) of each. The fields above, and `path`, are those of the best blend.
        metric, higher_is_better: what `error` measures. The best value is the one chosen.
        approximate: the errors estimate those of leave-one-out, and no row was really left out.
        predictions: (n, L, ...), from the fits that did not see each row, if they were kept.
        at_edge: whether the least error is at an end of the grid.
        path: the path on all rows. None for several targets, unless `keep_path` was set.
        fit_min, fit_1se: the fits on all rows at the two chosen lambdas.
    """

    lams: Values
    error: Values
    se: Values
    fold_errors: Values
    gap: Values
    converged: Values
    at_edge: Values
    path: Path | None
    fit_min: Fit
    fit_1se: Fit
    predictions: Values
    metric: str = static()
    higher_is_better: bool = static()
    approximate: bool = static()
    blends: Values = None
    blend_error: Values = None
    blend_se: Values = None

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """A classifier's labels."""
        return self.fit_min.classes

    @property
    def lam_min(self) -> Values:
        """The lambda with the least error."""
        return self.fit_min.lam

    @property
    def lam_1se(self) -> Values:
        """The largest lambda whose error is within one standard error of the least."""
        return self.fit_1se.lam

    def select(self, rule: Literal["min", "1se"] = "min") -> Fit:
        """The fit on all rows at `lam_min` or `lam_1se`."""
        return (
            self.fit_min if arrays.choice("rule", rule, ["min", "1se"]) == "min" else self.fit_1se
        )

    def predict(self, X: Any, **options: Any) -> Values:
        """Predictions at `lam_min`. The options are those of `Fit.predict`."""
        return self.fit_min.predict(X, **options)

    def summary(self) -> str:
        """A table of the two chosen lambdas."""
        curves = (self.error, self.se) if self.blends is None else (self.blend_error, self.blend_se)
        lams = np.broadcast_to(self.lams, curves[0].shape)
        lams, error, se = (np.reshape(x, (-1, *self.lams.shape[1:])) for x in (lams, *curves))
        loss = -error if self.higher_is_better else error
        chosen = rules.lowest(lams, loss), rules.within_one_se(lams, loss, se)
        rows = [
            [rule, fit.lam, rules.entry(error, i), rules.entry(se, i), fit.n_nonzero, fit.df]
            for rule, fit, i in zip(
                ("min", "1se"), (self.fit_min, self.fit_1se), chosen, strict=True
            )
        ]
        lines = [repr(self), table(["rule", "lam", self.metric, "se", "nonzero", "df"], rows)]
        if np.any(self.at_edge):
            lines.append("The least error is at an end of the grid.")
        return Text("\n".join(lines))

    def __repr__(self) -> str:
        fit = self.fit_min
        if not fit._printable():
            return f"CV(error={self.error!r})"
        folds = "approximate leave-one-out" if self.approximate else f"{len(self.gap)} folds"
        return (
            f"CV({fit._model()}, {folds}, "
            f"{len(self.lams)} lambdas, lam_min={cell(self.lam_min)}, "
            f"lam_1se={cell(self.lam_1se)}, {status(self.gap, self.converged)})"
        )

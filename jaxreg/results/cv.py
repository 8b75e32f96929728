"""The result of `cv`."""

from typing import Any, Literal

import numpy as np
lazy from matplotlib.axes import Axes

from jaxreg.base.tree import static
from jaxreg.inputs import arrays
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.path import Path
from jaxreg.results.report import Report, long
from jaxreg.results.text import Summary, cell, status
from jaxreg.selection import rules
lazy from jaxreg.results.plots import axes, curves


class CV(Report):
    """Cross-validated errors along a path. Several targets add a trailing axis to each field.

    Its data frame has a row for each lambda, and for each target.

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

    def summary(self) -> Summary:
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
        notes = ["The least error is at an end of the grid."] * bool(np.any(self.at_edge))
        header = ["rule", "lam", self.metric, "se", "nonzero", "df"]
        return Summary.of(repr(self), header, rows, notes)

    def plot(
        self, kind: str = "error", *, target: Any = None, ax: Axes | None = None, **options: Any
    ) -> Axes:
        """Draw the error with its band, both chosen lambdas, and the nonzero count.

        Any other `kind` is that of `Path.plot`, such as `"coef"`, with both lambdas marked.
        """
        fit, path = self.fit_min, self.path
        chosen = {"min": self.lam_min, "1se": self.lam_1se}
        if kind != "error":
            if path is None:
                raise ValueError(f"kind={kind!r} needs the whole path: pass keep_path=True to cv")
            options.setdefault("mark", chosen)
            return path.plot(kind, target=target, ax=ax, **options)
        if options:
            raise ValueError(f"{min(options)} does not apply to the plot of the error")
        order = np.argsort(-fit._of_target(self.lams, target))
        lams, error, se = (
            fit._of_target(x, target)[order] for x in (self.lams, self.error, self.se)
        )
        marks = {rule: float(fit._of_target(lam, target)) for rule, lam in chosen.items()}
        counts = fit._of_target(path.n_nonzero, target)[order] if path and path.sparse else None
        label = f"cross-validated {self.metric}"
        label += f" ({fit._output_names()[fit._output(target)]})" if fit.n_targets else ""
        return curves.curve(ax, axes.Axis("lambda", lams, True), error, label, marks, se, counts)

    def _table(self) -> dict[str, Any]:
        fit, path = self.fit_min, self.path
        return long(
            fit._output_names() if fit.n_targets else [],
            "target",
            lam=self.lams,
            error=self.error,
            se=self.se,
            n_nonzero=path and path.n_nonzero,
            df=path and path.df,
            converged=np.all(self.converged, 0),
        )

    def _library(self) -> str | None:
        return self.fit_min._library()

    def _printable(self) -> bool:
        return self.fit_min._printable()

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

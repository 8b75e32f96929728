"""The result of `tune`."""

from typing import Any

from jaxreg.base.tree import Record
from jaxreg.results.fit import Fit
from jaxreg.results.linear import Values
from jaxreg.results.text import cell


class Tuning(Record):
    """Tuned parameters, and the fit that they give.

    Attributes:
        fit: the fit on all rows.
        params: `lam`, and also `l1_ratio` and `penalty_factor` (p,) if they were tuned.
        history: the CV error at the best grid point, and after each step up to `params`. It was
            descended, so it flatters the fit.
    """

    fit: Fit
    params: dict[str, Values]
    history: Values

    def predict(self, X: Any, **options: Any) -> Values:
        """The fit's predictions. The options are those of `Fit.predict`."""
        return self.fit.predict(X, **options)

    def __repr__(self) -> str:
        params = "".join(f"{name}={cell(value)}, " for name, value in self.params.items())
        return (
            f"Tuning({params}CV error {cell(self.history[0])} -> {cell(self.history[-1])} "
            f"in {len(self.history) - 1} steps)"
        )

"""The keywords that `fit`, `path` and `cv` share."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, TypedDict

from jaxreg.inputs.arrays import hint
from jaxreg.model.losses import Family
from jaxreg.solvers.plan import Solver

_Named = Literal["gaussian", "binomial", "poisson", "multinomial", "cox"]


class Options(TypedDict, total=False):
    """The keywords that `fit`, `path` and `cv` share. All three minimise

        sum_i w_i loss(y_i, b0 + x_i.b + offset_i) / sum_i w_i + lam sum_j f_j P(s_j b_j)

    Attributes:
        loss: `"gaussian"`, which is half the squared error, `"binomial"`, `"poisson"`,
            `"multinomial"`, `"cox"` or `Cox(ties)`, `Huber(delta)`, or a pure JAX function
            `(y, eta) -> loss per row`. Classes may have any labels, and for Cox y is (time, event).
        shared_support: give the classes, or the targets, one support. A norm across them replaces
            `|c|` in the lasso and the elastic net, and a `GroupLasso`'s groups span them.
        sample_weight: w, (n,). An integer weight is the same as repeating the row.
        offset: (n,), or the shape of y. A part of the prediction that is known in advance.
        penalty_factor: f, (p,), used as given. 0 leaves a column free, and inf leaves it out.
            It may be a dict by column name, in which the others get 1.
        bounds: `(lower, upper)` on b, in the units of X. Each is a number, (p,), a dict by column
            name, or None. A dict of such pairs of numbers works too.
        fit_intercept: whether there is a b0. It is never penalized. Default True.
        standardize: whether s_j is column j's weighted standard deviation, or 1. Default True.
            Coefficients come back in the units of X either way.
        blend: relax a sparse fit. The answer is `blend` times the penalized fit, plus `1 - blend`
            times least squares on its support. `cv` takes a list, and chooses from it.
        solver: `"auto"` (the default) takes the fastest method that certifies, and finishes with
            an exact solve. `"ista"` and `"fista"` iterate until the gap is within `tol`. `"svd"`
            is for Gaussian ridge without bounds, `"homotopy"` for the Gaussian lasso, and
            `"newton"` for any loss with a built-in penalty.
        tol: the relative duality gap that counts as converged. Default 1e-6, or 1e-4 in float32.
        max_iter: the most iterations, knots or Newton steps per lambda. Default 100,000.
        progress: show a bar for work that lasts over two seconds. Default: in a terminal or a
            notebook only.
    """

    loss: _Named | Family | Callable[[Any, Any], Any]
    shared_support: bool
    sample_weight: Any
    offset: Any
    penalty_factor: Any
    bounds: tuple[Any, Any] | Mapping[Any, tuple[Any, Any]] | None
    fit_intercept: bool
    standardize: bool
    blend: Any
    solver: Solver
    tol: float | None
    max_iter: int | None
    progress: bool | None


def check_names(options: Options, names: Collection[str] = tuple(Options.__annotations__)) -> None:
    """Refuse a keyword that does not exist, or that is not among the names."""
    for name in options.keys() - set(names):
        if name in Options.__annotations__:
            raise ValueError(f"the option {name!r} does not apply here, only {', '.join(names)}")
        raise ValueError(f"unknown option {name!r}{hint(name, names)}")

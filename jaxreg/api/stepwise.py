"""`stepwise`: adding and dropping terms one at a time."""

from typing import Any, Literal, Unpack

from jaxreg.api.assemble import build_path
from jaxreg.base.threads import one_blas_thread
from jaxreg.inputs.options import Options
from jaxreg.inputs.request import least_squares_request
from jaxreg.inputs.terms import read_search, read_terms
from jaxreg.results.stepwise import Step, Stepwise
from jaxreg.selection import stepwise as core


def stepwise(
    X: Any,
    y: Any,
    direction: Literal["both", "forward", "backward"] = "both",
    start: Any = None,
    criterion: Literal["aic", "bic"] | float = "aic",
    *,
    lower: Any = None,
    upper: Any = None,
    groups: Any = None,
    sigma2: float | None = None,
    max_steps: int | None = None,
    **options: Unpack[Options],
) -> Stepwise:
    """Make the move that lowers `n log(RSS/n) + cost * df` most, until none does.

    Args:
        X, y: as for `fit`, with one target.
        direction: whether terms may enter, leave, or both.
        start: `"null"` (the terms of `lower`), `"full"` (those of `upper`), or a list of terms.
            By default a forward search starts from null, and the others from full. `"both"`
            starts from null if the full model would fit the rows exactly.
        criterion: `"aic"` (a cost of 2), `"bic"` (log n), or any cost per df.
        lower, upper: the terms that must stay in, and those that may be in.
        groups: a label for each column. Columns with one label are one term, and move together.
            Without it, terms are a data frame's columns, factors included, or column indices.
        sigma2: a known noise variance. `RSS/sigma2` then replaces `n log(RSS/n)`.
        max_steps: the most moves to make.
        **options: `sample_weight`, `offset`, `fit_intercept` and `progress`. See `Options`.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.diabetes()
        >>> jaxreg.stepwise(X, y, criterion="bic").terms
        (1, 2, 3, 4, 5, 8)
    """
    call = least_squares_request("stepwise", X, y, options)
    term, names = read_terms(call.encoding, groups)
    search = read_search(
        term, names, direction, start, (lower, upper), criterion, sigma2, max_steps
    )
    with one_blas_thread():
        found = call.boundary.run(lambda job: core.stepwise(job, search), call.job)
    last = found.tables[-1]
    result = Stepwise(
        steps=tuple(Step(**vars(table), names=names) for table in found.tables),
        fit=build_path(call, *found.fit)[0],
        criterion=last.criterion[last.term.argmin()],
        aliased=call.named(found.aliased),
        saturated=bool(found.saturated),
    )
    return call.boundary.deliver(result)

"""Rules that choose a lambda. Arrays have the lambda axis first, and lambdas are in any order."""

from typing import Any

import numpy as np

from jaxreg.base.control import namespace
from jaxreg.base.settings import usual_settings

CRITERIA = ("aic", "aicc", "bic", "ebic", "gcv", "cp")


@usual_settings()
def lowest(lams: Any, score: Any) -> Any:
    """The index of the least score. Ties go to the larger lambda, and a NaN is never chosen."""
    xp = namespace(lams, score)
    best = xp.where(xp.isnan(score), xp.inf, score).min(0)
    return _largest(lams, score == best)


@usual_settings()
def within_one_se(lams: Any, error: Any, se: Any) -> Any:
    """The index of the largest lambda whose error is within one standard error of the least."""
    xp, best = namespace(lams, error), lowest(lams, error)
    return _largest(lams, error <= entry(error + xp.nan_to_num(se), best))


def entry(values: Any, index: Any) -> Any:
    """`values[index]`, where index has an entry for each target if there are several."""
    xp = namespace(values, index)
    index = xp.reshape(index, (1,) * (values.ndim - xp.ndim(index)) + xp.shape(index))
    return xp.take_along_axis(values, index, 0)[0]


def misfit(rss: Any, n: Any, sigma2: Any) -> Any:
    """Minus twice the log-likelihood, up to a constant."""
    xp = namespace(rss, sigma2)
    return n * xp.log(rss / n) if sigma2 is None else xp.where(rss == 0, 0, rss / sigma2)


def criterion(
    name: str, rss: Any, df: Any, nonzeros: Any, n: Any, p: int, sigma2: Any, gamma: float
) -> Any:
    """An information criterion. Without `sigma2`, the noise variance is profiled out."""
    xp = namespace(rss, df, sigma2)
    with np.errstate(divide="ignore", invalid="ignore"):
        if name == "gcv":
            room = 1 - df / n
            return xp.where(room > 1e-10, rss / n / xp.where(room > 1e-10, room, 1) ** 2, xp.inf)
        fit = misfit(rss, n, sigma2)
        if name in ("aic", "cp"):
            return fit + 2 * df - (n if name == "cp" else 0)
        if name == "aicc":
            room = n - df - 1
            correction = 2 * df * (df + 1) / xp.where(room > 0, room, 1)
            return xp.where(room > 0, fit + 2 * df + correction, xp.inf)
        bic = fit + df * xp.log(n)
        if name == "bic":
            return bic
        sizes = np.arange(1, p + 1)
        log_choose = np.append(0, np.cumsum(np.log((p + 1 - sizes) / sizes)))
        return bic + 2 * gamma * xp.asarray(log_choose, bic.dtype)[nonzeros]


def _largest(lams: Any, eligible: Any) -> Any:
    xp = namespace(lams, eligible)
    return xp.argmax(xp.where(eligible, lams, -1), 0)

"""One call of an estimator's `fit`, from scikit-learn's conventions to the core's and back."""

import math
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils import check_array
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from jaxreg.api.assemble import build_path
from jaxreg.api.cv import validated
from jaxreg.base.warn import warn
from jaxreg.inputs import arrays, frames
from jaxreg.inputs.data import read_design
from jaxreg.inputs.encoding import Encoding
from jaxreg.inputs.folds import read_scheme
from jaxreg.inputs.options import Options
from jaxreg.inputs.padding import padded_from
from jaxreg.inputs.request import Request, request
from jaxreg.results.fit import Fit
from jaxreg.results.path import Path
from jaxreg.selection import rules
from jaxreg.selection.cross_validation import Scores
from jaxreg.selection.paths import bare_fit

_LEAST_TOL = 1e-10  # a smaller gap is rounding error, which no more iterations remove


def remember(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store a constructor's `locals()` as they are, as scikit-learn requires."""
    vars(estimator).update({name: x for name, x in arguments.items() if name != "self"})


def checked(estimator: Any, X: Any, reset: bool) -> Any:
    """X after scikit-learn's own checks, which record or compare its columns. Frames stay so."""
    if frames.as_frame("X", X) is not None:
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)


def required(estimator: Any, y: Any) -> Any:
    """y, which is not optional."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    return y


def splits(cv: Any, X: Any, y: Any, classifier: bool = False, **metadata: Any) -> list[Any]:
    """The (training rows, test rows) of a `cv` parameter."""
    return list(check_cv(cv, y, classifier=classifier).split(X, y, **metadata))


def routed(estimator: Any, to: str, method: str, **metadata: Any) -> dict[str, Any]:
    """The metadata for the splitter or the scorer. Unless routing is on, there is only weight."""
    if get_config()["enable_metadata_routing"]:
        return process_routing(estimator, "fit", **metadata)[to][method]
    if extra := sorted(metadata.keys() - {"sample_weight"}):
        raise ValueError(
            f"Passing extra keyword arguments to {type(estimator).__name__}.fit, such as "
            f"{extra[0]!r}, is only supported if enable_metadata_routing=True"
        )
    return {name: x for name, x in metadata.items() if x is not None and to == "scorer"}


def choose(rule: str, alphas: Any, errors: Any) -> Any:
    """The index that the rule picks from the folds' errors (K, L, ...), which all count alike."""
    arrays.choice("rule", rule, ["min", "1se"])
    alphas, mean = alphas.reshape(-1, *[1] * (errors.ndim - 2)), errors.mean(0)
    if rule == "min":
        return np.nan_to_num(mean, nan=np.inf).argmin(0)  # the first of any ties
    return rules.within_one_se(alphas, mean, errors.std(0) / math.sqrt(max(len(errors) - 1, 1)))


class Task:
    """The checked data of one of the six stand-ins. Rows go by position, whatever their index."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        estimator._validate_params()
        y = check_array(required(estimator, y), ensure_2d=False, input_name="y")
        X = checked(estimator, X, reset=True)
        n, encoding = X.shape[0], Encoding(range(X.shape[1]))
        if not isinstance(X, np.ndarray):
            X, encoding = read_design(X)
        if encoding.factors:
            name = encoding.terms[encoding.factors[0][0]]
            raise ValueError(f"X's column {name!r} holds labels: use PenalizedRegressor")
        self.X, self.y, self.weight = X, y, None
        if sample_weight is not None:
            weight = arrays.vector("sample_weight", sample_weight, n, "rows", scalar=True)
            self.weight = weight.astype(float)
        self.total_weight = n if self.weight is None else float(self.weight.sum()) or 1.0
        self.estimator = estimator
        self.options: Options = {
            "sample_weight": self.weight,
            "fit_intercept": estimator.fit_intercept,
            "standardize": estimator.standardize,
            "penalty_factor": encoding.by_name("penalty_factor", estimator.penalty_factor, 1),
            "bounds": (0, None) if getattr(estimator, "positive", False) else None,
            "progress": True if getattr(estimator, "verbose", 0) else None,
        }

    def iterative(self) -> Task:
        """The task within the estimator's `tol` and `max_iter`, which counts passes of p steps."""
        tol, passes = self.estimator.tol, self.estimator.max_iter
        self.options["tol"] = max(2 * tol, _LEAST_TOL)
        self.options["max_iter"] = passes and passes * max(self.X.shape[1], 10)
        return self

    def fit(self, penalty: Any, lam: Any, init: Any = None) -> Fit:
        """The fit at one lambda, or at one for each target. `init` is like `coef_`."""
        call = request(self.X, self.y, penalty, np.asarray(lam, float)[None], self.options)
        found = call.boundary.run(bare_fit, *padded_from(call.job, init))
        fit = call.boundary.deliver(build_path(call, *found)[0])
        _warn(call, fit.gap)
        return fit

    def validate(
        self, penalty: Any, lams: Any, folds: Any, depth: float | None = None, **changes: bool
    ) -> tuple[Scores, Path]:
        """Each fold's squared error, with the targets last, and the path on all rows."""
        call = request(self.X, self.y, penalty, lams, self.options)
        scheme = read_scheme(call, self.X, self.y, folds, "mse", 0).replace(**changes)
        [(scores, path)] = validated([call.replace(job=call.job.replace(depth=depth))], [scheme])
        _warn(call, scores.gap, path.gap)
        return scores, call.boundary.deliver(path)

    def store(self, fit: Fit) -> None:
        """Set `coef_` and `intercept_`."""
        intercept = np.array(fit.intercept).reshape(self.y.shape[1:])[()]
        self.estimator.coef_ = np.array(fit.coef.T)
        self.estimator.intercept_ = intercept if self.estimator.fit_intercept else 0.0

    def passes(self, fit: Fit) -> np.ndarray:
        """The fit's steps as passes, for each target."""
        return np.maximum(-(-np.atleast_1d(fit.n_iter) // max(self.X.shape[1], 10)), 1)

    def dual_gap(self, fit: Fit) -> Any:
        """The gap in the units of the objective."""
        y = self.y - np.average(self.y, 0, self.weight) * self.estimator.fit_intercept
        return (fit.gap * np.average(y**2, 0, self.weight).reshape(np.shape(fit.gap)) / 2)[()]


def _warn(call: Request, *gaps: Any) -> None:
    if not (worst := max(np.max(gap) for gap in gaps)) <= call.job.limits.tol:
        message = f"Objective did not converge: the relative duality gap is {worst:.1e}"
        warn(f"{message}. Raise max_iter or tol", ConvergenceWarning)

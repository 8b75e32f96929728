"""Penalized regression in JAX: whole paths and cross-validation, certified and fast."""

from jaxreg import datasets
from jaxreg.api.assemble import ConvergenceWarning
from jaxreg.api.cv import GridEdgeWarning, cv
from jaxreg.api.fit import fit
from jaxreg.api.minimize import minimize
from jaxreg.api.path import path
from jaxreg.api.tune import tune
from jaxreg.inputs.options import Options
from jaxreg.model.penalties import ElasticNet, Lasso, Penalty, Ridge
from jaxreg.results.cv import CV
from jaxreg.results.fit import Fit
from jaxreg.results.minimum import Minimum
from jaxreg.results.path import Path
from jaxreg.results.tuning import Tuning

__version__ = "0.1.0"

__all__ = [
    "CV",
    "ConvergenceWarning",
    "ElasticNet",
    "Fit",
    "GridEdgeWarning",
    "Lasso",
    "Minimum",
    "Options",
    "Path",
    "Penalty",
    "Ridge",
    "Tuning",
    "cv",
    "datasets",
    "fit",
    "minimize",
    "path",
    "tune",
]

"""Penalized regression in JAX: whole paths and cross-validation, certified and fast."""

from jaxreg import datasets
from jaxreg.api.assemble import ConvergenceWarning
from jaxreg.api.best_subset import best_subset
from jaxreg.api.cv import GridEdgeWarning, cv
from jaxreg.api.fit import fit
from jaxreg.api.lars import lars
from jaxreg.api.minimize import minimize
from jaxreg.api.moments import moments
from jaxreg.api.path import path
from jaxreg.api.stepwise import stepwise
from jaxreg.api.tune import tune
from jaxreg.inputs.moments import Moments
from jaxreg.inputs.options import Options
from jaxreg.model.cox import Cox
from jaxreg.model.curved import MCP, SCAD, Bridge
from jaxreg.model.groups import GroupLasso
from jaxreg.model.losses import Huber
from jaxreg.model.penalties import ElasticNet, Lasso, Penalty, Ridge
from jaxreg.results.cv import CV
from jaxreg.results.fit import Fit
from jaxreg.results.knots import Knots
from jaxreg.results.minimum import Minimum
from jaxreg.results.path import Path
from jaxreg.results.stepwise import Stepwise
from jaxreg.results.subsets import Subsets
from jaxreg.results.tuning import Tuning
from jaxreg.selection.metrics import Metric

__version__ = "0.1.0"

__all__ = [
    "CV",
    "MCP",
    "SCAD",
    "Bridge",
    "ConvergenceWarning",
    "Cox",
    "ElasticNet",
    "Fit",
    "GridEdgeWarning",
    "GroupLasso",
    "Huber",
    "Knots",
    "Lasso",
    "Metric",
    "Minimum",
    "Moments",
    "Options",
    "Path",
    "Penalty",
    "Ridge",
    "Stepwise",
    "Subsets",
    "Tuning",
    "best_subset",
    "cv",
    "datasets",
    "fit",
    "lars",
    "minimize",
    "moments",
    "path",
    "stepwise",
    "tune",
]

"""Penalized regression in JAX: whole paths and cross-validation, certified and fast."""

from jaxreg import datasets
from jaxreg.api.assemble import ConvergenceWarning
from jaxreg.api.cv import GridEdgeWarning, cv
from jaxreg.api.fit import fit
from jaxreg.api.path import path
from jaxreg.inputs.moments import Moments
from jaxreg.inputs.options import Options
from jaxreg.inputs.splitters import blocked, kfold
from jaxreg.model.cox import Cox
from jaxreg.model.curved import MCP, SCAD, Bridge
from jaxreg.model.groups import GroupLasso
from jaxreg.model.losses import Huber
from jaxreg.model.penalties import ElasticNet, Lasso, Penalty, Ridge
from jaxreg.results.banded import Banded
from jaxreg.results.comparison import Comparison
from jaxreg.results.cv import CV
from jaxreg.results.fit import Fit
from jaxreg.results.path import Path
from jaxreg.selection.metrics import Metric
lazy from jaxreg.api.assess import assess
lazy from jaxreg.api.best_subset import best_subset
lazy from jaxreg.api.debias import debias
lazy from jaxreg.api.lars import lars
lazy from jaxreg.api.minimize import minimize
lazy from jaxreg.api.moments import moments
lazy from jaxreg.api.stability import stability
lazy from jaxreg.api.stepwise import stepwise
lazy from jaxreg.api.tune import tune
lazy from jaxreg.results.assessment import Assessment
lazy from jaxreg.results.debiased import Debiased
lazy from jaxreg.results.knots import Knots
lazy from jaxreg.results.minimum import Minimum
lazy from jaxreg.results.stability import Stability
lazy from jaxreg.results.stepwise import Stepwise
lazy from jaxreg.results.subsets import Subsets
lazy from jaxreg.results.tuning import Tuning

__version__ = "0.1.0"

__all__ = [
    "CV",
    "MCP",
    "SCAD",
    "Assessment",
    "Banded",
    "Bridge",
    "Comparison",
    "ConvergenceWarning",
    "Cox",
    "Debiased",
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
    "Stability",
    "Stepwise",
    "Subsets",
    "Tuning",
    "assess",
    "best_subset",
    "blocked",
    "cv",
    "datasets",
    "debias",
    "fit",
    "kfold",
    "lars",
    "minimize",
    "moments",
    "path",
    "stability",
    "stepwise",
    "tune",
]

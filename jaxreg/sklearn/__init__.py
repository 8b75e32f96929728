"""Estimators for scikit-learn: six that stand in for its own, and two for every other model."""

from jaxreg.sklearn.elastic import ElasticNet, Lasso
from jaxreg.sklearn.elastic_cv import ElasticNetCV, LassoCV
from jaxreg.sklearn.general import PenalizedClassifier, PenalizedRegressor
from jaxreg.sklearn.ridge import Ridge, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "PenalizedClassifier",
    "PenalizedRegressor",
    "Ridge",
    "RidgeCV",
]

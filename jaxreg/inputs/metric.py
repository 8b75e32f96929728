"""The argument that says how to score the folds."""

import inspect
from typing import Any

import numpy as np

from jaxreg.base.control import is_tracer
from jaxreg.inputs import arrays
from jaxreg.selection.folds import Folds
from jaxreg.selection.metrics import BY_FOLD, BY_ROW, Measure, Metric
from jaxreg.selection.model import Job

_FOR_LOSS = {
    "binomial": ["deviance", "misclassification", "auc", "mse", "mae", "correlation"],
    "multinomial": ["deviance", "misclassification", "mse", "mae"],
    "cox": ["deviance", "concordance"],
}


def read_metric(value: Any, job: Job, folds: Folds) -> Measure:
    """The checked metric."""
    if isinstance(value, Metric) or callable(value):
        return _own(value if isinstance(value, Metric) else Metric(value), job, folds)
    loss = job.loss.name
    value = ("mse" if loss == "gaussian" else "deviance") if value is None else value
    name = arrays.choice("metric", value, [*BY_ROW, *BY_FOLD], "a function, a Metric, or ")
    allowed = _FOR_LOSS.get(loss, ["deviance", "mse", "mae", "correlation"])
    arrays.choice(f"metric, for a {loss} loss,", name, allowed)
    if name in BY_FOLD and folds.test.shape[1] == 1:
        raise ValueError(f"metric {name!r} compares rows, but each fold has one: use fewer folds")
    return Measure(name, name in BY_FOLD)


def _own(metric: Metric, job: Job, folds: Folds) -> Measure:
    weight = job.data.weight
    if not callable(metric.function):
        raise ValueError(f"metric's function must be callable, got {metric.function!r}")
    higher = arrays.choice("higher_is_better", metric.higher_is_better, [True, False])
    sizes, equal = [folds.test.shape[1]], not (is_tracer(weight) or is_tracer(folds.test))
    if equal:
        counted = weight if job.plan.traced else weight[weight > 0]
        equal = bool(np.all(counted == counted[0]))
        sizes = np.unique(np.sum(folds.test < len(weight), 1)).tolist()
    return Measure(
        name=getattr(metric.function, "__name__", "metric").replace("<lambda>", "metric"),
        higher_is_better=bool(higher),
        function=metric.function,
        weighted="sample_weight" in inspect.signature(metric.function).parameters,
        sizes=tuple(sizes),
        equal_weights=equal,
    )

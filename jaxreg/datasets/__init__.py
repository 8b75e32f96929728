"""Data that ships with the package."""

from importlib import resources

import numpy as np

DIABETES_COLUMNS = ("age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu")


def diabetes() -> tuple[np.ndarray, np.ndarray]:
    """Ten baseline measurements of 442 patients, and their disease's progress a year later.

    X is in raw units, with the columns `DIABETES_COLUMNS`. The source is Efron, Hastie, Johnstone
    and Tibshirani (2004), "Least Angle Regression", Annals of Statistics 32, 407-499. This copy
    comes from scikit-learn (BSD-3-Clause).

    Examples:
        >>> X, y = diabetes()
        >>> X.shape, y.shape
        ((442, 10), (442,))
    """
    with resources.files(__name__).joinpath("diabetes.csv").open(encoding="utf-8") as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return table[:, :-1].copy(), table[:, -1].copy()

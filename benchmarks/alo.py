"""Approximate leave-one-out against exact refits, on the real sets in the folder given."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jaxreg

SETS = [
    ("diabetes.csv", "y", "gaussian"),
    ("riboflavin.npz", "y", "gaussian"),
    ("saheart.csv", "chd", "binomial"),
    ("leukemia.npz", "y", "binomial"),
    ("biochemists.csv", "art", "poisson"),
    ("glass.csv", "type", "multinomial"),
]


def load(file, response):
    if file.suffix == ".npz":
        return np.load(file)["X"], np.load(file)[response]
    frame = pd.read_csv(file)
    y = frame.pop(response)
    return pd.get_dummies(frame, drop_first=True), y


def main(folder):
    warnings.simplefilter("ignore", jaxreg.GridEdgeWarning)
    print("data, loss, relative error: median, at the best lambda, worst; cost of the choice")
    for name, response, loss in SETS:
        X, y = load(Path(folder) / name, response)
        quick, exact = (
            jaxreg.cv(X, y, jaxreg.Lasso(), 30, folds=folds, loss=loss).error
            for folds in ("alo", "loo")
        )
        off, regret = np.abs(quick / exact - 1), exact[np.nanargmin(quick)] / exact.min() - 1
        figures = np.median(off), off[exact.argmin()], off.max(), regret
        print(name, X.shape, loss, *(f"{x:.2%}" for x in figures), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

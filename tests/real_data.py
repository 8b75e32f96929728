"""Reading the real data and R's answers."""

import json

import numpy as np
import pandas as pd

RESPONSES = {"prostate.tsv": "lpsa", "hitters.csv": "Salary", "tecator.csv": "fat"}


def load(folder, file):
    if file.endswith(".npz"):
        with np.load(folder / "data" / file) as arrays:
            return arrays["X"], arrays["y"]
    frame = pd.read_csv(folder / "data" / file, sep="\t" if file.endswith("tsv") else ",").dropna()
    frame = frame[frame.train == "T"] if "train" in frame else frame
    y = frame.pop(RESPONSES.get(file, "y")).to_numpy(float)
    frame = frame.drop(columns=["train", "Player", "water", "protein"], errors="ignore")
    for name in {"League", "Division", "NewLeague"} & set(frame):
        frame[name] = frame[name] == frame[name].max()
    return frame.to_numpy(float), y


def cases(folder, name):
    return json.loads((folder / "reference" / f"{name}.json").read_text())["cases"]


def coefficients(outputs, shape):
    """A path, which is stored sparsely if it is wide."""
    dense = np.array(outputs.get("coef", np.zeros(shape)), float)
    for row, sparse in zip(dense, outputs.get("coef_sparse", []), strict=False):
        row[sparse["index"]] = sparse["value"]
    return dense

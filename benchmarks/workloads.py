"""The benchmark's data, and a duality gap that shares no code with any solver."""

from dataclasses import dataclass

import numpy as np

# rows, columns, correlation, its pattern, last lambda over first
SHAPES = {
    "small": (400, 60, 0.8, "ar", 1e-3),
    "tall": (50_000, 300, 0.5, "ar", 1e-3),
    "square": (2_000, 1_000, 0.8, "ar", 1e-3),
    "wide": (300, 20_000, 0.3, "all", 1e-2),
}
GROUP_SIZE = 5


@dataclass
class Workload:
    X: np.ndarray
    y: np.ndarray
    folds: np.ndarray
    depth: float

    def lams(self, l1_ratio):
        if l1_ratio == 0:
            return np.geomspace(1e2, 1e-4, 100)
        top = np.abs(self.X.T @ self.y).max() / len(self.y) / l1_ratio
        return top * np.geomspace(1, self.depth, 100)

    def resamples(self):
        """How often each row occurs in each of 1,000 samples. The first is the data itself."""
        n = len(self.y)
        return np.vstack([np.ones(n), np.random.default_rng(0).multinomial(n, [1 / n] * n, 999)])

    def groups(self):
        return np.arange(self.X.shape[1]) // GROUP_SIZE

    def group_lams(self):
        top = self._dual_norm(self.y[None] @ self.X / len(self.y))
        return top * np.geomspace(1, self.depth, 100)

    def judge(self, coef, l1_ratio, task):
        """How far a path (L, p) on all rows is from the optimum, at worst."""
        special = {"mcp": self._mcp_residual, "group": self._group_gap}
        return special[task](coef) if task in special else self.gap(coef, l1_ratio)

    def gap(self, coef, l1_ratio):
        """The worst relative duality gap of a path (L, p) on all rows."""
        lams = self.lams(l1_ratio)[: len(coef)]
        l1, l2, n = lams * l1_ratio, lams * (1 - l1_ratio), len(self.y)
        r = self.y - coef @ self.X.T
        g, rss, fit, square = r @ self.X / n, (r**2).mean(1), r @ self.y / n, (coef**2).sum(1)
        primal = rss / 2 + l1 * np.abs(coef).sum(1) + l2 * square / 2
        scale = np.minimum(1, l1 / np.abs(g - l2[:, None] * coef).max(1).clip(1e-300))
        dual = scale * fit - scale**2 * (rss + l2 * square) / 2
        if l1_ratio < 1:
            beyond = ((np.abs(g) - l1[:, None]).clip(0) ** 2).sum(1)
            dual = np.maximum(dual, fit - rss / 2 - beyond / (2 * l2))
        return max(0.0, (primal - dual).max() / (self.y @ self.y / (2 * n)))

    def _mcp_residual(self, coef):
        """The most that one coefficient would move to its own optimum, for gamma = 3."""
        v = coef + (self.y - coef @ self.X.T) @ self.X / len(self.y)
        shrunk = 1.5 * (np.abs(v) - self.lams(1)[: len(coef), None]).clip(0)
        return np.abs(np.sign(v) * np.minimum(shrunk, np.abs(v)) - coef).max()

    def _group_gap(self, coef):
        lams, r = self.group_lams()[: len(coef)], self.y - coef @ self.X.T
        rss, n = (r**2).mean(1), len(self.y)
        primal = rss / 2 + lams * (self._norms(coef) @ np.bincount(self.groups()) ** 0.5)
        scale = np.minimum(1, lams / self._dual_norm(r @ self.X / n))
        return max(0.0, 2 * (primal - scale * (r @ self.y) / n + scale**2 * rss / 2).max())

    def _norms(self, x):
        return np.add.reduceat(x**2, np.arange(0, x.shape[1], GROUP_SIZE), 1) ** 0.5

    def _dual_norm(self, x):
        return (self._norms(x) / np.bincount(self.groups()) ** 0.5).max(1)


def make(shape, seed):
    """A named shape, or `ROWSxCOLUMNS[xCORRELATION]`, with a signal-to-noise ratio of 3.

    `wide10` is `wide` with ten times the rows.
    """
    if (name := shape.rstrip("0123456789")) in SHAPES:
        n, p, rho, pattern, depth = SHAPES[name]
        n *= int(shape.removeprefix(name) or 1)
    else:
        n, p, rho = (*map(float, shape.split("x")), 0.5)[:3]
        n, p, pattern, depth = int(n), int(p), "ar", 1e-3 if n > p else 1e-2
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((p, n))
    if pattern == "ar":
        for j in range(1, p):
            X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    else:
        X = np.sqrt(1 - rho) * X + np.sqrt(rho) * rng.standard_normal(n)
    X = np.ascontiguousarray(X.T)
    X = (X - X.mean(0)) / X.std(0)
    true = rng.choice(p, min(p, int(np.clip(min(n, p) // 10, 10, 50))), replace=False)
    signal = X[:, true] @ rng.standard_normal(len(true))
    y = signal + signal.std() / np.sqrt(3) * rng.standard_normal(n)
    return Workload(X, (y - y.mean()) / y.std(), rng.permutation(n) % 10, depth)

"""Data, and checks in plain NumPy that share nothing with the package."""

import contextlib
import itertools

import jax
import numpy as np
import pytest

import jaxreg

A = np.array([[1, 2, 3, 4, 5, 6], [2, 1, 5, 3, 7, 4]], float).T, np.array([1.0, 3, 2, 6, 4, 8])
W = (
    np.array([[1, 0, 2, 1, 3], [0, 1, 1, 3, 1], [2, 2, 0, 1, 0], [1, 3, 1, 0, 2]], float),
    np.array([1.0, 2, 4, 3]),
)
PENALTIES = [jaxreg.Ridge(), jaxreg.Lasso(), jaxreg.ElasticNet(0.5)]
TALL, WIDE = (40, 6), (20, 300)


def problem(shape=TALL, seed=0, correlation=0.5, targets=()):
    """Correlated columns of unequal size and level, and a sparse signal."""
    rng, (n, p) = np.random.default_rng(seed), shape
    Z = np.sqrt(1 - correlation) * rng.normal(size=shape)
    Z += np.sqrt(correlation) * rng.normal(size=(n, 1))
    y = Z[:, :3] @ rng.normal(size=(min(p, 3), *targets)) + 0.5 * rng.normal(size=(n, *targets))
    return Z * rng.uniform(0.5, 3, p) + rng.normal(size=p), y + 2


def _terms(X, y, penalty, lam, sample_weight=None, penalty_factor=1, standardize=True):
    w = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    w = w / w.sum()
    s = np.sqrt(w @ (X - w @ X) ** 2) if standardize else np.ones(X.shape[1])
    share = {jaxreg.Ridge: 0, jaxreg.Lasso: 1}.get(type(penalty), getattr(penalty, "l1_ratio", 0))
    return w, lam * penalty_factor * share * s, lam * penalty_factor * (1 - share) * s**2


def objective(X, y, penalty, lam, coef, intercept, **options):
    w, l1, l2 = _terms(X, y, penalty, lam, **options)
    return w @ (y - intercept - X @ coef) ** 2 / 2 + l1 @ np.abs(coef) + l2 @ coef**2 / 2


def violation(X, y, fit, bounds=(-np.inf, np.inf), fit_intercept=True, **options):
    """The worst breach of the optimality conditions, relative to the sizes of X and y."""
    b = np.asarray(fit.coef, float)
    w, l1, l2 = _terms(X, y, fit.penalty, fit.lam, **options)
    assert np.all((bounds[0] <= b) & (b <= bounds[1]))
    r = y - fit.intercept - X @ b
    X, y = (X - w @ X, y - w @ y) if fit_intercept else (X, y)
    pull = (w * r) @ X - l2 * b
    up = np.where(b < bounds[1], pull - np.where(b >= 0, l1, -l1), 0)
    down = np.where(b > bounds[0], -pull - np.where(b <= 0, l1, -l1), 0)
    worst = (np.maximum(up, down).clip(0) / np.sqrt(w @ X**2).clip(1e-300)).max()
    return max(worst, abs(w @ r) if fit_intercept else abs(fit.intercept)) / np.sqrt(w @ y**2)


def penalty_value(penalty, c, level):
    """`level * P(c)`, from each penalty's textbook form."""
    t, gamma = np.abs(c), getattr(penalty, "gamma", None)
    if isinstance(penalty, jaxreg.Bridge):
        return level * np.where(t > 0, t**penalty.q, 0)
    if isinstance(penalty, jaxreg.MCP):
        return np.where(t <= gamma * level, level * t - t**2 / (2 * gamma), gamma * level**2 / 2)
    if isinstance(penalty, jaxreg.SCAD):
        middle = (2 * gamma * level * t - t**2 - level**2) / (2 * gamma - 2)
        outer = np.where(t <= gamma * level, middle, (gamma + 1) * level**2 / 2)
        return np.where(t <= level, level * t, outer)
    share = {jaxreg.Ridge: 0, jaxreg.Lasso: 1}.get(type(penalty), getattr(penalty, "l1_ratio", 0))
    return level * (share * t + (1 - share) * t**2 / 2)


def least_squares(X, y, columns, w=None):
    """The RSS and the rank of a fit with an intercept, and all p coefficients."""
    w, columns, coef = np.ones(len(y)) if w is None else w, list(columns), np.zeros(X.shape[1])
    Z, r = (np.sqrt(w) * (x - w @ x / w.sum()).T for x in ((X - X[0])[:, columns], y))
    coef[columns], _, rank, _ = np.linalg.lstsq(Z.T, r, rcond=1e-10)
    return np.sum((r - coef[columns] @ Z) ** 2), rank, coef


def brute_force(X, y, penalty, lam, **options):
    """The coefficients and the intercept, by trying every pattern of signs."""
    w, l1, l2 = _terms(X, y, penalty, lam, **options)
    Z = X - w @ X
    gram, cross, found = Z.T @ (w[:, None] * Z) + np.diag(l2), (w * y) @ Z, []
    for signs in itertools.product([-1, 0, 1], repeat=X.shape[1]):
        on, b = np.flatnonzero(signs), np.zeros(X.shape[1])
        b[on] = np.linalg.solve(gram[np.ix_(on, on)], (cross - l1 * signs)[on])
        found.append((b, w @ (y - X @ b)))
    return min(found, key=lambda fit: objective(X, y, penalty, lam, *fit, **options))


def ridge(X, y, lam, w=None, factor=1, fit_intercept=True):
    """Unstandardized ridge, as least squares on an augmented matrix."""
    w = np.ones(len(y)) / len(y) if w is None else w / w.sum()
    x_mean, y_mean = (w @ X, w @ y) if fit_intercept else (np.zeros(X.shape[1]), 0)
    prior = np.sqrt(lam * factor) * np.eye(X.shape[1])
    rows = np.vstack([np.sqrt(w)[:, None] * (X - x_mean), prior])
    b = np.linalg.lstsq(rows, np.append(np.sqrt(w) * (y - y_mean), 0 * x_mean), rcond=1e-12)[0]
    return b, y_mean - x_mean @ b


def close(found, expected, tol=1e-9):
    """Equal to within tol of the largest expected entry."""
    expected = np.asarray(expected)
    assert np.shape(found) == expected.shape or expected.ndim == 0
    scale = np.abs(expected).max(initial=0) or 1
    np.testing.assert_allclose(found, expected, rtol=0, atol=tol * scale, equal_nan=False)


def check_derivatives(fn, args, step=1e-5, tol=1e-6):
    """Check the dict `args`, an entry at a time: both modes, and forward over reverse."""
    rng = np.random.default_rng(0)

    def random_like(tree):
        return jax.tree.map(lambda x: rng.uniform(-1, 1, np.shape(x)), tree)

    @jax.jit
    def run(args, direction, cotangent):
        def value_and_pullback(args):
            value, pullback = jax.vjp(fn, args)
            return value, pullback(cotangent(value))[0]

        return jax.jvp(value_and_pullback, (args,), (direction,))

    def flat(tree):
        return np.concatenate([np.ravel(x) for x in jax.tree.leaves(tree)])

    def pattern(value):
        return jax.tree.map(lambda x: np.cos(np.arange(x.size)).reshape(x.shape), value)

    cotangent, args = jax.tree_util.Partial(pattern), jax.tree.map(np.asarray, args)
    for name in args:
        direction = jax.tree.map(np.zeros_like, args) | {name: random_like(args[name])}
        (value, gradient), (slope, curvature) = run(args, direction, cotangent)
        ahead, behind = (
            run(jax.tree.map(lambda x, d, h=h: x + h * d, args, direction), direction, cotangent)[0]
            for h in (step, -step)
        )
        differences = jax.tree.map(lambda a, b: (a - b) / (2 * step), ahead, behind)
        for found, expected, base in zip(
            [*jax.tree.leaves(slope), flat(curvature)],
            [*jax.tree.leaves(differences[0]), flat(differences[1])],
            [*jax.tree.leaves(value), flat(gradient)],
            strict=True,
        ):
            bound = tol * (np.abs(expected).max() + np.abs(base).max())
            np.testing.assert_allclose(found, expected, 0, bound, equal_nan=False, err_msg=name)
        close(flat(gradient) @ flat(direction), flat(pattern(value)) @ flat(slope), 1e-8)


@contextlib.contextmanager
def compilations():
    events = []

    def listen(name, *_, **__):
        if name.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            events.append(name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def slow(*values):
    """Parameters that only `-m slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)

"""The gradient of a lasso's validation loss in all p penalty factors, jitted, in float64.

The fit is at the grid's middle lambda, on nine folds. Each contestant returns a function to time.
"""

from functools import partial

import numpy as np

ACCURACY = 1e-6


def _split(work):
    train = work.folds != 0
    return work.X[train], work.y[train], work.X[~train], work.y[~train], work.lams(1)[50]


def error(work, gradient):
    """The distance from the exact gradient, which follows from the support, relative to it."""
    from sklearn.linear_model import Lasso

    X, y, Xv, yv, lam = _split(work)
    b = Lasso(lam, fit_intercept=False, tol=1e-12, max_iter=10**6).fit(X, y).coef_
    on, exact = b != 0, np.zeros(len(b))
    gram, signs = X[:, on].T @ X[:, on] / len(y), np.sign(b[on])
    b = np.linalg.solve(gram, y @ X[:, on] / len(y) - lam * signs)
    exact[on] = -lam * signs * np.linalg.solve(gram, 2 * (Xv[:, on] @ b - yv) @ Xv[:, on] / len(yv))
    return float(np.abs(gradient - exact).max() / np.abs(exact).max())


def _timed(work, solve, differentiate=True):
    import jax

    jax.config.update("jax_enable_x64", True)

    def loss(factor, X, y, Xv, yv, lam):
        return ((Xv @ solve(X, y, lam, factor) - yv) ** 2).mean()

    run = jax.jit(jax.grad(loss) if differentiate else loss)
    args = jax.device_put((np.ones(work.X.shape[1]), *_split(work)))
    return lambda: np.asarray(run(*args))


def jaxreg(work, differentiate=True):
    import jaxreg

    def solve(X, y, lam, factor):
        options = {"penalty_factor": factor, "fit_intercept": False, "standardize": False}
        return jaxreg.fit(X, y, jaxreg.Lasso(), lam, **options).coef

    return _timed(work, solve, differentiate)


def jaxopt(work):
    """FISTA with implicit differentiation, at the loosest tolerance that reaches `ACCURACY`."""
    import jaxopt

    def solve(tol, X, y, lam, factor):
        solver = jaxopt.ProximalGradient(
            lambda b, X, y: ((X @ b - y) ** 2).mean() / 2,
            jaxopt.prox.prox_lasso,
            tol=tol,
            maxiter=100_000,
            implicit_diff_solve=partial(jaxopt.linear_solve.solve_normal_cg, tol=tol / 1000),
        )
        return solver.run(0 * factor, lam * factor, X, y).params

    for tol in 10.0 ** -np.arange(5, 12):
        if error(work, _timed(work, partial(solve, tol))()) <= ACCURACY:
            break
    return _timed(work, partial(solve, tol))


CONTESTANTS = {
    "jaxreg": jaxreg,
    "fit-alone": partial(jaxreg, differentiate=False),
    "jaxopt": jaxopt,
}

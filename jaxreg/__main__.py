"""`python -m jaxreg`: cross-validate three penalties on the diabetes data."""

import time

import jaxreg
from jaxreg.results.text import Summary


def main() -> None:
    """Print the comparison."""
    X, y = jaxreg.datasets.diabetes()
    title = f"Diabetes: {len(X)} patients, {X.shape[1]} measurements. 10 folds, 100 lambdas.\n"
    penalties = {
        "ridge": jaxreg.Ridge(),
        "lasso": jaxreg.Lasso(),
        "elastic net": jaxreg.ElasticNet(0.5),
    }
    rows, results = [], {}
    for name, penalty in penalties.items():
        jaxreg.cv(X, y, penalty)  # the first call compiles
        start = time.perf_counter()
        cv = results[name] = jaxreg.cv(X, y, penalty)
        elapsed = f"{1e3 * (time.perf_counter() - start):.0f} ms"
        best = cv.error.argmin()
        error = f"{cv.error[best]:.0f} +/- {cv.se[best]:.0f}"
        lam, df, gap = f"{cv.lam_min:.3g}", f"{cv.select().df:.1f}", f"{cv.gap.max():.0e}"
        rows.append([name, lam, error, df, gap, elapsed])
    header = ["penalty", "best lambda", "CV error (MSE)", "df", "worst gap", "warm time"]
    print(Summary.of(title, header, rows))
    coef = results["lasso"].select("1se").coef
    kept = [name for name, b in zip(jaxreg.datasets.DIABETES_COLUMNS, coef, strict=True) if b]
    print(f"\nWithin one standard error of its best, the lasso keeps: {', '.join(kept)}")


if __name__ == "__main__":
    main()

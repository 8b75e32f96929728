"""Tables and plots."""

import io
import itertools
import subprocess
import sys
from xml.etree import ElementTree

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxreg
from jaxreg import Lasso, Ridge
from tests.truth import close, problem

X, y = problem()
NAMES = ["<b>&amp;", r"$\oops$", "_hidden", "df", "e", "f"]
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.fixture(scope="module")
def cv():
    return jaxreg.cv(FRAME, y, Lasso())


@pytest.fixture(scope="module")
def results(cv):
    targets = pd.DataFrame({"one": y, "<two>": -y})
    several = jaxreg.cv(FRAME, targets, Ridge(), folds=4, keep_path=True)
    found = [cv, cv.path, cv.select(), several, several.path, several.select(), cv.path[:1]]
    found += [verb(FRAME, y) for verb in (jaxreg.lars, jaxreg.stepwise, jaxreg.best_subset)]
    return [*found, jaxreg.Tuning(cv.select(), {"lam": cv.lam_min}, np.array([3.0, 2.5, 2.4]))]


def drawn(ax):
    ax.figure.savefig(io.BytesIO())
    return ax


def vertical(ax):
    return {x.get_label(): x.get_xdata()[0] for x in ax.lines if not x.get_label().startswith("_")}


def test_html_is_the_summary_with_names_as_text(results):
    minimum = jaxreg.Minimum({"<w>": np.arange(3.0)}, *map(np.array, (1.0, 0.0, True, 3)))
    for result in [*results, results[8].steps[0], minimum]:
        page = ElementTree.fromstring(result._repr_html_())
        assert " ".join(page.itertext()).split() == result.summary().split()
        assert result.summary()._repr_html_() == result._repr_html_()
        assert len(result.to_frame()) == len(result.to_frame("polars")) > 0
    assert "No p-values" in results[2].summary()
    assert jax.tree.map(lambda x: np.stack([x, x]), results[0])._repr_html_() is None


def test_frames_hold_the_fields(cv, results):
    fit, table = cv.select(), cv.path.to_frame()
    assert fit.to_frame().term.tolist() == ["(intercept)", *NAMES]
    close(fit.to_frame().coef, [fit.intercept, *fit.coef])
    close(table[[name.replace("df", "coef[df]") for name in NAMES]], cv.path.coef)
    close(table[["lam", "df"]].T, [cv.lams, cv.path.df])
    assert isinstance(cv.to_frame("polars"), pl.DataFrame)
    close(cv.to_frame()[["error", "se"]].T, [cv.error, cv.se])
    several = results[3]
    close(several.to_frame().query("target == '<two>'").error, several.error[:, 1])
    close(several.path.to_frame().query("target == '<two>'").e, several.path.coef[:, 4, 1])
    close(several.select().to_frame()["<two>"][1:], several.select().coef[:, 1])
    close(results[8].to_frame().criterion.iloc[-1], results[8].criterion)


def test_every_plot_takes_axes_and_returns_them(results):
    for result in results:
        ax = plt.subplots()[1]
        assert drawn(result.plot(ax=ax)) is ax
        assert ax.get_xlabel()


def test_coefficient_paths(cv):
    path, scaled = cv.path, cv.path.coef * X.std(0)
    for against, x in {"lam": path.lams, "df": path.df, "norm": abs(scaled).sum(1)}.items():
        ax = drawn(cv.plot("coef", against=against))
        ends = {text.get_text(): text.xy for text in ax.texts}
        close([ends[name] for name in NAMES], [(x[-1], end) for end in scaled[-1]])
        close(vertical(ax)["1se"], x[path.lams == cv.lam_1se][0])
        close(ax.lines[1].get_ydata(), scaled[:, abs(scaled).max(0).argmax()])


def test_curves(cv, results):
    ax = cv.plot()
    close(ax.lines[0].get_xydata().T, [cv.lams, cv.error])
    assert vertical(ax) == {"min": cv.lam_min, "1se": cv.lam_1se}
    close(ax.collections[0].get_paths()[0].vertices[:, 1].max(), max(cv.error + cv.se))
    top = ax.child_axes[0]
    counts = [str(cv.path.n_nonzero[cv.lams == lam][0]) for lam in top.get_xticks()]
    assert [text.get_text() for text in top.get_xticklabels()] == counts
    ax = cv.path.plot("bic")
    close(ax.lines[0].get_ydata(), cv.path.bic)
    assert vertical(ax) == {"BIC": cv.path.select("bic").lam}
    ridge = results[4]
    lines = ridge.plot("shrinkage", target="<two>", mark=[0.1, "gcv"]).collections[0]
    close(np.array(lines.get_segments())[..., 1], ridge.shrinkage[..., 1].T)
    close(ridge[50].plot("shrinkage").lines[0].get_ydata(), ridge.shrinkage[50, :, 0])


def test_thousands_of_columns_stay_readable(cv):
    rng, p = np.random.default_rng(0), 5000
    path = cv.path.replace(
        coef=np.linspace(0, 1, 100)[:, None] * rng.normal(size=p),
        centre=np.zeros(p),
        scale=np.ones(p),
        encoding=type(cv.path.encoding)(range(p)),
    )
    ax = drawn(path.plot())
    boxes = [plt.Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 10
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*box.max) for box in boxes)
    assert len(path[-1].summary().splitlines()) < 40


def test_bad_arguments(cv):
    for options, message in [
        ({"kind": "shrinkage"}, "kind must be"),
        ({"against": "lambda"}, "Did you mean 'lam'"),
        ({"target": 1}, "target must be"),
        ({"mark": -1}, "mark"),
        ({"ax": "left"}, "ax must be"),
        ({"colour": "red"}, "colour"),
    ]:
        with pytest.raises(ValueError, match=message):
            cv.path.plot(**options)


def test_import_loads_no_optional_package():
    code = "import sys, jaxreg; print(*{'matplotlib', 'sklearn', 'pandas'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()

import os
import signal
import sys
import threading
import time

import jax
import pytest
from threadpoolctl import threadpool_info

import jaxreg
from jaxreg.base import progress
from jaxreg.base.threads import in_threads, one_blas_thread
from jaxreg.solvers import sweep
from tests.truth import WIDE, close, problem

X, y = problem()


def slowly(y, prediction):
    time.sleep(0.1)
    return ((y - prediction) ** 2).mean()


@pytest.mark.parametrize(
    ("option", "notebook", "shown"),
    [(True, False, True), (None, True, True), (None, False, False), (False, True, False)],
)
def test_a_bar_shows_where_it_should(option, notebook, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    if not notebook:
        monkeypatch.delitem(sys.modules, "ipykernel")
    jaxreg.cv(X, y, jaxreg.Ridge(), 2, folds=2, metric=slowly, progress=option)
    assert ("%|" in capsys.readouterr().err) == shown


def test_no_bar_under_tracing_or_for_short_work(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 600)
    jaxreg.fit(X, y, jaxreg.Ridge(), 0.1, progress=True)
    monkeypatch.setattr(progress, "DELAY", 0)
    jax.eval_shape(lambda lam: jaxreg.fit(X, y, jaxreg.Ridge(), lam, progress=True), 0.1)
    assert not capsys.readouterr().err


def test_nested_work_adds_up():
    root = progress.Task(threading.Event())
    with root.running():
        progress.reach(0.5, 0.25)
        first, second = progress.split([3, 1])
        with first.running():
            pass
        with second.running():
            progress.reach(0.5)
            assert root.fraction() == 0.5 + 0.25 * 3.5 / 4


def test_a_sweep_in_slices_gives_the_same_path(monkeypatch):
    X, y = problem(WIDE)
    whole, seen = jaxreg.path(X, y, jaxreg.Lasso()), []
    monkeypatch.setattr(sweep, "_SLICE_WORK", 1)
    monkeypatch.setattr(progress, "reach", seen.append)
    sliced = jaxreg.path(X, y, jaxreg.Lasso())
    close(sliced.coef, whole.coef)
    assert sliced.n_iter.tolist() == whole.n_iter.tolist()
    assert len(set(seen)) > 3
    assert seen == sorted(seen)


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_calls_that_overlap_give_blas_its_threads_back():
    in_threads([int, int])
    limits, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
    first.__enter__()
    with second:
        assert set(blas_threads()) == {1}
        first.__exit__(None, None, None)
    assert blas_threads() == limits


def test_ctrl_c_waits_for_no_thread_and_stops_them_all(request):
    # A job that a shell put in the background would ignore the signal.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    release, started = threading.Event(), []
    in_threads([int, int])
    limits, before = blas_threads(), set(threading.enumerate())

    def job():
        started.append(None)
        if len(started) == 1:
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert release.wait(60)

    with pytest.raises(KeyboardInterrupt), progress.watched(bar=False):
        in_threads([lambda: in_threads([job] * 1000), int])
    release.set()
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert len(started) <= os.process_cpu_count()
    assert blas_threads() == limits

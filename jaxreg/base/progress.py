"""How far an eager call has come, its bar, and stopping its threads once it is abandoned.

Work is a tree of tasks. Drivers only split the current task or say how far it is, and a thread
that wakes after two seconds draws the bar. So short calls pay next to nothing, and the bar's clock
runs even while one long program does.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar

lazy from tqdm import tqdm

DELAY = 2.0  # seconds before a bar appears
_FORMAT = "jaxreg {percentage:3.0f}%|{bar:30}| {elapsed}"


class Task:
    """A part of a call. `over` is set for all of them when the call ends, however it does."""

    def __init__(self, over: threading.Event, share: float = 1) -> None:
        self.over, self.share, self.reached, self.span = over, share, 0.0, 1.0
        self.parts: list[Task] = []

    def fraction(self) -> float:
        """How much of it is done."""
        if not (parts := self.parts):
            return self.reached
        done = sum(part.share * part.fraction() for part in parts)
        return self.reached + self.span * done / sum(part.share for part in parts)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """A scope in which this is the current task."""
        token = _current.set(self)
        try:
            reach(0)
            yield
        finally:
            _current.reset(token)
        self.reached, self.parts = 1, []


_current: ContextVar[Task | None] = ContextVar("task", default=None)


def reach(fraction: float, span: float | None = None) -> None:
    """Say how far the current task is, and how much of it the next step is if not all the rest.

    In a call that has been abandoned, this stops the thread.
    """
    if task := _current.get():
        if task.over.is_set():
            raise CancelledError
        task.reached, task.span, task.parts = fraction, span or 1 - fraction, []


def split(shares: Sequence[float]) -> list[Task]:
    """The current task's next step, in parts of these relative sizes."""
    task = _current.get() or Task(threading.Event())
    task.parts = [Task(task.over, share) for share in shares]
    return task.parts


def track[T](items: Iterable[T], total: int) -> Iterator[T]:
    """The items, as the equal steps of the current task."""
    for count, item in enumerate(items):
        reach(count / total, 1 / total)
        yield item


@contextlib.contextmanager
def watched(bar: bool) -> Iterator[None]:
    """The scope of one call."""
    root = Task(threading.Event())
    painter = threading.Thread(target=_paint, args=(root,), daemon=True)
    if bar:
        painter.start()
    try:
        with root.running():
            yield
    finally:
        root.over.set()
        if bar:
            painter.join()


def _paint(root: Task) -> None:
    if root.over.wait(DELAY):
        return
    with tqdm(total=1, leave=False, bar_format=_FORMAT) as bar:
        bar.start_t -= DELAY
        while not root.over.is_set():
            bar.n = min(root.fraction(), 1)
            bar.refresh()
            root.over.wait(0.2)

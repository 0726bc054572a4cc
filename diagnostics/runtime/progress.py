"""Progress of long work. Computing code reports it here; it shows only inside `shown()`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")
# Work that ends sooner than this passes in silence.
PATIENCE_SECONDS = 1.0
_display: ContextVar[Any] = ContextVar("display", default=None)


def track(items: Sequence[T], description: str) -> Iterator[T]:
    display, task, started, drawn = _display.get(), None, monotonic(), -math.inf
    try:
        for done, item in enumerate(items):
            if display is not None and task is None and monotonic() - started > PATIENCE_SECONDS:
                display.start()
                task = display.add_task(description, total=len(items))
            if task is not None and monotonic() - drawn > 0.1:
                display.update(task, completed=done, refresh=True)
                drawn = monotonic()
            yield item
    finally:
        if task is not None:
            display.remove_task(task)
            if not display.tasks:
                display.stop()


def hide() -> None:
    _display.set(None)


@contextmanager
def shown() -> Iterator[None]:
    """Shows progress bars on standard error, if it is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # Refreshing by itself would take a thread, beside which no work could be shared among processes.
    token = _display.set(Progress(console=console, transient=True, auto_refresh=False) if console.is_terminal else None)
    try:
        yield
    finally:
        _display.reset(token)

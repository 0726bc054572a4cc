"""Progress of long work. Computing code reports it here; it shows only inside `shown()`."""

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
    display, task, started = _display.get(), None, monotonic()
    try:
        for done, item in enumerate(items):
            if display is not None and task is None and monotonic() - started > PATIENCE_SECONDS:
                display.start()
                task = display.add_task(description, total=len(items))
            if task is not None:
                display.update(task, completed=done)
            yield item
    finally:
        if task is not None:
            display.remove_task(task)
            if not display.tasks:
                display.stop()


@contextmanager
def shown() -> Iterator[None]:
    """Shows progress bars on standard error, if it is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    token = _display.set(Progress(console=console, transient=True) if console.is_terminal else None)
    try:
        yield
    finally:
        _display.reset(token)

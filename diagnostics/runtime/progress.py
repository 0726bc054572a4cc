"""One line that says what is being done, once a wait grows long: in a terminal or a notebook, and nowhere else."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
PATIENCE_SECONDS, REFRESH_SECONDS = 1.5, 0.25
_doing: list[list[str]] = []
_is_hidden = False


def hide() -> None:
    global _is_hidden
    _is_hidden = True


def _in_a_terminal(text: str) -> None:
    print(f"\r{text[:70]}\x1b[K", end="", file=sys.stderr, flush=True)


def _in_a_notebook() -> Callable[[str], None]:
    from IPython.display import DisplayHandle

    handle, is_shown = DisplayHandle(), False

    def show(text: str) -> None:
        nonlocal is_shown
        (handle.update if is_shown else handle.display)({"text/plain": text}, raw=True)
        is_shown = True

    return show


def _outlet() -> Callable[[str], None] | None:
    # A document that Quarto is rendering has no one waiting before it, and would keep the line.
    if _is_hidden or "QUARTO_FIG_FORMAT" in os.environ:
        return None
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return _in_a_notebook()
    return _in_a_terminal if sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else None


@contextmanager
def _watched(show: Callable[[str], None]) -> Iterator[None]:
    """A thread keeps the time, since one step of the work can itself be long."""
    started, is_over = monotonic(), threading.Event()

    def watch() -> None:
        if not is_over.wait(PATIENCE_SECONDS):
            while True:
                show(f"{monotonic() - started:.0f} s. " + ": ".join(each[0] for each in _doing[-2:]))
                if is_over.wait(REFRESH_SECONDS):
                    return show("")
        return None

    (watcher := threading.Thread(target=watch, name="progress", daemon=True)).start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()


@contextmanager
def doing(description: str) -> Iterator[list[str]]:
    """Gives a list with the description, which may be changed as the work goes on. It serves as a decorator too."""
    line = [description]
    if threading.current_thread() is not threading.main_thread():
        yield line
        return
    show = None if _doing else _outlet()
    _doing.append(line)
    try:
        with _watched(show) if show else nullcontext():
            yield line
    finally:
        _doing[:] = (each for each in _doing if each is not line)


def track(items: Sequence[T], description: str) -> Iterator[T]:
    with doing(description) as line:
        for done, item in enumerate(items, 1):
            line[0] = f"{description} ({done:,} of {len(items):,})"
            yield item

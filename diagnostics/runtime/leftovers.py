"""Scratch folders and other programs. All are known here, so that a command that is stopped can leave none behind."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

# How long a stopped command may take to unwind by itself.
GRACE_SECONDS = 2.0
STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_pending: list[Callable[[], object]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pending.clear)


@contextlib.contextmanager
def cleared_by(clear: Callable[[], object]) -> Iterator[None]:
    _pending.append(clear)
    try:
        yield
    finally:
        clear()
        _pending.remove(clear)


def clear_all() -> None:
    for clear in _pending[::-1]:
        clear()


@contextlib.contextmanager
def scratch_folder(inside: str | None = None) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="diagnostics-", dir=inside))
    with cleared_by(partial(shutil.rmtree, folder, ignore_errors=True)):
        yield folder


@contextlib.contextmanager
def program(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """In a group of its own, so that whatever it starts in turn ends with it."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)

    def end() -> None:
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            process.wait()

    with cleared_by(end):
        yield process


def leave(status: int) -> None:
    """At once, where Python would wait for every thread."""
    clear_all()
    os._exit(status)


def leave_with(parent: int) -> None:
    """For a worker, which must not outlive a parent that was killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        leave(1)

    threading.Thread(target=watch, name="diagnostics-parent", daemon=True).start()


def stop_on_signals() -> None:
    """A signal raises an exception. Python sees it only between calls into a library, so a thread keeps the time."""
    import socket

    def stop(number: int, _frame: object) -> None:
        # A second signal must not break into the clearing up.
        for each in numbers:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)

    def watch() -> None:
        while (number := heard.recv(1)[0]) not in numbers:
            pass
        time.sleep(GRACE_SECONDS)
        leave(128 + number)

    # nohup ignores a hang-up on purpose.
    numbers = [
        each for each in STOPS if each in (signal.SIGINT, signal.SIGTERM) or signal.getsignal(each) != signal.SIG_IGN
    ]
    for each in numbers:
        signal.signal(each, stop)
    heard, told = socket.socketpair()
    told.setblocking(False)
    signal.set_wakeup_fd(told.detach(), warn_on_full_buffer=False)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=partial(signal.set_wakeup_fd, -1))
    threading.Thread(target=watch, name="diagnostics-signals", daemon=True).start()

"""Spreads a loop over copies of this process, for work that holds the interpreter's lock."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from diagnostics.runtime import progress
from diagnostics.runtime.leftovers import leave_with
from diagnostics.runtime.threads import cores, in_threads, quietly

T = TypeVar("T")
R = TypeVar("R")
# A loop is shared once it has run for the first of these times, and promises to take the second.
SECONDS_SPENT, SECONDS_LEFT = 0.1, 0.4
# Each process holds several copies of a design, so their number times its size is limited to this.
MOST_CELLS = 30_000_000
_task: Callable[[int], Any]


def here_only() -> int:
    """For a user's own estimator, which may hold threads or devices that a copy of the process would not have."""
    return 1


def shared_out(
    function: Callable[[T], R],
    items: Sequence[T],
    description: str,
    cells: int = 0,
    free_cores: Callable[[], int] = cores,
    or_threads: bool = False,
) -> list[R]:
    """`function` on each item. It must give the same wherever it runs, and change nothing that is needed later.

    `or_threads` says that threads will do where the process cannot be copied.
    """

    def results() -> Iterator[R]:
        done, started = 0, monotonic()
        for item in items:
            spent, left = monotonic() - started, len(items) - done
            long = done and spent > SECONDS_SPENT and spent / done * left > SECONDS_LEFT
            if (
                long
                and (processes := min(free_cores(), left, MOST_CELLS // max(cells, 1))) > 1
                and (or_threads or _may_fork())
            ):
                spread = partial(_in_copies, processes=processes) if _may_fork() else in_threads
                for result in spread(lambda k: function(items[k]), range(done, len(items))):
                    done += 1
                    yield result
                break
            done += 1
            yield function(item)
        # If a copy could not start, or has died, its work is done here.
        yield from map(function, items[done:])

    with closing(results()) as each:  # type: ignore[type-var]
        return [next(each) for _ in progress.track(items, description)]


def _may_fork() -> bool:
    """Only on Linux, and only while no foreign thread runs (as one does in a notebook), is a fork safe."""
    import multiprocessing

    foreign = [thread for thread in threading.enumerate()[1:] if not thread.name.startswith("diagnostics")]
    return sys.platform == "linux" and not foreign and not multiprocessing.current_process().daemon


def _in_copies(task: Callable[[int], R], positions: range, processes: int) -> Iterator[R]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    others = set(multiprocessing.active_children())
    # A system may refuse a fork, or lack the semaphores for a pool.
    with (
        suppress(BrokenProcessPool, OSError, NotImplementedError),
        ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _start_copy, (task, os.getpid())) as pool,
    ):
        try:
            with quietly():
                results = pool.map(_run, positions, chunksize=max(1, len(positions) // (16 * processes)))
            yield from results
        finally:
            # After an error or Ctrl-C, nobody should have to wait for what they have begun.
            for child in set(multiprocessing.active_children()) - others:
                child.kill()


def _start_copy(task: Callable[[int], Any], parent: int) -> None:
    from threadpoolctl import threadpool_limits

    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    leave_with(parent)
    progress.hide()
    # Each copy has one core, and OpenMP would wait for ever for the threads that the fork left behind.
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1, user_api="openmp")


def _run(position: int) -> Any:
    return _task(position)

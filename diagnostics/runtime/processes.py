"""Spreads a long loop over joblib's worker processes, alike in a script and a notebook, and on every system."""

import os
import pickle
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

from diagnostics.runtime import progress
from diagnostics.runtime.leftovers import STOPS, leave_with
from diagnostics.runtime.threads import cores, quietly

T = TypeVar("T")
R = TypeVar("R")
# A loop is shared if that promises to save more than it takes to start the workers, or to reach those that are waiting.
SECONDS_TO_JUDGE, SECONDS_TO_START, SECONDS_TO_REACH = 0.1, 2.0, 0.3
IDLE_SECONDS = 300
# Each process holds several copies of a design, so their number times its size is limited to this.
MOST_CELLS = 30_000_000
_last_used = -float(IDLE_SECONDS)


def here_only() -> int:
    """For a user's own estimator, which may hold threads or devices that another process would not have."""
    return 1


def shared_out(
    function: Callable[[T], R],
    items: Sequence[T],
    description: str,
    cells: int = 0,
    free_cores: Callable[[], int] = cores,
) -> list[R]:
    """`function` on each item. It must give the same wherever it runs, and change nothing that is needed later."""
    results, started, may_share = list[R](), monotonic(), True
    for item in progress.track(items, description):
        spent, left = monotonic() - started, len(items) - len(results)
        if may_share and results and spent > SECONDS_TO_JUDGE:
            processes = max(min(free_cores(), left, MOST_CELLS // max(cells, 1)), 1)
            cost = SECONDS_TO_REACH if monotonic() - _last_used < IDLE_SECONDS else SECONDS_TO_START
            if processes > 1 and spent / len(results) * left * (1 - 1 / processes) > cost:
                if (rest := _in_workers(function, items[len(results) :], processes)) is not None:
                    return results + rest
                may_share = False
        results.append(function(item))
    return results


def _start_worker(parent: int) -> None:
    # A signal can reach the whole group. The parent answers it, and stops its workers with all that they started.
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
    leave_with(parent)
    progress.hide()


def workers(how_many: int, **options: Any) -> Any:
    """Each has a core to itself, so none may start threads of its own."""
    import joblib

    start = {"initializer": _start_worker, "initargs": (os.getpid(),), "idle_worker_timeout": IDLE_SECONDS}
    with joblib.parallel_config("loky", inner_max_num_threads=1, **start):
        return joblib.Parallel(how_many, batch_size=1, max_nbytes=None, **options)


def _each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    with quietly():
        return list(map(function, items))


def _in_workers(function: Callable[[T], R], items: Sequence[T], processes: int) -> list[R] | None:
    """None if they cannot start, cannot be sent the work, or die. The data travel once to each."""
    from concurrent.futures import BrokenExecutor

    from joblib import delayed

    global _last_used
    with suppress(BrokenExecutor, pickle.PicklingError, OSError, NotImplementedError), quietly():
        parts = workers(processes)(delayed(_each)(function, items[k::processes]) for k in range(processes))
        _last_used = monotonic()
        return [parts[k % processes][k // processes] for k in range(len(items))]
    return None

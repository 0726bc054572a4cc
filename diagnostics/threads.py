"""Work is spread over cores here, and BLAS is kept to one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin and starve the other's, and a sum that BLAS splits over
threads depends on their number in its last digits. Work that is split here is always split the same way.
"""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")
# With fewer numbers to work on than this, handing work to a thread costs more than it saves.
WORTH_A_THREAD = 400_000
MOST_THREADS = 8


def cores() -> int:
    """Honours OMP_NUM_THREADS, which joblib and Dask set to 1 in their workers."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(int(wanted) if wanted.isdecimal() else available, MOST_THREADS))


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(cores(), "diagnostics")


def mapped(function: Callable[[T], R], items: Iterable[T], cells: int) -> list[R]:
    """`function` on each item, in threads if the work spans enough `cells`."""
    if cells < WORTH_A_THREAD or cores() == 1 or threading.current_thread().name.startswith("diagnostics"):
        return list(map(function, items))
    import numpy as np

    settings: Any = np.geterr()
    return list(_pool(os.getpid()).map(lambda item: np.errstate(**settings)(function)(item), items))


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 - its BLAS must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _controller().limit(limits=1):
        yield


_forked: list[Callable[[Any], Any]] = []


def _call_forked(item: Any) -> Any:
    return _forked[-1](item)


def forked(function: Callable[[T], R], items: list[T], processes: int) -> list[R]:
    """`function` on each item, in copies of this process, for work that holds the interpreter's lock.

    Only on Linux, and only while no foreign thread runs (as one does in a notebook), is a fork safe.
    """
    foreign = [thread for thread in threading.enumerate()[1:] if not thread.name.startswith("diagnostics")]
    if sys.platform != "linux" or foreign or min(processes, len(items) // 4) < 2:
        return list(map(function, items))
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    _forked.append(function)
    pool = ProcessPoolExecutor(
        processes, multiprocessing.get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return list(pool.map(_call_forked, items))
    finally:
        pool.shutdown(cancel_futures=True)
        _forked.pop()

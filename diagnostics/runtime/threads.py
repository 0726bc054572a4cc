"""Work is spread over cores here, and BLAS is kept to one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin and starve the other's, and a sum that BLAS splits over
threads depends on their number in its last digits. Work that is split here is always split the same way.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from importlib import import_module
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


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    if cores() == 1 or threading.current_thread().name.startswith("diagnostics"):
        return map(function, items)
    import numpy as np

    settings: Any = np.geterr()
    return _pool(os.getpid()).map(lambda item: np.errstate(**settings)(function)(item), items)


def mapped(function: Callable[[T], R], items: Iterable[T], cells: int) -> list[R]:
    """`function` on each item, in threads if the work spans enough `cells`."""
    return list((map if cells < WORTH_A_THREAD else in_threads)(function, items))


@cache
def _controller(api: str, loaded_by: str) -> Any:
    from threadpoolctl import ThreadpoolController

    import_module(loaded_by)  # A library must be loaded to be found.
    return ThreadpoolController().select(user_api=api)


def _for_the_process(setting: Callable[[], AbstractContextManager[Any]]) -> Callable[[], Any]:
    """Made by the first thread in and undone by the last out, or one would restore what another had set."""
    lock, stack, users = threading.RLock(), ExitStack(), 0

    @contextmanager
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if users == 0:
                stack.enter_context(setting())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if users == 0:
                    stack.close()

    return shared


@_for_the_process
@contextmanager
def _own_blas_threads() -> Iterator[None]:
    """threadpoolctl's own context can be left only by the thread that entered it."""
    before = [(library, library.num_threads) for library in _controller("blas", "scipy.linalg").lib_controllers]
    try:
        yield
    finally:
        for library, threads in before:
            library.set_num_threads(threads)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _own_blas_threads():
        for library in _controller("blas", "scipy.linalg").lib_controllers:
            library.set_num_threads(1)
        yield


_own_filters = _for_the_process(warnings.catch_warnings)


@contextmanager
def quietly() -> Iterator[None]:
    """Without the warnings of libraries. The filter is set each time, since importing one can add its own."""
    with _own_filters():
        warnings.simplefilter("ignore")
        yield


@contextmanager
def one_openmp_thread() -> Iterator[None]:
    """For the calling thread. How scikit-learn breaks ties among neighbours depends on the number of its threads."""
    with _controller("openmp", "sklearn").limit(limits=1):
        yield

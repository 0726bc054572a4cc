"""Keeps BLAS to one thread.

NumPy and SciPy each bring a BLAS whose idle threads spin and starve the other's, and a sum split over threads
depends on their number in its last digits.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401 - its BLAS must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _controller().limit(limits=1):
        yield

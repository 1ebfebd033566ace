"""Keeping threads out of work that is too small to share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from numba import get_num_threads, set_num_threads
from threadpoolctl import ThreadpoolController


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For kernels whose threads would spend longer meeting than working."""
    n_threads = get_num_threads()
    set_num_threads(1)
    try:
        yield
    finally:
        set_num_threads(n_threads)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Once a matrix wakes them, BLAS threads spin against the kernels', and triple a live step's time."""
    with _libraries().limit(limits=1):
        yield


@cache
def _libraries() -> ThreadpoolController:
    """Finding them takes as long as a step."""
    return ThreadpoolController().select(user_api="blas")

"""Compiled kernels, and the threads that run them over blocks of rows."""

import multiprocessing.dummy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import joblib
import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from .typing import Array

T = TypeVar("T")
R = TypeVar("R")

_cpu_count = cache(joblib.cpu_count)
_native_pools = cache(ThreadpoolController)  # Finding the libraries takes milliseconds.


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, release the GIL and cache the machine code on disk."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return numba.njit(**options)(function)


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel whose sums may be reordered into SIMD lanes. NaN and inf stay intact."""
    return kernel(function, fastmath={"reassoc", "contract"})


def thread_count(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``. None takes this caller's share of the cores."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(_cpu_count() + 1 + n_jobs, 1)
    # BLAS and OpenMP follow threadpool_limits and the environment that a worker started with.
    # The present environment is no guide: Dask leaves its workers' settings behind in it.
    limits = [pool.num_threads for pool in _native_pools().lib_controllers]
    return max(min(_cpu_count() // _sibling_threads(), max(limits, default=_cpu_count())), 1)


def _sibling_threads() -> int:
    """Count the threads of the pool, such as joblib's, that the caller runs in."""
    worker = multiprocessing.dummy.Process
    if not isinstance(threading.current_thread(), worker):
        return 1
    return sum(isinstance(thread, worker) for thread in threading.enumerate())


def blocks(n_rows: int, size: int) -> list[slice]:
    """Cut rows into even blocks of at most ``size``.

    The cuts ignore the thread count, so results do too.
    """
    count = max(-(-n_rows // max(size, 1)), 1)
    count += count % 2 if 1 < count < n_rows else 0  # An odd block out would leave a core idle.
    return [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]


def thread_imap(function: Callable[[T], R], items: Sequence[T], threads: int) -> Iterator[R]:
    """Map in order. The pool lives for one call, which keeps it safe under fork."""
    if threads == 1 or len(items) < 2:
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(min(threads, len(items))) as pool:
            yield from pool.map(function, items)


def thread_map(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    return list(map(function, items) if threads == 1 else thread_imap(function, items, threads))


def map_rows(function: Callable[[slice], Array], n_rows: int, size: int, threads: int) -> Array:
    """Apply a function to blocks of rows, and stack the results."""
    if n_rows <= size:
        return function(slice(0, n_rows))
    parts = blocks(n_rows, size)
    # A thread takes a run of blocks at a time, since each hand-over costs a wake-up.
    runs = [parts[run] for run in blocks(len(parts), min(len(parts) // (4 * threads), 32))]
    results = thread_map(lambda run: [function(rows) for rows in run], runs, threads)
    return np.concatenate([result for run in results for result in run])


def seeded_map(
    run: Callable[[slice, np.random.Generator], None],
    parts: list[slice],
    rng: np.random.Generator,
    threads: int,
) -> None:
    """Give each block its own stream of random numbers, whichever thread runs it."""
    streams = [rng]
    if len(parts) > 1:  # The generator's own spawn ignores its state, and some have none.
        streams = np.random.default_rng(rng.integers(2**63, size=4)).spawn(len(parts))
    thread_map(lambda task: run(*task), list(zip(parts, streams, strict=True)), threads)

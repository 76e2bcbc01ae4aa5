"""Independent jobs in threads, sharing the cores that this process may use."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


class _Job(threading.local):
    threads: int | None = None
    stop_signals: tuple[threading.Event, ...] = ()


_job = _Job()


def threads() -> int:
    """Return how many threads the caller may use: its share of the cores, inside a job."""
    if _job.threads is not None:
        return _job.threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_cancelled() -> None:
    """End a long job early, after Ctrl-C or the failure of another job."""
    if any(signal.is_set() for signal in _job.stop_signals):
        raise CancelledError


def run_jobs(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Run the jobs, first ones first, and return their results in order."""
    workers = min(threads(), len(jobs))
    if workers <= 1:
        return [job() for job in jobs]
    stop = threading.Event()
    share, signals = threads() // workers, (*_job.stop_signals, stop)

    def begin() -> None:
        _job.threads, _job.stop_signals = share, signals

    pool = ThreadPoolExecutor(workers, initializer=begin)
    # BLAS has one setting for the whole process, so only the outermost call changes it.
    with _blas().limit(limits=share, user_api="blas") if _job.threads is None else nullcontext():
        try:
            futures = [pool.submit(job) for job in jobs]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
            return [future.result() for future in futures]
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def return_free_memory() -> None:
    """glibc keeps what each thread has freed, which after large jobs is hundreds of megabytes."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)

"""Independent jobs in threads, sharing the cores that this process may use."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from heplearn.resources import cores

T = TypeVar("T")


class _Job(threading.local):
    threads: int | None = None
    is_serial = False
    stop_signals: tuple[threading.Event, ...] = ()


_job = _Job()


def threads() -> int:
    """Return how many threads the caller may use: its share of the cores, inside a job."""
    if _job.threads is not None:
        return _job.threads
    return cores()


@contextmanager
def job_with_threads(count: int) -> Iterator[None]:
    before, _job.threads = _job.threads, count
    try:
        yield
    finally:
        _job.threads = before


@contextmanager
def one_job_at_a_time() -> Iterator[None]:
    """Run jobs in their order, in this thread."""
    before, _job.is_serial = _job.is_serial, True
    try:
        yield
    finally:
        _job.is_serial = before


def stop_if_cancelled() -> None:
    """End a long job early, after Ctrl-C or the failure of another job."""
    if any(signal.is_set() for signal in _job.stop_signals):
        raise CancelledError


def run_jobs(jobs: Sequence[Callable[[], T]], at_least: int = 1) -> list[T]:
    """Run the jobs, first ones first, and return their results in order. `at_least` is for jobs that mostly wait."""
    workers = min(max(threads(), at_least), len(jobs))
    if workers <= 1 or _job.is_serial:
        return [job() for job in jobs]
    stop = threading.Event()
    share, signals = max(threads() // workers, 1), (*_job.stop_signals, stop)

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


def ahead(items: Iterable[T]) -> Iterator[T]:
    """Make each item in another thread, while the one before it is used."""
    remaining = iter(items)

    def following() -> list[T]:
        return list(islice(remaining, 1))

    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(following)
        while made := coming.result():
            coming = maker.submit(following)
            yield from made


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()

"""Work that goes to a Dask cluster if one is in use, and is otherwise done here, with the same results."""

import logging
import os
import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any, TypeVar

from heplearn.errors import InputError, needs_extra
from heplearn.parallel import job_with_threads, run_jobs, stop_if_cancelled
from heplearn.resources import THREAD_VARIABLES, cores

T = TypeVar("T")
_MOST_WAITING = 256


class _Thread(threading.local):
    is_worker = False


_clients: list[Any] = []
_thread = _Thread()


@contextmanager
def cluster(scheduler: Any = None, workers: int | None = None) -> Iterator[None]:
    """Use a `Client` or a scheduler's address, or else start so many `workers` on this machine."""
    if scheduler is None and workers is None:
        yield
        return
    if (scheduler is not None and workers is not None) or (workers is not None and workers < 1):
        raise InputError("give either a scheduler, or a number of workers from 1 up.")
    with needs_extra("dask", "working on a cluster"):
        from distributed import Client

    with ExitStack() as stack:
        if workers:
            scheduler = stack.enter_context(_local_cluster(workers))
        try:
            client = (
                scheduler
                if isinstance(scheduler, Client)
                else stack.enter_context(Client(scheduler, set_as_default=False))
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the Dask scheduler at {scheduler}: {error}. Check its address.") from None
        _clients.append(client)
        stack.callback(_clients.pop)
        yield


@contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    """Dask passes settings to workers by changing this process's environment, and never changes it back."""
    from unittest.mock import patch

    import dask
    from distributed import LocalCluster

    shares = dict.fromkeys(THREAD_VARIABLES, str(max(cores() // workers, 1)))
    # In place of Dask's own, whose low threshold for trimming the heap slows scoring.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": shares}), patch.dict(os.environ):
        with patch.dict(os.environ, shares):
            local = LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False}, memory_limit=0, silence_logs=logging.ERROR,
            )  # fmt: skip
        with local:
            yield local


def in_use() -> bool:
    return bool(_clients) and not _thread.is_worker


def side_by_side(jobs: Sequence[Callable[[], T]], at_least: int = 1) -> list[T]:
    """Run jobs that hand their work to `spread`. With a cluster they only wait, so all may run at once."""
    return run_jobs(jobs, min(len(jobs), _MOST_WAITING) if in_use() else at_least)


def shared(value: T) -> T:
    """Send a large argument of `spread` once. The scheduler keeps it, so it outlives any worker."""
    if not in_use():
        return value
    return _clients[-1].submit(pickle.loads, _pickled(value), pure=False)


def _pickled(value: Any) -> bytes:
    """As bytes, for Dask would search lists and tuples for tasks."""
    import cloudpickle

    warnings.filterwarnings("ignore", "Sending large graph", module="distributed")
    return cloudpickle.dumps(value)


def spread(function: Callable[..., T], items: Iterable[Any], *common: Any) -> Iterator[T]:
    """Yield `function(*common, item)` in order; `common` come from `shared`. Only a few results are held at a time."""
    if not in_use():
        yield from (function(*common, item) for item in items)
        return
    from distributed import KilledWorker

    client, items, waiting = _clients[-1], iter(items), deque[Any]()
    try:
        while True:
            room = 2 * max(sum(client.nthreads().values()), 2) - len(waiting)
            waiting += [
                client.submit(_work, _pickled((function, item)), *common, pure=False)
                for item in islice(items, max(room, 0))
            ]
            if not waiting:
                return
            if isinstance(result := pickle.loads(_result(waiting[0])), InputError):
                raise result
            yield result
            waiting.popleft()
    except KilledWorker:
        raise InputError("one job killed every worker that tried it. Give the workers more memory.") from None
    finally:
        client.cancel(list(waiting))


def _result(future: Any) -> bytes:
    while True:
        stop_if_cancelled()
        try:
            return future.result(timeout=0.5)
        except TimeoutError:
            if future.status == "error":
                raise


def _work(job: bytes, *common: Any) -> bytes:
    from distributed import get_worker

    function, item = pickle.loads(job)
    _thread.is_worker = True
    with job_with_threads(max(cores() // get_worker().state.nthreads, 1)):
        try:
            return _pickled(function(*common, item))
        except InputError as error:  # the user's to see, and no fault for the worker's log
            return _pickled(error)


def streamed(function: Callable[..., Iterable[T]], items: Iterable[Any], *common: Any) -> Iterator[Iterable[T]]:
    """As `spread`, for a function that yields. Here it runs as its results are taken."""
    return spread((lambda *args: list(function(*args))) if in_use() else function, items, *common)

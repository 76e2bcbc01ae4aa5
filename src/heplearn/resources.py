"""The cores and memory that this process may use."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path

from heplearn.errors import InputError

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")
_CGROUPS = Path("/sys/fs/cgroup")


def _after_fork() -> None:
    """OpenMP would wait for ever for the parent's threads, which a forked child lacks. One thread needs none."""
    if "lightgbm" in sys.modules or "sklearn" in sys.modules:
        set_threads(1)


os.register_at_fork(after_in_child=_after_fork)


def cores() -> int:
    """Return the cores in the CPU affinity, or fewer if OMP_NUM_THREADS says so, as batch systems make it."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(allowed, int(asked)) if asked.isdecimal() and int(asked) else allowed


def set_threads(count: int) -> None:
    """Bound the threads of every library. JAX's pool is fixed once it has started, so call this first."""
    if count < 1:
        raise InputError("the number of threads must be 1 or more.")
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(count)))
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(cores())
    if arrow := sys.modules.get("pyarrow"):
        arrow.set_cpu_count(cores())


def restrain_jax() -> None:
    """JAX reads these when it starts. By itself it would take most of a GPU's memory."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("PJRT_NPROC", str(cores()))


@cache
def _jax_process() -> int:
    return os.getpid()


def claim_jax() -> None:
    """Call this before running JAX, which hangs in the forked child of a process that has run it."""
    if _jax_process() != os.getpid():
        raise InputError(
            "this process was forked from one that had already run JAX, which cannot work after a fork. "
            'Start the workers with spawn, as in multiprocessing.get_context("spawn").Pool().'
        )


def memory_limit(groups: Path = Path("/proc/self/cgroup"), root: Path = _CGROUPS) -> int:
    """Return the machine's memory in bytes, or the lowest limit of a container or batch slot around this process."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                file = root / controllers / folder / ("memory.limit_in_bytes" if controllers else "memory.max")
                if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdecimal():
                    limits.append(int(text))
    return min(limits)


def return_free_memory() -> None:
    """glibc keeps what each thread has freed, which after large jobs is hundreds of megabytes."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)


@cache
def reuse_blocks_up_to(size: int) -> None:
    """glibc gives back blocks larger than any yet freed, and mapping them anew can take a third of a job's time."""
    bytes(size)

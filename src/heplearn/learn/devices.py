"""One net on many devices: each has all parameters, and takes its share of every batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from heplearn.errors import InputError
from heplearn.parallel import one_job_at_a_time

_meshes: list[Mesh] = []


@contextmanager
def data_parallel(
    coordinator: str | None = None, processes: int | None = None, rank: int | None = None
) -> Iterator[None]:
    """Train nets on all devices that JAX sees. With a `coordinator`, those of all `processes`, which do the same work.

    Under Slurm or MPI, JAX finds the other two arguments itself.
    """
    if coordinator:
        try:
            jax.config.update("jax_cpu_collectives_implementation", "gloo")
            jax.distributed.initialize(coordinator, processes, rank, coordinator_bind_address=coordinator)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"cannot join the other processes at {coordinator}: {error}") from None
    _meshes.append(Mesh(np.array(jax.devices()), ("events",)))
    try:
        with one_job_at_a_time():  # or the processes would enter their sums in different orders
            yield
    finally:
        _meshes.pop()


def mesh() -> Mesh | None:
    return _meshes[-1] if _meshes and _meshes[-1].size > 1 else None


def on_devices(arrays: Any) -> Any:
    if (own := mesh()) is None:
        return jax.device_put(arrays)
    whole = NamedSharding(own, PartitionSpec())
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(np.shape(array), whole, np.asarray(array).__getitem__), arrays
    )


def shared_out(batch: Any, own: Mesh | None) -> Any:
    """Inside compiled code, split those of a batch's arrays that have a row for each weight."""
    if own is None:
        return batch
    split = NamedSharding(own, PartitionSpec("events"))
    return jax.tree.map(
        lambda array: jax.lax.with_sharding_constraint(array, split) if len(array) == len(batch.w) else array, batch
    )


def replicated(tree: Any, own: Mesh | None) -> Any:
    return tree if own is None else jax.lax.with_sharding_constraint(tree, NamedSharding(own, PartitionSpec()))

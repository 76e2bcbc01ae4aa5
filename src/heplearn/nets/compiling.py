"""Compiles functions with JAX, and keeps the result between processes."""

import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from heplearn.nets.hardware import on_gpu
from heplearn.resources import claim_jax

# For the many small products of a training step, full-width vectors and Eigen's kernels are fastest.
_CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_experimental_ynn_fusion_type": ""}
_GPU_OPTIONS: dict[str, Any] = {"xla_gpu_deterministic_ops": True}
_FEWEST_VERSIONS, _MOST_VERSIONS = 4, 48


@cache
def _options() -> dict[str, Any]:
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        if os.access(home if home.exists() else home.parent, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(home / "heplearn" / "jax"))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    wanted = _GPU_OPTIONS if on_gpu() else _CPU_OPTIONS
    try:
        jax.jit(lambda: 0).lower().compile(wanted)
    except jax.errors.JaxRuntimeError:  # XLA's options change between releases
        return {}
    return wanted


class _Versions:
    """The compiled versions of one function that were used last. Each holds memory, and hundreds of memory maps.

    If one is needed again after it was dropped, the work goes round more versions than are kept, and the room grows.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._room, self._lock = function, _FEWEST_VERSIONS, threading.Lock()
        self._kept: dict[Hashable, Callable[..., Any]] = {}
        self._dropped: deque[int] = deque(maxlen=_MOST_VERSIONS)

    def __call__(self, *args: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
        others = tuple(leaf if array is None else None for leaf, array in zip(leaves, arrays, strict=True))
        key = structure, others, tuple((array.shape, array.dtype) for array in arrays if array is not None)
        with self._lock:
            if not (version := self._kept.pop(key, None)):
                self._make_room(key)
                version = jax.jit(partial(self._traced, structure, others), compiler_options=_options())
            self._kept[key] = version
        return version(arrays)

    def _traced(self, structure: Any, others: tuple[Any, ...], arrays: list[Any]) -> Any:
        leaves = [other if array is None else array for other, array in zip(others, arrays, strict=True)]
        return self._function(*jax.tree.unflatten(structure, leaves))

    def _make_room(self, key: Hashable) -> None:
        if hash(key) in self._dropped:
            self._room = min(self._room + 1, _MOST_VERSIONS)
        if len(self._kept) >= self._room:
            oldest = next(iter(self._kept))
            self._dropped.append(hash(oldest))
            del self._kept[oldest]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Arrays are traced, and other arguments select the compiled version. It returns arrays."""
    versions = _Versions(function)

    @wraps(function)
    def call(*args: Any) -> Any:
        claim_jax()
        return versions(*args)

    return call

"""Compiles functions with JAX, and keeps the result between processes."""

import os
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

import equinox as eqx
import jax

from heplearn.nets.hardware import on_gpu
from heplearn.resources import claim_jax

# For the many small products of a training step, full-width vectors and Eigen's kernels are fastest.
_CPU_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_experimental_ynn_fusion_type": ""}
_GPU_OPTIONS: dict[str, Any] = {"xla_gpu_deterministic_ops": True}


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


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use. Arrays are traced, and other arguments select the compiled version."""

    @cache
    def jitted() -> Callable[..., Any]:
        return eqx.filter_jit(function, compiler_options=_options())  # type: ignore[call-overload]

    @wraps(function)
    def call(*args: Any) -> Any:
        claim_jax()
        return jitted()(*args)

    return call

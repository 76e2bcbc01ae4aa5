"""Nets that train in different threads take their steps together, under `vmap`.

One small net leaves most of a GPU idle, so folds and ensemble members share its kernels. The number of lanes is
fixed, and spare ones repeat another's work. So the code compiles once, and no result depends on who else was there.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from heplearn.nets.compiling import compiled

_lock = threading.Lock()
_lanes: dict[int, int] = {}
_waiting: list[tuple[Callable[..., Any], int, tuple[Any, ...], Future[Any]]] = []


@contextmanager
def joined(lanes: int) -> Iterator[None]:
    """While inside with several lanes, this thread's `call`s wait for those of all others that are."""
    if lanes > 1:
        with _lock:
            _lanes[threading.get_ident()] = lanes
    try:
        yield
    finally:
        with _lock:
            _lanes.pop(threading.get_ident(), None)
            _run_if_complete()


def call(function: Callable[..., Any], *args: Any) -> Any:
    if not (lanes := _lanes.get(threading.get_ident())):
        return function(*args)
    result: Future[Any] = Future()
    with _lock:
        _waiting.append((function, lanes, args, result))
        _run_if_complete()
    return result.result()


def _run_if_complete() -> None:
    if len(_waiting) < len(_lanes):
        return
    alike = defaultdict(list)
    for function, lanes, args, result in _waiting:
        leaves, structure = jax.tree.flatten(args)
        kinds = tuple((leaf.shape, leaf.dtype) if eqx.is_array(leaf) else leaf for leaf in leaves)
        alike[function, lanes, structure, kinds].append((args, result))
    _waiting.clear()
    for (function, lanes, *_), calls in alike.items():
        for first in range(0, len(calls), lanes):
            each, results = zip(*calls[first : first + lanes], strict=True)
            try:
                for result, value in zip(results, _together(function, (each * lanes)[:lanes]), strict=False):
                    result.set_result(value)
            except BaseException as error:  # every thread that waits must hear of it
                for result in results:
                    result.set_exception(error)


@compiled
def _together(function: Callable[..., Any], each: tuple[Any, ...]) -> list[Any]:
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0], *each)
    results = eqx.filter_vmap(function.__wrapped__)(*stacked)  # type: ignore[attr-defined]
    return [jax.tree.map(lambda leaf, i=i: leaf[i], results) for i in range(len(each))]

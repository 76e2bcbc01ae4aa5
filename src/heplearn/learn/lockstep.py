"""Nets that train in different threads take their steps together, under `vmap`.

One small net leaves most of a GPU idle, so folds and ensemble members share its kernels.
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

from heplearn.learn.compiling import compiled

_lock = threading.Lock()
_members: set[int] = set()
_waiting: list[tuple[Callable[..., Any], tuple[Any, ...], Future[Any]]] = []


def is_wanted() -> bool:
    return jax.default_backend() != "cpu"


@contextmanager
def joined() -> Iterator[None]:
    """While inside, this thread's `call`s wait for those of all others that are."""
    with _lock:
        _members.update([threading.get_ident()] * is_wanted())
    try:
        yield
    finally:
        with _lock:
            _members.discard(threading.get_ident())
            _run_if_complete()


def call(function: Callable[..., Any], *args: Any) -> Any:
    if threading.get_ident() not in _members:
        return function(*args)
    result: Future[Any] = Future()
    with _lock:
        _waiting.append((function, args, result))
        _run_if_complete()
    return result.result()


def _run_if_complete() -> None:
    if len(_waiting) < len(_members):
        return
    alike = defaultdict(list)
    for function, args, result in _waiting:
        leaves, structure = jax.tree.flatten(args)
        kinds = tuple((leaf.shape, leaf.dtype) if eqx.is_array(leaf) else leaf for leaf in leaves)
        alike[function, structure, kinds].append((args, result))
    _waiting.clear()
    for (function, *_), calls in alike.items():
        each, results = zip(*calls, strict=True)
        try:
            for result, value in zip(
                results, _together(function, each) if each[1:] else [function(*each[0])], strict=True
            ):
                result.set_result(value)
        except BaseException as error:  # every thread that waits must hear of it
            for result in results:
                result.set_exception(error)


@compiled
def _together(function: Callable[..., Any], each: tuple[Any, ...]) -> list[Any]:
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0], *each)
    results = eqx.filter_vmap(function.__wrapped__)(*stacked)  # type: ignore[attr-defined]
    return [jax.tree.map(lambda leaf, i=i: leaf[i], results) for i in range(len(each))]

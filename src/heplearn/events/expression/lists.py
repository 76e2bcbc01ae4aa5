"""Operations on columns with several values an event."""

from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from heplearn.errors import InputError
from heplearn.events.source import Values, as_values, is_jagged, is_text


def elementwise(function: Callable[..., Any], *args: Values) -> Values:
    """Apply a NumPy function; a value for the event goes with each element of its lists."""
    if not any(map(is_jagged, args)):
        return function(*args)
    return for_each_object(partial(elementwise, function), *args)


def for_each_object(function: Callable[..., Any], *args: Values) -> Values:
    """Apply a function with the elements of the outermost lists in the place of events."""
    jagged = [arg for arg in args if is_jagged(arg)]
    counts = ak.to_numpy(ak.num(jagged[0]))
    if any(not np.array_equal(counts, ak.num(other)) for other in jagged[1:]):
        raise InputError(
            "it combines lists of different lengths, such as jets with muons. Index or reduce one of them."
        )

    def flat(arg: Values) -> Values:
        if is_jagged(arg):
            inner = ak.flatten(arg)
            return inner if inner.ndim > 1 else as_values(inner)
        return np.repeat(arg, counts) if np.ndim(arg) else arg

    result = function(*map(flat, args))
    return ak.unflatten(result.astype(str) if is_text(result) else result, counts)


def _require_lists(values: Values) -> None:
    if not is_jagged(values):
        raise InputError("it indexes a value that is not a list. Remove the brackets.")


def index(values: Values, key: Values) -> Values:
    """Take one element of each list, those under a mask, or those at a list of positions."""
    _require_lists(values)
    # In a column of positions, -1 means "no match" and not "the last".
    if not is_jagged(key):
        key = np.where(key < 0, np.nan, key) if np.ndim(key) and key.dtype.kind in "if" else key
        return _at(values, np.broadcast_to(key, len(values)), np.arange(len(values)))
    if key.ndim > 2:
        return _nested_index(values, key)
    flat = ak.to_numpy(ak.flatten(key))
    if flat.dtype.kind == "U":
        raise InputError("an index may not be text.")
    if flat.dtype == bool:
        elementwise(lambda _, mask: mask, values, key)  # checks the lengths
        return values[key]
    counts = ak.to_numpy(ak.num(key))
    return ak.unflatten(_at(values, np.where(flat < 0, np.nan, flat), np.repeat(np.arange(len(key)), counts)), counts)


def _nested_index(values: Values, key: Values) -> Values:
    """A mask or positions for each inner list; or, in a plain list, lists of positions."""
    if values.ndim > 2:
        return for_each_object(index, values, key)
    inner = ak.flatten(key)
    return ak.unflatten(ak.unflatten(ak.flatten(index(values, ak.flatten(key, axis=2))), ak.num(inner)), ak.num(key))


def _at(values: Values, positions: Any, events: Any) -> Values:
    if positions.dtype.kind not in "iuf":
        raise InputError("an index must be a number, or a condition on the elements of the list.")
    counts = ak.to_numpy(ak.num(values))
    starts, counts = (np.cumsum(counts) - counts)[events], counts[events]
    positions = np.where(positions < 0, positions + counts, positions)
    present = (positions >= 0) & (positions < counts)
    places = np.where(present, starts + positions, -1).astype(np.int64)
    return as_values(
        ak.Array(ak.contents.IndexedOptionArray.simplified(ak.index.Index64(places), ak.flatten(values).layout))
    )


def index_inner(values: Values, key: Values) -> Values:
    """Take one element of each inner list, as in `particles[:, 0]`."""
    if not is_jagged(values) or values.ndim < 3 or is_jagged(key) or np.ndim(key):
        raise InputError("[:, i] needs lists of lists, and one fixed number i.")
    return ak.unflatten(index(ak.flatten(values), key), ak.num(values))


def take_slice(values: Values, start: Values, stop: Values = None) -> Values:
    _require_lists(values)
    if any(
        bound is not None and (is_jagged(bound) or np.ndim(bound) or bound.dtype.kind != "i") for bound in (start, stop)
    ):
        raise InputError("the bounds of a slice must be whole numbers, as in Jet_pt[:2].")
    return values[:, int(start) : None if stop is None else int(stop)]


def reduce(values: Values, how: str, empty: float | None = None) -> Values:
    """Reduce all the values of each event with Awkward's `how`. A list with a gap gives a gap."""
    if not is_jagged(values) and not np.ndim(values):
        return reduce(np.array([np.asarray(values).item()], np.asarray(values).dtype.name), how, empty).reshape(())
    if not is_jagged(values):
        values = ak.from_regular(np.reshape(values, (-1, 1)))
    while values.ndim > 2:
        values = ak.flatten(values, axis=2)
    result = as_values(getattr(ak, how)(values, axis=1))
    # Awkward passes over NaN in these, or stops at it if it comes first.
    if how in ("min", "max", "argmin", "argmax") and (gaps := ak.to_numpy(ak.any(values != values, axis=1))).any():
        result = np.where(gaps, np.nan, result)
    return result if empty is None else np.where(ak.to_numpy(ak.num(values)) == 0, empty, result)

"""Tells whether a list of numbers in brackets is a mask, as in RDataFrame, or holds positions.

The formula and the names decide where they can, and otherwise all the events of the source, never one chunk.
"""

import re
from collections.abc import Iterator

import awkward as ak
import numpy as np

from heplearn.errors import InputError
from heplearn.events.expression.evaluation import Evaluation, alternatives
from heplearn.events.expression.syntax import LOGICAL, SELECTIONS, Node
from heplearn.events.source import Source, Values, is_jagged

_POSITIONS = re.compile(r"idx|index|indices|argsort", re.IGNORECASE)
_FLAG = re.compile(r"(?<![a-z])is(?![a-z])|(?i:mask|flag|pass|good|select|tight|medium|loose|veto|clean|tagged)")
_TESTS = ("isnan", "isinf", "isfinite", "finite")


def names_positions(column: str) -> bool:
    return bool(_POSITIONS.search(column))


def is_condition(node: Node, source: Source) -> bool:
    """Whether the formula alone shows that it is a test, or a sum or product of tests."""
    if node.kind == "column":
        return source.columns[str(node.value)].dtype == "bool"
    if node.kind == "&" and any(map(names_positions, _numbers_in(node, source))):  # a position packed with flags
        return False
    if node.kind in (*LOGICAL, "&") or (node.kind == "call" and node.value in _TESTS):
        return True
    if node.kind in SELECTIONS or (node.kind == "call" and node.value in ("int", "float", "double")):
        return is_condition(node.args[0], source)
    terms = node.args if node.kind in ("*", "+", "-", "|") else alternatives(node)
    tests = [term for term in terms if not (term.kind == "number" and term.value in (0, 1))]
    return bool(terms) and all(is_condition(term, source) for term in tests)


def is_mask(values: Node, key: Node, source: Source) -> bool:
    """`key` has a list an event."""
    if is_condition(key, source):
        return True
    names = list(_numbers_in(key, source))
    if any(map(names_positions, names)):
        return False
    if (question := ("is mask", values, key)) not in source.findings:
        source.findings[question] = _judged(values, key, source, any(map(_FLAG.search, names)))
    return bool(source.findings[question])


def _numbers_in(node: Node, source: Source) -> Iterator[str]:
    if node.kind == "column":
        yield str(node.value)
    for arg in node.args[:1] if node.kind in SELECTIONS else node.args:
        if not is_condition(arg, source):
            yield from _numbers_in(arg, source)


def _judged(values: Node, key: Node, source: Source, is_named_flag: bool) -> bool:
    could_be_mask, could_be_positions, has_elements = True, True, False
    for chunk in source.chunks({*values.columns(), *key.columns()}):
        evaluation = Evaluation(chunk.events, source.missing)
        lists, keys = evaluation.value(values), evaluation.value(key)
        while keys.ndim > 2 and _are_equally_long(lists, keys):
            lists, keys = ak.flatten(lists), ak.flatten(keys)
        if not _are_equally_long(lists, keys):
            return False
        flat, lengths = ak.to_numpy(ak.flatten(keys)), ak.to_numpy(ak.num(keys))
        if flat.dtype.kind == "U":
            raise InputError("an index may not be text.")
        has_elements |= len(flat) > 0
        could_be_mask &= not np.any((flat < 0) | (flat > 1))
        could_be_positions &= not np.any(flat >= np.repeat(lengths, lengths))
    if could_be_mask != could_be_positions or not has_elements:
        return could_be_mask
    if could_be_mask and is_named_flag:
        return True
    raise InputError(
        "the numbers in its brackets could be a mask or positions. For a mask, write x[numbers != 0]; for positions, "
        "write Take(x, numbers)."
    )


def _are_equally_long(lists: Values, keys: Values) -> bool:
    return is_jagged(lists) and np.array_equal(ak.num(lists), ak.num(keys))


def is_named_like_positions(name: str) -> bool:
    return bool(_POSITIONS.search(name))

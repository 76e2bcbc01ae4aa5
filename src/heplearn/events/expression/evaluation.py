"""The value of a bound formula on whole events."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import awkward as ak
import numpy as np

from heplearn.events.expression import lists, operations
from heplearn.events.expression.sentinels import which_sentinel, with_sentinels, without_sentinels
from heplearn.events.expression.syntax import COMPARISONS, SELECTIONS, Node
from heplearn.events.source import Chunk, Values, is_jagged

_CASTS = ("int", "float", "double", "round", "floor")
_GUARDS = ("abs", "clip", "max", "min", "maximum", "minimum", "max$", "min$")


def columns_passed_on(node: Node) -> list[str]:
    """Return the columns whose elements it takes its values from, through any choice, guard or cast."""
    if node.kind == "column":
        return [str(node.value)]
    is_guard = node.kind == "call" and node.value in (*_GUARDS, *_CASTS)
    args = node.args[:1] if node.kind in SELECTIONS else node.args if is_guard else alternatives(node)
    return [name for arg in args for name in columns_passed_on(arg)]


def alternatives(node: Node) -> Sequence[Node]:
    """Return the arguments that a choice, as in `c ? a : b` or `Alt$(a, b)`, takes its value from."""
    return node.args[-2:] if node.kind == "call" and node.value in ("where", "alt$") else ()


def is_computed(node: Node) -> bool:
    """Whether no value of it can be a sentinel, stored or written out."""
    if node.kind in SELECTIONS:
        return is_computed(node.args[0])
    return node.kind not in ("column", "number") and all(map(is_computed, alternatives(node)))


@dataclass(frozen=True)
class Evaluation:
    """Stored values that are `declared` sentinels enter as NaN."""

    chunk: Chunk
    declared: Sequence[float]

    def value(self, node: Node) -> Values:
        if node.kind in ("number", "text"):
            return np.asarray(node.value, np.uint64 if isinstance(node.value, int) and node.value >= 2**63 else None)
        if node.kind == "entry":
            return self.chunk.entries
        if node.kind == "column":
            values = self.chunk.columns[name := str(node.value)]
            if name in self.chunk.sentinels and not self.declared:
                return lists.elementwise(with_sentinels, values, self.chunk.sentinels[name])
            if name in self.chunk.sentinels or not self.declared:
                return values
            return lists.elementwise(partial(without_sentinels, declared=self.declared), values)
        if self._names_sentinel(node):
            return _applied(node, [self._beside_sentinel(node, side) for side in (0, 1)])
        return _applied(node, [self.value(arg) for arg in node.args])

    def _is_sentinel(self, node: Node) -> bool:
        return node.kind == "number" and node.value in self.declared

    def _names_sentinel(self, node: Node) -> bool:
        return node.kind in COMPARISONS and any(map(self._is_sentinel, node.args))

    def _beside_sentinel(self, comparison: Node, side: int) -> Values:
        """`mass == -999` asks what is stored. In `mass > -999`, another sentinel is still missing."""
        node, other = comparison.args[side], comparison.args[1 - side]
        values = self.value(node)
        if not self._is_sentinel(other) or is_computed(node):
            return values
        sentinels = self.sentinels(node, values)
        if comparison.kind not in ("==", "!="):
            sentinels = lists.elementwise(lambda found: np.where(found == other.value, found, np.nan), sentinels)
        return lists.elementwise(with_sentinels, values, sentinels)

    def sentinels(self, node: Node, values: Values) -> Values:
        """Return the sentinel that each of the node's `values` is, or is missing because of; NaN for the others."""
        if node.kind == "column":
            name = str(node.value)
            if name in self.chunk.sentinels:
                return self.chunk.sentinels[name]
            return lists.elementwise(partial(which_sentinel, declared=self.declared), self.chunk.columns[name])
        if self._is_sentinel(node):
            return np.asarray(node.value, np.float64)
        args = [self.value(arg) for arg in node.args]
        found = [self.sentinels(*pair) for pair in zip(node.args, args, strict=True)]
        if node.kind in SELECTIONS:
            return _applied(node, [lists.elementwise(lambda _, each: each, args[0], found[0]), *args[1:]])
        if alternatives(node):
            takes_first = args[0] if node.value == "where" else operations.OPERATORS["=="](args[0], args[0])
            return _applied(node, [takes_first, *found[-2:]], operations.function("where", 3))
        result = lists.elementwise(lambda x: np.full(np.shape(x), np.nan), values)
        for arg, candidate in zip(node.args, found, strict=True):
            if arg.kind != "number" and _depth(candidate) <= _depth(values):
                result = lists.elementwise(_first_cause, values, result, candidate)
        return result

    def value_in_doubt(self, node: Node) -> Values:
        """Like `value`, but a condition that a missing value leaves undecided is NaN, and not false."""
        if not node.args or self._names_sentinel(node):
            return self.value(node)
        if node.kind in SELECTIONS:
            return _applied(node, [self.value_in_doubt(node.args[0]), *map(self.value, node.args[1:])])
        args = [self.value_in_doubt(arg) for arg in node.args]
        return _applied(node, args, operations.IN_DOUBT.get(str(node.value) if node.kind == "call" else node.kind))


def _applied(node: Node, args: list[Values], function: operations.Function | None = None) -> Values:
    if function is None:
        is_call = node.kind == "call"
        function = operations.function(str(node.value), len(args)) if is_call else operations.OPERATORS[node.kind]
    return lists.for_each_object(function, *args) if node.per_object and _depth(args[0]) > 1 else function(*args)


def _depth(values: Values) -> int:
    return int(ak.Array(values).ndim - 1) if is_jagged(values) else 0


def _first_cause(values: Values, found: Values, candidate: Values) -> Values:
    return np.where((values != values) & np.isnan(found), candidate, found)

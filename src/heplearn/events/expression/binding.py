"""Ties a parsed formula to a source: names become its columns, and each bracket gets its meaning."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from heplearn.events.expression import indexing, operations
from heplearn.events.expression.evaluation import Evaluation
from heplearn.events.expression.syntax import Node
from heplearn.events.source import Source, is_jagged


@dataclass(frozen=True)
class Binding:
    """In a list of lists that `is_of_objects`, reductions and brackets act on each object's own list."""

    source: Source
    is_of_objects: Callable[[str], bool]

    def bound(self, node: Node, is_indexed: bool = False) -> Node:
        name = operations.plain_name(str(node.value))
        if node.kind == "name":
            if node.value == "Entry$":
                return Node("entry")
            if node.value not in self.source.columns and name in operations.CONSTANTS:
                return Node("number", value=operations.CONSTANTS[name])
            return Node("column", value=self.source.require(str(node.value)))
        if node.kind == "call":
            operations.function(str(node.value), len(node.args))
            node = replace(node, kind="take" if name == "take" else "call", value=name)
        args = [self.bound(arg, node.kind == "index" and arg is node.args[0]) for arg in node.args]
        node = replace(node, args=tuple(args))
        if node.kind == "negative" and isinstance(number := args[0].value, int | float) and number < 2**63:
            return Node("number", value=-number)
        if node.kind == "index":
            return self._bracket(node, is_indexed)
        return replace(node, per_object=self._is_nested(node)) if node.kind in ("call", "slice", "take") else node

    def _is_nested(self, node: Node) -> bool:
        names = node.args[0].columns() if node.args else []
        return any(self.source.columns[name].depth > 1 and self.is_of_objects(name) for name in names)

    def _depth(self, node: Node) -> int:
        names = node.columns()
        if not any(self.source.columns[name].depth for name in names):
            return 0
        with np.errstate(all="ignore"):
            values = Evaluation(self.source.no_events(names).events, ()).value(node)
        return values.ndim - 1 if is_jagged(values) else 0

    def _bracket(self, node: Node, is_indexed: bool) -> Node:
        values, key = node.args
        depth, is_nested = self._depth(key), self._is_nested(node)
        if not depth:  # in Jet_tracks[0][1], the first number picks the jet, as in ROOT
            return replace(node, per_object=is_nested and not is_indexed)
        if is_nested and depth == 1 and self._depth(values) > 1 and not indexing.is_condition(key, self.source):
            return replace(node, per_object=True)
        is_mask = indexing.is_mask(values, key, self.source)
        return replace(node, kind="mask") if is_mask else replace(node, per_object=is_nested and depth > 1)

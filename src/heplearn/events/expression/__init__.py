"""Formulas over the columns of a source. They are interpreted, never passed to `eval`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, context
from heplearn.events.expression import lists, operations
from heplearn.events.expression.syntax import COMPARISONS, Node, parse
from heplearn.events.source import Chunk, Source, Values, is_jagged, is_text


class Expression:
    """A formula bound to one source. Making it checks its syntax, functions and columns."""

    def __init__(self, text: str, source: Source, role: str = "expression") -> None:
        self.text, self.source, self.role = text, source, role
        if (column := source.columns.get(text)) and not column.problem:  # quick, for thousands of files
            self._tree, self.columns = Node("column", value=text), [text]
            return
        with self.blamed():
            self._tree = self._bind(self._parse())
        self.columns = [str(node.value) for node in self._tree.walk() if node.kind == "column"]

    def blamed(self) -> AbstractContextManager[None]:
        """Name the file and this expression in errors raised inside."""
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        return context(f"{self.source.name}: {self.role} {shown!r}")

    def _parse(self) -> Node:
        if self.source.find(name := self.text.strip()):  # a column's name wins over parsing
            return Node("name", value=name)
        return parse(self.text)

    def _bind(self, node: Node) -> Node:
        name = str(node.value)
        if node.kind == "name":
            if name == "Entry$":
                return Node("entry")
            if name not in self.source.columns and operations.plain_name(name) in operations.CONSTANTS:
                return Node("number", value=operations.CONSTANTS[operations.plain_name(name)])
            return Node("column", value=self.source.require(name))
        if node.kind == "call":
            operations.function(name, len(node.args))
        return replace(node, args=tuple([self._bind(arg) for arg in node.args]))

    def values(self, chunk: Chunk, missing: Sequence[float] = ()) -> Values:
        """Evaluate for each event. Stored values in `missing` enter a calculation as NaN."""
        if self._tree.kind == "column" and chunk.events is chunk:  # the usual case, and nothing in it can fail
            return chunk.columns[self.columns[0]]
        with self.blamed(), np.errstate(all="ignore"):
            return chunk.for_rows(self._of_events(chunk.events, missing))

    def _of_events(self, chunk: Chunk, missing: Sequence[float]) -> Values:
        if self._tree.kind == "column":
            return chunk.columns[str(self._tree.value)]
        result = _evaluate(self._tree, chunk, missing)
        if is_jagged(result):
            return result
        result = np.asarray(result)
        return np.broadcast_to(result.astype(object) if result.dtype.kind == "U" else result, len(chunk))

    def scalars(self, chunk: Chunk, missing: Sequence[float] = ()) -> Array:
        """Evaluate to one number or text an event."""
        result = self.values(chunk, missing)
        if is_jagged(result):
            with self.blamed():
                raise InputError(
                    "it has several values an event, where one is needed. Take one, as in Jet_pt[0], or "
                    "reduce them, as in Sum$(Jet_pt) or any(Jet_pt > 30)."
                )
        return np.asarray(result)

    def numbers(self, chunk: Chunk, missing: Sequence[float] = ()) -> Array:
        result = self.scalars(chunk, missing)
        if is_text(result):
            with self.blamed():
                example = f", such as {result[0]!r}," if len(result) else ""
                raise InputError(f"it holds text{example} where numbers are needed.")
        return result

    def passes(self, chunk: Chunk) -> Array:
        return np.asarray(operations.truth(self.numbers(chunk)))

    def refuse(self, bad: Array, chunk: Chunk, values: Array, fix: str) -> None:
        """Stop if any event is `bad`, naming the first."""
        if bad.any():
            first = int(bad.argmax())
            with self.blamed():
                raise InputError(
                    f"entry {chunk.entries[first]} has the value {values[first : first + 1].item()!r}. {fix}"
                )


def _evaluate(node: Node, chunk: Chunk, missing: Sequence[float]) -> Values:
    if node.kind in ("number", "text"):
        return np.asarray(node.value, np.uint64 if isinstance(node.value, int) and node.value >= 2**63 else None)
    if node.kind == "entry":
        return chunk.entries
    if node.kind == "column":
        values = chunk.columns[str(node.value)]
        return lists.elementwise(lambda x: _blank(x, missing), values) if missing else values
    # `mass == -999` asks about the stored value, as it does in a cut.
    args = [_evaluate(arg, chunk, () if node.kind in COMPARISONS and _is_stored(arg) else missing) for arg in node.args]
    if node.kind == "call":
        return operations.function(str(node.value), len(args))(*args)
    return operations.OPERATORS[node.kind](*args)


def _is_stored(node: Node) -> bool:
    return node.kind == "column" or (node.kind == "index" and _is_stored(node.args[0]))


def _blank(values: Any, missing: Sequence[float]) -> Any:
    if values.dtype.kind not in "iuf":
        return values
    found = np.isin(values.astype(np.float32), np.array(missing, np.float32))
    return np.where(found, np.nan, values) if found.any() else values

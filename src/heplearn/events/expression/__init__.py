"""Formulas over the columns of a source. They are interpreted, never passed to `eval`."""

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, context
from heplearn.events.expression import operations
from heplearn.events.expression.binding import Binding
from heplearn.events.expression.evaluation import Evaluation, columns_passed_on, is_computed
from heplearn.events.expression.indexing import is_named_like_positions
from heplearn.events.expression.syntax import Node, parse
from heplearn.events.source import Chunk, Source, Values, is_jagged, is_text


class Expression:
    """A formula bound to one source. Making it checks its syntax, functions and columns.

    The source's sentinels are missing in it. `pointers` pairs each column of positions with a list that it points into.
    """

    def __init__(
        self, text: str, source: Source, role: str = "expression", is_of_objects: Callable[[str], bool] | None = None
    ) -> None:
        self.text, self.source, self.role, self.pointers = text, source, role, list[tuple[str, str]]()
        if (column := source.columns.get(text)) and not column.problem:  # quick, for thousands of files
            self._tree, self.columns = Node("column", value=text), [text]
            return
        with self.blamed():
            self._tree = Binding(source, is_of_objects or source.is_of_objects).bound(self._parse())
        self.columns = self._tree.columns()
        self.pointers = [
            (pointer, name)
            for node in self._tree.walk()
            if node.kind in ("index", "take") and not node.per_object
            for pointer in columns_passed_on(node.args[1])
            for name in node.args[0].columns()
        ]

    def shifted_pointers(self) -> Iterator[tuple[str, str]]:
        """Like `pointers`, for columns that are positions only after arithmetic, as in `Jet_pt[bIdx - 1]`."""
        for node in self._tree.walk():
            if node.kind in ("index", "take") and node.args[1].kind in ("+", "-", "&", "%", "//", ">>"):
                terms = (name for term in node.args[1].args for name in columns_passed_on(term))
                for pointer in filter(is_named_like_positions, terms):
                    yield from ((pointer, name) for name in node.args[0].columns())

    @property
    def is_column(self) -> bool:
        return self._tree.kind == "column"

    @property
    def is_computed(self) -> bool:
        """Whether it is NaN wherever it is missing, so that no value of it stands for a sentinel."""
        return is_computed(self._tree)

    def bounds(self) -> Iterator["Expression"]:
        """Yield the parts that test columns against a fixed number by <, <=, > or >=."""
        for node in self._tree.walk():
            if (
                node.kind in ("<", "<=", ">", ">=")
                and node.columns()
                and any(arg.kind == "number" for arg in node.args)
            ):
                part = copy.copy(self)
                part._tree, part.columns = node, node.columns()
                yield part

    def blamed(self) -> AbstractContextManager[None]:
        """Name the file and this expression in errors raised inside."""
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        return context(f"{self.source.name}: {self.role} {shown!r}")

    def _parse(self) -> Node:
        if self.source.find(name := self.text.strip()):  # a column's name wins over parsing
            return Node("name", value=name)
        return parse(self.text)

    def _evaluated(self, chunk: Chunk, evaluate: Callable[[Node], Values]) -> Values:
        with self.blamed(), np.errstate(all="ignore"):
            result = evaluate(self._tree)
            if not is_jagged(result):
                result = np.asarray(result)
                result = np.broadcast_to(
                    result.astype(object) if result.dtype.kind == "U" else result, len(chunk.events)
                )
            return chunk.for_rows(result)

    def values(self, chunk: Chunk) -> Values:
        """Evaluate for each row. A missing value is NaN."""
        if not self.source.missing:
            return self.unaware(chunk)
        return self._evaluated(chunk, Evaluation(chunk.events, self.source.missing).value)

    def unaware(self, chunk: Chunk) -> Values:
        """Evaluate as if no sentinel were declared, as for ids, where any number is valid."""
        if self.is_column and chunk.events is chunk and not chunk.sentinels:  # usual, and cannot fail
            return chunk.columns[self.columns[0]]
        return self._evaluated(chunk, Evaluation(chunk.events, ()).value)

    def copied(self, chunk: Chunk) -> Values:
        """Like `values`, but a column that is named alone keeps its sentinels, and so its type."""
        return self.unaware(chunk) if self.is_column else self.values(chunk)

    def sentinels(self, chunk: Chunk) -> Values:
        """Return the sentinel that each value is, or is missing because of; NaN for the others."""
        evaluation = Evaluation(chunk.events, self.source.missing)
        return self._evaluated(chunk, lambda tree: evaluation.sentinels(tree, evaluation.value(tree)))

    def as_scalars(self, values: Values) -> Array:
        if is_jagged(values):
            with self.blamed():
                raise InputError(
                    "it has several values an event, where one is needed. Take one, as in Jet_pt[0], or "
                    "reduce them, as in Sum$(Jet_pt) or any(Jet_pt > 30)."
                )
        return np.asarray(values)

    def as_numbers(self, values: Values) -> Array:
        result = self.as_scalars(values)
        if is_text(result) and len(result):
            with self.blamed():
                raise InputError(f"it holds text, such as {result[0]!r}, where numbers are needed.")
        return np.empty(0) if is_text(result) else result

    def scalars(self, chunk: Chunk) -> Array:
        """Return one `copied` number or text a row."""
        return self.as_scalars(self.copied(chunk))

    def numbers(self, chunk: Chunk) -> Array:
        return self.as_numbers(self.values(chunk))

    def passes(self, chunk: Chunk) -> Array:
        return np.asarray(operations.truth(self.numbers(chunk)))

    def may_pass(self, chunk: Chunk) -> Array:
        """Mark the rows that pass, or that would for some value in the place of a missing one."""
        in_doubt = self._evaluated(chunk, Evaluation(chunk.events, self.source.missing).value_in_doubt)
        return np.asarray(self.passes(chunk) | (in_doubt != 0))

    def refuse_missing(self, bad: Array, chunk: Chunk, values: Array, fix: str) -> None:
        """Stop if any event is `bad`, and say if a declared sentinel made the first one so."""
        if bad.any() and self.source.missing and np.isfinite(sentinel := self.sentinels(chunk)[bad.argmax()]):
            fix = (
                f"It comes from {sentinel:g}, which `missing` declares. Cut such events; or, if {sentinel:g} is a "
                f"true value here, write the column as Alt$(COLUMN, {sentinel:g})."
            )
        self.refuse(bad, chunk, values, fix)

    def refuse(self, bad: Array, chunk: Chunk, values: Array, fix: str) -> None:
        """Stop if any event is `bad`, naming the first."""
        if bad.any():
            first = int(bad.argmax())
            with self.blamed():
                raise InputError(
                    f"entry {chunk.entries[first]} has the value {values[first : first + 1].item()!r}. {fix}"
                )

"""Builds programs from nodes, and runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.splits import fold_numbers
from heplearn.parallel import run_jobs, stop_if_cancelled, threads
from heplearn.program.operations import Operation, bind
from heplearn.resources import reuse_blocks_up_to

BLOCK = 1024
_REUSED_BYTES = 8 << 20
MOST_COLUMNS = 200_000

Scorer = Callable[[Array, Array | None], Array]
"""Scores a matrix, or the given rows of it."""


@dataclass(frozen=True, eq=False)
class Node:
    """A matrix with a row for each event, and how it is computed. `example` has its width and type."""

    operation: str
    args: tuple["Node", ...]
    data: dict[str, Array]
    example: Array
    function: Operation | None = None

    __array_ufunc__ = None  # so that `array * node` comes here

    @property
    def width(self) -> int:
        return int(self.example.shape[1])

    def __add__(self, other: object) -> "Node":
        return apply("add", self, other)

    def __sub__(self, other: Any) -> "Node":
        return apply("subtract", self, other)

    def __rsub__(self, other: Any) -> "Node":
        return apply("subtract", other, self)

    def __mul__(self, other: object) -> "Node":
        return apply("multiply", self, other)

    def __truediv__(self, other: Any) -> "Node":
        return apply("divide", self, other)

    def __matmul__(self, matrix: object) -> "Node":
        return apply("matmul", self, matrix=matrix)

    __radd__ = __add__
    __rmul__ = __mul__

    def take(self, columns: Any) -> "Node":
        columns = np.asarray(columns, np.int64)
        return self if np.array_equal(columns, np.arange(self.width)) else apply("take", self, columns=columns)

    def clip(self, low: Any, high: Any) -> "Node":
        return apply("minimum", apply("maximum", self, low), high)

    def filled(self, fill: Any) -> "Node":
        """Replace NaN and infinities."""
        return apply("where", apply("isfinite", self), self, fill)


def inputs(width: int, dtype: DTypeLike = np.float32) -> Node:
    return Node("input", (), {}, np.empty((0, width), dtype))


def apply(operation: str, *args: Any, **data: Any) -> Node:
    """Add a step. A Python number takes the type of the other arguments; an array keeps its own."""
    floats = [arg.example for arg in args if isinstance(arg, Node) and arg.example.dtype.kind == "f"]
    dtype = np.result_type(np.float32, *floats)

    def as_node(arg: Any) -> Node:
        if isinstance(arg, Node):
            return arg
        value = np.asarray(arg, dtype if type(arg) in (int, float) else None)
        return apply("constant", value=value.reshape(1, -1))

    arrays = {name: np.asarray(array) for name, array in data.items()}
    return _node(operation, tuple(map(as_node, args)), arrays, bind(operation, arrays))


def _node(operation: str, args: tuple[Node, ...], data: dict[str, Array], function: Operation) -> Node:
    with np.errstate(all="ignore"):
        return Node(operation, args, data, function(*(arg.example for arg in args)), function)


def concat(parts: Sequence[Node]) -> Node:
    return parts[0] if len(parts) == 1 else apply("concat", *parts)


@dataclass(frozen=True, eq=False)
class Step:
    """`args` number earlier results: 0 is the input, and i + 1 is the result of step i."""

    operation: str
    args: tuple[int, ...]
    data: dict[str, Array] = field(default_factory=dict)


class Program:
    """Steps from an input matrix to the result of the last one."""

    def __init__(self, width: int, dtype: DTypeLike, steps: Sequence[Step]) -> None:
        self.width, self.dtype, self.steps = width, np.dtype(dtype), tuple(steps)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.width, self.dtype, self.steps)

    @classmethod
    def of(cls, output: Node) -> "Program":
        ordered: dict[Node, None] = {}
        pending = [output]
        while pending:
            waiting = [arg for arg in pending[-1].args if arg not in ordered]
            if waiting:
                pending.append(waiting[0])
            else:
                ordered[pending.pop()] = None
        (source,) = [node for node in ordered if node.operation == "input"]
        nodes = [source, *(node for node in ordered if node is not source)]
        number = {node: i for i, node in enumerate(nodes)}
        steps = [Step(node.operation, tuple(number[arg] for arg in node.args), node.data) for node in nodes[1:]]
        program = cls(source.width, source.example.dtype, steps)
        program.__dict__["functions"] = [node.function for node in nodes[1:]]  # forests keep their tables
        return program

    @cached_property
    def functions(self) -> list[Operation]:
        return [bind(step.operation, step.data) for step in self.steps]

    def nodes(self, x: Node | None = None) -> list[Node]:
        """Return the input and the result of each step."""
        nodes = [inputs(self.width, self.dtype) if x is None else x]
        for step, function in zip(self.steps, self.functions, strict=True):
            nodes.append(_node(step.operation, tuple(nodes[i] for i in step.args), step.data, function))
            if nodes[-1].width > MOST_COLUMNS:
                raise InputError(
                    f"a step of a model may have {MOST_COLUMNS:,} columns, and one has {nodes[-1].width:,}."
                )
        return nodes

    def __call__(self, x: Node) -> Node:
        """Use this program as a part of a larger one."""
        return self.nodes(x if x.example.dtype == self.dtype else apply(self.dtype.name, x))[-1]

    @property
    def is_plain_data(self) -> bool:
        return all(step.operation != "python" for step in self.steps)

    @cached_property
    def output(self) -> Node:
        return self.nodes()[-1]

    def run(self, x: Array, rows: Array | None = None) -> Array:
        """Score `x`, or the given rows of it, on the cores at hand."""
        if x.ndim != 2 or x.shape[1] != self.width:
            raise ValueError(f"The model takes {self.width} features an event, not an array of shape {x.shape}.")
        reuse_blocks_up_to(_REUSED_BYTES)
        count = len(x if rows is None else rows)
        result = np.empty((count, self.output.width), self.output.example.dtype)

        def work(starts: range) -> None:
            for start in starts:
                stop_if_cancelled()
                span = slice(start, start + BLOCK)
                with np.errstate(all="ignore"):
                    result[span] = self._run_block(np.asarray(x[span if rows is None else rows[span]], self.dtype))

        workers = min(threads(), count // (2 * BLOCK) + 1)
        run_jobs([partial(work, range(i * BLOCK, count, workers * BLOCK)) for i in range(workers)])
        return result

    @cached_property
    def _last_uses(self) -> dict[int, int]:
        return {arg: i for i, step in enumerate(self.steps) for arg in step.args}

    def _run_block(self, block: Array) -> Array:
        results: list[Any] = [block]
        for i, (step, function) in enumerate(zip(self.steps, self.functions, strict=True)):
            results.append(function(*(results[arg] for arg in step.args)))
            for arg in step.args:
                if self._last_uses[arg] == i:
                    results[arg] = None  # freed early, so that the memory in use stays in cache
        return np.asarray(results[-1])


def run_by_fold(scorers: Sequence[Scorer], x: Array, ids: Array) -> Array:
    """Score each event with the scorer of its fold, which is its id modulo their number."""
    fold = fold_numbers(ids, len(scorers))
    rows = [np.flatnonzero(fold == k) for k in range(len(scorers))]
    pieces = np.concatenate([scorer(x, own) for scorer, own in zip(scorers, rows, strict=True)])
    scores = np.empty_like(pieces)
    scores[np.concatenate(rows)] = pieces
    return scores

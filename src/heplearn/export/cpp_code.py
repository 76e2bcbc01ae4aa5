"""Programs as C++ functions and tables, which call the helpers in header.hpp.jinja."""

from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.forest import Forest
from heplearn.program import Node, Program

_TYPES = {
    "float32": "float", "float64": "double", "bool": "bool", "int64": "int",
    "uint32": "std::uint32_t", "uint64": "std::uint64_t",
}  # fmt: skip
_FORMULAS = {
    "add": "{0} + {1}", "subtract": "{0} - {1}", "multiply": "{0} * {1}", "divide": "{0} / {1}",
    "maximum": "{0} < {1} ? {1} : {0}", "minimum": "{0} > {1} ? {1} : {0}",
    "equal": "{0} == {1}", "greater": "{0} > {1}", "where": "{0} ? {1} : {2}",
    "sigmoid": "1 / (1 + std::exp(-{0}))", "float32": "float({0})", "float64": "double({0})",
    **{name: f"std::{name}({{0}})" for name in ("isfinite", "exp", "log", "sqrt", "cos", "tanh", "floor")},
}  # fmt: skip
_GROUP = 8
_PER_LINE = 16


def _literals(values: Array) -> list[str]:
    texts = values.ravel().astype(str).tolist()
    if values.dtype.kind != "f":
        return [f"{text}u" for text in texts] if values.dtype == np.uint64 else texts
    special, suffix = {"nan": "missing", "inf": "inf", "-inf": "-inf", "0.0": "0"}, "f" * (values.dtype == np.float32)
    return [special.get(text) or text + suffix for text in texts]


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._tables: dict[tuple[str, bytes], str] = {}

    def table(self, values: Array) -> str:
        key = values.dtype.name, values.tobytes()
        if key not in self._tables:
            self._tables[key], texts = f"t{len(self._tables)}", _literals(values)
            rows = ",\n".join(",".join(texts[i : i + _PER_LINE]) for i in range(0, len(texts), _PER_LINE))
            self.lines.append(f"inline const {_TYPES[values.dtype.name]} {self._tables[key]}[] = {{{rows}}};")
        return self._tables[key]

    def function(self, name: str, program: Program) -> None:
        names, body = ["x"], []
        for step, node in zip(program.steps, program.nodes()[1:], strict=True):
            if step.operation == "constant":
                names.append(self.table(step.data["value"]))
                continue
            result = f"v{len(names)}"
            body += [f"{_TYPES[node.example.dtype.name]} {result}[{node.width}];"]
            body += self._step(node, [names[i] for i in step.args], result)
            names.append(result)
        body.append(_loop(program.output.width, f"y[i] = {names[-1]}[i];"))
        self.lines += [
            "",
            f"inline void {name}(const float* x, double* y) {{",
            *(f"  {line}" for line in body),
            "}",
            "",
        ]

    def _step(self, node: Node, args: list[str], y: str) -> list[str]:
        data, x = node.data, args[0]
        match node.operation:
            case "take":
                return [_loop(node.width, f"{y}[i] = {x}[{self.table(data['columns'])}[i]];")]
            case "concat":
                starts = np.cumsum([0, *(arg.width for arg in node.args)])
                return [
                    _loop(arg.width, f"{y}[{start} + i] = {name}[i];")
                    for arg, name, start in zip(node.args, args, starts, strict=False)
                ]
            case "softmax":
                return [f"softmax<{node.width}>({x}, {y});"]
            case "matmul" | "grouped_matmul":
                (matrices,) = data.values()
                rows, columns = matrices.shape[-2:]
                call = (
                    f"product<{rows}, {columns}>({x} + i * {rows}, {self.table(matrices)} + i * {rows * columns}, "
                    f"{y} + i * {columns});"
                )
                return [_loop(node.width // columns, call)]
            case "interpolate":
                count = data["knots"].shape[1]
                knots, values = (
                    f"{self.table(data[key].astype(np.float64))} + i * {count}" for key in ("knots", "values")
                )
                return [_loop(node.width, f"{y}[i] = interpolate({x}[i], {knots}, {values}, {count});")]
            case "forest":
                forest, inputs = Forest(**data), node.args[0].width
                bits = (2 * inputs - 1).bit_length()
                *tables, groups = _packed(forest, bits)
                listed = ", ".join(map(self.table, (*tables, groups)))
                return [f"forest<{inputs}, {forest.outputs}, {bits}>({x}, {listed}, {len(groups)}, {y});"]
        elements = [f"{name}[{'i' if arg.width > 1 else 0}]" for name, arg in zip(args, node.args, strict=True)]
        return [_loop(node.width, f"{y}[i] = {_FORMULAS[node.operation].format(*elements)};")]


def _loop(count: int, statement: str) -> str:
    return f"for (int i = 0; i < {count}; ++i) {statement}"


def _packed(forest: Forest, bits: int) -> tuple[Array, Array, Array, Array]:
    """Return the nodes, cuts, leaves and groups of the template's `forest`. Place 0 is a leaf of value 0."""
    count, inner = len(forest.feature), np.flatnonzero(forest.feature >= 0)
    place = np.empty(count, np.int64)
    place[forest.root] = forest.root + 1
    nth_in_tree = np.arange(len(inner)) - np.searchsorted(inner, forest.root)[forest.tree[inner]]
    place[forest.left[inner]] = forest.root[forest.tree[inner]] + 2 + 2 * nth_in_tree
    place[forest.right[inner]] = place[forest.left[inner]] + 1
    nodes: Any = np.arange(count + 1) << bits
    cuts, leaves = np.full(count + 1, np.inf, np.float32), np.zeros(count + 1, np.float32)
    nodes[place[inner]] = place[forest.left[inner]] << bits | (2 * forest.feature[inner] + forest.missing_right[inner])
    cuts[place[inner]], leaves[place] = forest.threshold[inner], forest.value

    depth, level = np.zeros(len(forest.root), np.int64), forest.root
    while len(level := level[forest.feature[level] >= 0]):
        depth[forest.tree[level]] += 1
        level = np.concatenate([forest.left[level], forest.right[level]])
    groups = []
    for output in range(forest.outputs):
        trees = sorted(np.flatnonzero(forest.output == output), key=lambda tree: -depth[tree])
        for start in range(0, len(trees), _GROUP):
            roots = place[forest.root[trees[start : start + _GROUP]]]
            groups.append([output, depth[trees[start]], *roots, *[0] * (_GROUP - len(roots))])
    return nodes.astype(np.uint32 if nodes.max() < 2**32 else np.uint64), cuts, leaves, np.array(groups, np.uint32)

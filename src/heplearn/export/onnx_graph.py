"""Programs as an ONNX graph of standard operators."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from heplearn.arrays import Array
from heplearn.errors import needs_extra
from heplearn.forest import Forest
from heplearn.program import Node, Program

with needs_extra("onnx", "exporting ONNX"):
    import onnxruntime  # noqa: F401
    from onnx import helper, numpy_helper

OPERATORS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "minimum": "Min",
    "equal": "Equal", "greater": "Greater", "exp": "Exp", "log": "Log", "sqrt": "Sqrt", "cos": "Cos", "tanh": "Tanh",
    "floor": "Floor", "sigmoid": "Sigmoid",
}  # fmt: skip


def tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, operator: str, *inputs: str, output: str | None = None, outputs: int = 1, **attributes: Any) -> str:
        output = output or f"v{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(
                operator, inputs, [output, *(f"{output}_{i}" for i in range(1, outputs))], output, **attributes
            )
        )
        return output

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=tensor_type(dtype))

    def program(self, program: Program, x: str, result: DTypeLike = np.float32) -> str:
        """Add a program's steps, and return its result in the given type."""
        names, nodes = [x], program.nodes()
        for step, node in zip(program.steps, nodes[1:], strict=True):
            # ONNX does not promote types, so arguments are brought to the type in which NumPy computes.
            common = np.result_type(node.example, *(arg.example for arg in node.args))
            is_kept = [arg.example.dtype in (bool, common) for arg in node.args]
            args = [
                names[i] if kept else self.cast(names[i], common) for i, kept in zip(step.args, is_kept, strict=True)
            ]
            names.append(self._step(node, args, common))
        return self.cast(names[-1], result)

    def _step(self, node: Node, args: list[str], dtype: np.dtype[Any]) -> str:
        data = node.data
        match node.operation:
            case "constant":
                return self.constant(data["value"], dtype)
            case "float32" | "float64":
                return self.cast(args[0], node.operation)
            case "where":
                return self.add("Where", *args)
            case "isfinite":
                return self.add("Less", self.add("Abs", *args), self.constant(np.inf, dtype))
            case "take":
                return self.add("Gather", *args, self.constant(data["columns"]), axis=1)
            case "concat" | "softmax":
                return self.add(node.operation.capitalize(), *args, axis=1)
            case "matmul":
                return self.add("MatMul", *args, self.constant(data["matrix"], dtype))
            case "grouped_matmul":  # events come last, since ONNX Runtime up to 1.24 can else crash on none
                matrices = data["matrices"]
                groups = self.add("Reshape", self.add("Transpose", *args), self.constant([*matrices.shape[:2], -1]))
                product = self.add("MatMul", self.constant(matrices.swapaxes(1, 2), dtype), groups)
                return self.add("Transpose", self.add("Flatten", product, axis=2))
            case "interpolate":
                return self._interpolate(args[0], data["knots"], data["values"], dtype)
            case "forest":
                return self._forest(self.cast(self.cast(args[0], np.float32), np.float64), Forest(**data))
        return self.add(OPERATORS[node.operation], *args)

    def _interpolate(self, x: str, knots: Array, values: Array, dtype: np.dtype[Any]) -> str:
        """A binary search for each value's segment, in the tables of all columns laid end to end."""
        size = 1 << (knots.shape[1] - 1).bit_length()
        spare = ((0, 0), (0, size - knots.shape[1]))
        with np.errstate(all="ignore"):  # a repeated knot is a jump, and its segment is never chosen
            slopes = np.pad(np.diff(values) / np.diff(knots), ((0, 0), (0, spare[1][1] + 1)))
        tables = np.pad(knots, spare, constant_values=np.inf), np.pad(values, spare), slopes
        starts, heights, rises = (self.constant(table.ravel(), dtype) for table in tables)
        x = self.add("Min", self.add("Max", x, self.constant(knots[:, 0], dtype)), self.constant(knots[:, -1], dtype))
        place = self.constant(size * np.arange(len(knots)))
        for level in reversed(range(size.bit_length() - 1)):
            further = self.add("Add", place, self.constant(1 << level))
            place = self.add("Where", self.add("Less", x, self.add("Gather", starts, further)), place, further)
        start, height, rise = (self.add("Gather", table, place) for table in (starts, heights, rises))
        return self.add("Add", height, self.add("Mul", self.add("Sub", x, start), rise))

    def _forest(self, x: str, forest: Forest) -> str:
        """With float64 input, ONNX Runtime sums the leaves in float64."""
        tree, is_leaf = forest.tree, forest.feature < 0
        first = forest.root[tree]
        local = np.arange(len(tree)) - first
        lists = {
            "nodes_treeids": tree,
            "nodes_nodeids": local,
            "nodes_featureids": np.maximum(forest.feature, 0),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_GT"),
            "nodes_truenodeids": np.where(is_leaf, 0, forest.right - first),
            "nodes_falsenodeids": np.where(is_leaf, 0, forest.left - first),
            "nodes_missing_value_tracks_true": forest.missing_right.astype(int),
            "target_treeids": tree[is_leaf],
            "target_nodeids": local[is_leaf],
            "target_ids": forest.output[tree[is_leaf]],
        }
        sums = self.add(
            "TreeEnsembleRegressor", x, domain="ai.onnx.ml", n_targets=forest.outputs,
            nodes_values_as_tensor=numpy_helper.from_array(forest.threshold.astype(np.float64)),
            target_weights_as_tensor=numpy_helper.from_array(forest.value[is_leaf]),
            **{name: values.tolist() for name, values in lists.items()},
        )  # fmt: skip
        return self.cast(sums, np.float64)

    def by_fold(self, folds: int, ids: str, inputs: list[str], score: Callable[[int, dict[str, str]], str]) -> str:
        """Send each event through its own fold's model alone, and put the results back in order."""
        fold = self.cast(self.add("Mod", ids, self.constant(folds, np.uint64)), np.int64)
        places, results = [], []
        for k in range(folds):
            places.append(self.add("Transpose", self.add("NonZero", self.add("Equal", fold, self.constant(k)))))
            rows = self.add("Squeeze", places[-1], self.constant([1]))
            results.append(score(k, {name: self.add("Gather", name, rows, axis=0) for name in inputs}))
        scores = self.add("Concat", *results, axis=0)
        return self.add("ScatterND", scores, self.add("Concat", *places, axis=0), scores)

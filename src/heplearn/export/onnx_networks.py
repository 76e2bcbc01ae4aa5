"""Networks for images and graphs as ONNX. The network's own code writes it, through `_Operations`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.events.graphs import Graphs
from heplearn.events.images import Images
from heplearn.events.inputs import Data, Layout
from heplearn.events.neighbours import TURN
from heplearn.export.onnx_graph import OPERATORS, Graph
from heplearn.models.trained_net import TrainedNet
from heplearn.nets.cnn import ImageBatch
from heplearn.nets.gnn import GraphBatch
from heplearn.program import Program


@dataclass(frozen=True)
class _Tensor:
    ops: "_Operations"
    name: str

    __array_ufunc__ = None

    def __add__(self, other: Any) -> "_Tensor":
        return self.ops.add("Add", self, other)

    def __sub__(self, other: Any) -> "_Tensor":
        return self.ops.add("Sub", self, other)

    def __mul__(self, other: Any) -> "_Tensor":
        return self.ops.add("Mul", self, other)

    def __truediv__(self, other: Any) -> "_Tensor":
        return self.ops.add("Div", self, other)

    def __rtruediv__(self, other: Any) -> "_Tensor":
        return self.ops.add("Div", other, self)

    def __matmul__(self, other: Any) -> "_Tensor":
        return self.ops.add("MatMul", self, other)


class _Operations:
    """The same methods as `nets.backend.Jax`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def add(self, operator: str, *args: Any, **attributes: Any) -> _Tensor:
        """A list is a constant of integers, a float64 array one of its own type, and any other is float32."""

        def name(arg: Any) -> str:
            if isinstance(arg, _Tensor):
                return arg.name
            is_own = isinstance(arg, np.ndarray | np.generic) and arg.dtype in (np.float64, np.int64, bool)
            return self.graph.constant(arg, arg.dtype if is_own else np.int64 if isinstance(arg, list) else np.float32)

        return _Tensor(self, self.graph.add(operator, *map(name, args), **attributes))

    def cast(self, x: _Tensor, dtype: Any) -> _Tensor:
        return _Tensor(self, self.graph.cast(x.name, dtype))

    def program(self, program: Program, x: _Tensor) -> _Tensor:
        return _Tensor(self, self.graph.program(program, x.name))

    def places(self, condition: _Tensor) -> _Tensor:
        return self.add("Transpose", self.add("NonZero", condition))

    def apply(self, name: str, *args: Any) -> _Tensor:
        if name == "isfinite":
            return self.add("Less", self.add("Abs", *args), np.inf)
        return self.add((OPERATORS | {"where": "Where", "abs": "Abs", "sign": "Sign"})[name], *args)

    def _on_planes(self, operator: str, x: _Tensor, *args: Any, **attributes: Any) -> _Tensor:
        result = self.add(operator, self.add("Transpose", x, perm=[0, 3, 1, 2]), *args, **attributes)
        return self.add("Transpose", result, perm=[0, 2, 3, 1])

    def convolve(self, x: _Tensor, weight: Array, stride: int, padding: int) -> _Tensor:
        return self._on_planes("Conv", x, weight.transpose(3, 2, 0, 1), strides=[stride] * 2, pads=[padding] * 4)

    def pool(self, x: _Tensor, kind: str) -> _Tensor:
        return self._on_planes(f"{kind.capitalize()}Pool", x, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 1, 1])

    def convolve_and_take_highest(self, x: _Tensor, weight: Array, stride: int, padding: int) -> _Tensor:
        return self.pool(self.convolve(x, weight, stride, padding), "max")

    def in_pieces(self, function: Callable[[_Tensor], _Tensor], x: _Tensor) -> _Tensor:
        return function(x)

    def dropout(self, x: _Tensor) -> _Tensor:
        return x

    def concat(self, parts: Sequence[_Tensor]) -> _Tensor:
        return self.add("Concat", *parts, axis=-1)

    def channel(self, x: _Tensor, index: int) -> _Tensor:
        return self.add("Gather", x, [index], axis=-1)

    def flatten(self, x: _Tensor) -> _Tensor:
        return self.add("Flatten", x)

    def _filled(self, value: float, like: _Tensor, width: Any) -> _Tensor:
        return self.add("Expand", value, self.add("Concat", self.add("Shape", like, end=1), width, axis=0))

    def ones(self, like: _Tensor) -> _Tensor:
        return self._filled(1.0, like, [1])

    def gather(self, x: _Tensor, rows: _Tensor) -> _Tensor:
        return self.add("Gather", x, rows)

    def segment_sum(self, x: _Tensor, owners: _Tensor, like: _Tensor, reduction: str = "add") -> _Tensor:
        index = self.add("Expand", self.add("Unsqueeze", owners, [1]), self.add("Shape", x))
        return self.add(
            "ScatterElements", self._filled(0.0, like, self.add("Shape", x, start=1)), index, x, reduction=reduction
        )

    def segment_max(self, x: _Tensor, owners: _Tensor, like: _Tensor) -> _Tensor:
        return self.segment_sum(x, owners, like, "max")


def input_types(network: TrainedNet, layout: Layout) -> dict[str, tuple[Any, list[Any]]]:
    """Return the type and shape of each input, other than the event's features and id."""
    if "shape" in network.spec:
        return {"image": (np.float32, ["N", *network.spec["shape"]])}
    types: dict[str, Any] = {"particles": (np.float32, ["N", "P", len(layout["features"])]), "mask": (bool, ["N", "P"])}
    if layout["coordinates"]:
        types["coordinates"] = np.float32, ["N", "P", len(layout["coordinates"])]
    if "edges" in layout:
        types["edge_index"] = np.int64, ["N", "E", 2]
        types |= (
            {"edges": (np.float32, ["N", "E", len(layout["edges"]["features"])])} if "edges" in network.prepare else {}
        )
    return types


def output_axes(network: TrainedNet, layout: Layout) -> list[str]:
    return {"graph": ["N"], "node": ["N", "P"], "edge": ["N", "E"] if "edges" in layout else ["N", "P", "P"]}[
        network.level
    ]


def add_network(graph: Graph, network: TrainedNet, finish: Program, layout: Layout, names: dict[str, str]) -> str:
    """Add one fold's model, which reads the inputs under `names`. Its result has a last axis for the outputs."""
    ops = _Operations(graph)
    given = {role: _Tensor(ops, name) for role, name in names.items()}
    if "image" in given:
        return _scores(ops, network, finish, layout, given).name
    # With one more event, an empty one, since ONNX Runtime up to 1.24 crashes on graphs of none.
    padded = {role: ops.add("Pad", value, [0, 1], _Tensor(ops, ""), [0]) for role, value in given.items()}
    return ops.add("Slice", _scores(ops, network, finish, layout, padded), [0], [-1], [0]).name


def _scores(ops: _Operations, network: TrainedNet, finish: Program, layout: Layout, given: dict[str, _Tensor]) -> Any:
    features = ops.program(network.prepare["features"], given["features"]) if "features" in network.prepare else None
    if "image" in given:
        return ops.program(finish, network.net.forward(ImageBatch(given["image"], features), ops)[0])
    mask = given["mask"]
    nodes = ops.places(mask)
    count = ops.add("CumSum", ops.add("Reshape", ops.cast(mask, np.int64), [-1]), np.int64(0), exclusive=1)
    number = ops.add("Reshape", count, ops.add("Shape", mask))
    frame, spots, ends, edges = _neighbours(ops, given, layout) if "coordinates" in given else _listed_edges(ops, given)
    senders, receivers = (ops.add("GatherND", number, end) for end in ends)
    edges = (
        ops.program(network.prepare["edges"], edges) if "edges" in network.prepare else ops._filled(0.0, senders, [0])
    )
    prepared = ops.program(network.prepare["nodes"], ops.add("GatherND", given["particles"], nodes))
    batch = GraphBatch(
        prepared, edges, features or mask, senders, receivers, ops.add("Gather", nodes, np.int64(0), axis=1)
    )
    scores = ops.program(finish, network.net.forward(batch, ops)[0])
    if network.level == "graph":
        return scores
    frame, spots = (mask, nodes) if network.level == "node" else (frame, spots)
    blank = ops.add("Expand", np.nan, ops.add("Concat", ops.add("Shape", frame), [finish.output.width], axis=0))
    return ops.add("ScatterND", blank, spots, scores)


def _listed_edges(ops: _Operations, given: dict[str, _Tensor]) -> tuple[Any, ...]:
    """Return where edges may be, where they are, the (event, place) of their two ends, and their features."""
    index = given.get("edge_index") or ops.add(
        "Expand", [-1], ops.add("Concat", ops.add("Shape", given["mask"]), [2], axis=0)
    )

    def is_real(side: int) -> _Tensor:
        place = ops.add("Gather", index, np.int64(side), axis=2)
        is_filled = ops.add("GatherElements", given["mask"], ops.add("Max", place, [0]), axis=1)
        return ops.add("And", ops.add("GreaterOrEqual", place, [0]), is_filled)

    is_edge = ops.add("And", is_real(0), is_real(1))  # an edge to padding would reach into the next event
    spots = ops.places(is_edge)
    pairs = ops.add("GatherND", index, spots)
    ends = [ops.concat([ops.channel(spots, 0), ops.channel(pairs, side)]) for side in (0, 1)]
    return is_edge, spots, ends, ops.add("GatherND", given["edges"], spots) if "edges" in given else None


def _neighbours(ops: _Operations, given: dict[str, _Tensor], layout: Layout) -> tuple[Any, ...]:
    """As `_listed_edges`, by the steps of `events.neighbours` on tensors of event × receiver × sender."""

    def pairs(operator: str, values: _Tensor) -> _Tensor:
        return ops.add(operator, ops.add("Unsqueeze", values, [1]), ops.add("Unsqueeze", values, [2]))

    points, offsets, turn = ops.cast(given["coordinates"], np.float64), [], np.float64(TURN)
    for axis, text in enumerate(layout["coordinates"]):
        offset = pairs("Sub", ops.add("Gather", points, np.int64(axis), axis=2))
        offsets.append(
            offset - ops.add("Floor", offset / turn + np.float64(0.5)) * turn if text in layout["periodic"] else offset
        )
    squares = sum((offset * offset for offset in offsets[1:]), offsets[0] * offsets[0])
    place = ops.add("CumSum", ops.cast(given["mask"], np.int64), np.int64(1))
    is_pair = ops.add("And", pairs("And", given["mask"]), ops.add("Not", pairs("Equal", place)))
    k, far = layout["neighbours"], np.float64(np.inf)
    candidates = ops.add("Pad", ops.add("Where", is_pair, squares, far), [0, 0, 0, 0, 0, k], far)
    nearest = _Tensor(ops, ops.graph.add("TopK", candidates.name, ops.graph.constant([k]), outputs=2, largest=0))
    is_edge = ops.add("And", is_pair, ops.add("LessOrEqual", squares, ops.channel(nearest, k - 1)))
    spots = ops.places(is_edge)
    table = ops.concat([ops.add("Unsqueeze", one, [3]) for one in (*offsets, ops.add("Sqrt", squares))])
    ends = [ops.add("Gather", spots, [0, side], axis=1) for side in (2, 1)]
    return is_edge, spots, ends, ops.cast(ops.add("GatherND", table, spots), np.float32)


def padded_inputs(data: Data) -> dict[str, Array]:
    """Return events in the form that the ONNX file takes."""
    objects = data.objects
    if isinstance(objects, Images):
        return {"image": objects.dense()}
    assert objects is not None

    def padded(values: Array, counts: Array, fill: Any) -> Array:
        is_real = np.arange(counts.max(initial=0) + 1) < counts[:, None]
        result = np.full((*is_real.shape, *values.shape[1:]), fill, values.dtype)
        result[is_real] = values
        return result

    nodes = {"particles": objects.nodes, "coordinates": objects.coordinates, "mask": np.ones(len(objects.nodes), bool)}
    arrays = {name: padded(values, objects.node_counts, 0) for name, values in nodes.items()}
    return arrays | {
        "edge_index": padded(objects.links.astype(np.int64), objects.edge_counts, -1),
        "edges": padded(objects.edges, objects.edge_counts, 0),
    }


def unpadded(scores: Array, graphs: Graphs, level: str, layout: Layout) -> Array:
    """Return the scores of the real nodes or edges, in the order in which Python gives them."""
    if level == "edge" and "edges" not in layout:
        return scores[graphs.owners("edge"), graphs.links[:, 1], graphs.links[:, 0]]
    counts = graphs.node_counts if level == "node" else graphs.edge_counts
    return scores[np.arange(scores.shape[1]) < counts[:, None]]

"""Writes a model as an ONNX file, and runs it with ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np

import heplearn
from heplearn.arrays import Array
from heplearn.events.graphs import Graphs
from heplearn.events.inputs import Data
from heplearn.export.description import Exported
from heplearn.export.onnx_graph import Graph, tensor_type
from heplearn.parallel import threads

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 8


def write(model: Exported, path: Path) -> None:
    from onnx import checker, helper

    graph, stored, width, axes = Graph(), model.stored, len(model.outputs), ["N"]
    types: dict[str, tuple[Any, list[Any]]] = {
        port: (np.float32, ["N", size]) for port, size in model.ports.items() if size
    }
    if model.layout:
        from heplearn.export import onnx_networks

        types |= onnx_networks.input_types(stored.networks[0], model.layout)
        axes = onnx_networks.output_axes(stored.networks[0], model.layout)

    def score(k: int, names: dict[str, str]) -> str:
        if model.layout:
            return onnx_networks.add_network(graph, stored.networks[k], stored.programs[k], model.layout, names)
        return graph.program(stored.programs[k], graph.add("Concat", *names.values(), axis=1))

    if model.event_id:
        scores = graph.by_fold(len(stored.programs), "event_id", list(types), score)
        types["event_id"] = np.uint64, ["N"]
    elif stored.router:
        routes = graph.add("Squeeze", graph.program(stored.router, "features", np.uint64), graph.constant([1]))
        scores = graph.by_fold(len(stored.programs), routes, list(types), score)
    else:
        scores = score(0, {name: name for name in types})
    is_matrix = width > 1 or model.result != "score"
    graph.add(
        *(("Identity", scores) if is_matrix else ("Squeeze", scores, graph.constant([len(axes)]))), output=model.result
    )
    inputs = [helper.make_tensor_value_info(name, tensor_type(dtype), shape) for name, (dtype, shape) in types.items()]
    output = helper.make_tensor_value_info(model.result, tensor_type(np.float32), [*axes, *[width] * is_matrix])
    proto = helper.make_model(
        helper.make_graph(graph.nodes, model.name, inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="heplearn",
        producer_version=heplearn.__version__,
        doc_string="\n".join(f"{label}: {text}" for label, text in model.notes()),
    )
    helper.set_model_props(proto, dict(model.notes()))
    checker.check_model(proto)
    path.write_bytes(proto.SerializeToString())


def run(model: Exported, path: Path, data: Data, ids: Array) -> Array | None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads()
    session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])

    def score(rows: slice) -> Array:
        part = data[rows]
        pieces = map(np.ascontiguousarray, np.split(part.x, np.cumsum(list(model.ports.values())), axis=1))
        arrays = dict(zip(model.ports, pieces, strict=False)) | {"event_id": ids[rows]}
        if model.layout:
            from heplearn.export import onnx_networks

            arrays |= onnx_networks.padded_inputs(part)
        (scores,) = session.run(None, {one.name: arrays[one.name] for one in session.get_inputs()})
        if model.layout and isinstance(part.objects, Graphs) and model.stored.level != "graph":
            return onnx_networks.unpadded(scores, part.objects, model.stored.level, model.layout)
        return scores

    return np.concatenate([score(slice(0, 1)), score(slice(1, None))])  # one event leaves most folds empty

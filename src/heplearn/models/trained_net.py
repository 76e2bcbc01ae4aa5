"""A trained network for images or graphs, as plain data: how to build it, its arrays, and its inputs' preparation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.events.graphs import Graphs, Level
from heplearn.events.images import Images
from heplearn.events.inputs import Data
from heplearn.parallel import stop_if_cancelled
from heplearn.program import Program

_IMAGE_PIXELS, _GRAPH_ELEMENTS = 1 << 16, 1 << 14


def build(spec: dict[str, Any], rng: Any) -> Any:
    from heplearn.nets.cnn import CNN
    from heplearn.nets.gnn import GNN

    return (CNN if "shape" in spec else GNN)(**spec, rng=rng)


class _Blanks:
    """Stands in for a random generator, and stops a stored layout from asking for more numbers than were stored."""

    def __init__(self, stored: int) -> None:
        self._left = stored

    def normal(self, mean: float, spread: float, shape: tuple[int, ...]) -> Array:
        self._left -= math.prod(max(size, 1) for size in shape)
        if self._left < 0:
            raise ValueError("a network's arrays do not match its layout")
        return np.zeros(shape, np.float32)


def prepared(data: Data, programs: dict[str, Program]) -> Data:
    """Scale the features of events, nodes and edges, and fill their gaps. A kind with no program is not used."""

    def run(name: str, table: Array) -> Array:
        program = programs.get(name)
        return program.run(table[:, : program.width]) if program else np.empty((len(table), 0), np.float32)

    objects = data.objects
    if isinstance(objects, Graphs):
        objects = Graphs(
            objects.node_counts,
            run("nodes", objects.nodes),
            objects.coordinates[:, :0],
            objects.edge_counts,
            objects.links,
            run("edges", objects.edges),
        )
    return Data(run("features", data.x), objects)


@dataclass(frozen=True, eq=False)
class TrainedNet:
    spec: dict[str, Any]
    leaves: list[Array]
    prepare: dict[str, Program]

    def __getstate__(self) -> dict[str, Any]:
        return {"spec": self.spec, "leaves": self.leaves, "prepare": self.prepare}

    @property
    def level(self) -> Level:
        return self.spec.get("level", "graph")

    @cached_property
    def net(self) -> Any:
        import jax

        blanks, structure = jax.tree.flatten(build(self.spec, _Blanks(sum(leaf.size for leaf in self.leaves))))
        if [blank.shape for blank in blanks] != [leaf.shape for leaf in self.leaves]:
            raise ValueError("a network's arrays do not match its layout")
        return jax.tree.unflatten(structure, self.leaves)

    def run(self, data: Data, rows: Array | None = None, representation: bool = False) -> Array:
        """Return the outputs, or what they are read from, for each of the events, or each of their nodes or edges."""
        from heplearn.learn.structured import forward, padded_batch

        results = []
        for chosen in self._chunks(data, np.arange(len(data)) if rows is None else rows):
            stop_if_cancelled()
            part = prepared(data[chosen], self.prepare)
            count = part.objects.counts(self.level).sum() if isinstance(part.objects, Graphs) else len(part)
            results.append(np.asarray(forward(self.net, padded_batch(part, self._room(part)))[representation])[:count])
        return np.concatenate(results)

    def _room(self, data: Data) -> tuple[int, ...]:
        if isinstance(data.objects, Images):
            return (self._images_at_once(data.objects),)
        assert data.objects is not None
        sizes = len(data), len(data.objects.nodes), len(data.objects.links)
        return tuple(max(1 << size.bit_length(), least) for size, least in zip(sizes, (256, 2048, 1024), strict=True))

    @staticmethod
    def _images_at_once(images: Images) -> int:
        return min(max(_IMAGE_PIXELS // int(np.prod(images.shape)), 1), 256)

    def _chunks(self, data: Data, rows: Array) -> Iterator[Array]:
        objects = data.objects
        if isinstance(objects, Images):
            group = np.arange(len(rows)) // self._images_at_once(objects)
        else:  # a little under the sizes that they are padded to
            assert objects is not None
            cost = np.maximum(np.maximum(objects.edge_counts[rows], 8 * objects.node_counts[rows]), 64)
            group = (np.cumsum(cost) - cost) // (0.9 * _GRAPH_ELEMENTS)
        return iter(np.split(rows, np.flatnonzero(np.diff(group)) + 1))

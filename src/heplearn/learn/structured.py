"""Batches of images and of graphs, padded to a few shapes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from heplearn.arrays import Array
from heplearn.events.graphs import Graphs, Level
from heplearn.events.images import Images
from heplearn.events.inputs import Data
from heplearn.learn.batches import ArraySource, Batch, Source, bucket, padded
from heplearn.learn.packed import PackedSource, filled_to, stacked
from heplearn.nets.backend import Jax
from heplearn.nets.cnn import ImageBatch
from heplearn.nets.compiling import compiled
from heplearn.nets.gnn import GraphBatch
from heplearn.nets.hardware import on_gpu
from heplearn.resources import reuse_blocks_up_to

_PIECE_ELEMENTS = 8000
_SCRATCH_BYTES = 31 << 20  # XLA's, for a step
_MOST_RESIDENT_BYTES = 1 << 30


@compiled
def forward(net: Any, batch: Any) -> tuple[jax.Array, jax.Array]:
    with jax.default_matmul_precision("highest"):  # a GPU would else round to TF32
        return net.forward(batch, Jax(None))


def padded_batch(data: Data, room: Sequence[int] | Array) -> Any:
    """`room` is for events; for graphs also for nodes and edges, with an event and a node to spare."""
    objects, features = data.objects, filled_to(data.x, room[0])
    if isinstance(objects, Images):
        return ImageBatch(filled_to(objects.dense(), room[0]), features)
    assert objects is not None
    senders, receivers = (filled_to(ends, room[2], room[1] - 1) for ends in objects.ends.T)
    owners = filled_to(objects.owners("node"), room[1], room[0] - 1)
    return GraphBatch(
        filled_to(objects.nodes, room[1]), filled_to(objects.edges, room[2]), features, senders, receivers, owners
    )


def structured_source(
    data: Data, level: Level, rows: Array, y: Array, w: Array, batch_size: int, augment: Any = None
) -> Source:
    """`rows` number the events, nodes or edges to learn from. The rest of their events take part with no weight."""
    images = data.objects if isinstance(data.objects, Images) and data.objects.counts is None else None
    if on_gpu() and images and not augment and images.values.nbytes <= _MOST_RESIDENT_BYTES:
        pixels = ImageBatch(padded(images.values[rows], images.values.dtype), padded(data.x[rows]))
        return ArraySource(Batch(pixels, padded(y), padded(w)), len(rows), batch_size)
    reuse_blocks_up_to(_SCRATCH_BYTES)
    graphs = data.objects if isinstance(data.objects, Graphs) else None
    count = int(graphs.counts(level).sum()) if graphs else len(data)
    targets, weights = np.zeros((count, *y.shape[1:]), y.dtype), np.zeros(count, np.float32)
    targets[rows], weights[rows] = y, w
    events = np.unique(graphs.owners(level)[rows]) if graphs else rows
    room = np.zeros(3 if graphs else 1, int)

    cost = np.maximum(graphs.edge_counts, graphs.node_counts) if graphs else np.zeros(len(data))
    size = min(batch_size, len(events))
    pieces = 0 if on_gpu() else 2 * min(int(cost[events].mean() * size / _PIECE_ELEMENTS / 2 + 0.5), size // 2)

    def dealt(own: Array) -> list[Array]:
        """Deal events out to and fro by size, so that the pieces need nearly the same room."""
        turn = np.arange(len(own)) % (2 * pieces)
        piece, by_size = np.minimum(turn, 2 * pieces - 1 - turn), own[np.argsort(-cost[own])]
        return [by_size[piece == k] for k in range(pieces)]

    def pack(batches: list[Array], rng: np.random.Generator | None) -> list[Batch]:
        chosen = [piece for batch in batches for piece in (dealt(events[batch]) if pieces else [events[batch]])]
        if graphs:  # room only grows, so that it soon settles on one shape
            sizes = [[len(own), graphs.node_counts[own].sum(), graphs.edge_counts[own].sum()] for own in chosen]
            needed = np.max(sizes, axis=0) + 1
            room[:] = np.where(needed > room, [bucket(int(1.03 * most) + 1) for most in needed], room)
        else:
            room[:] = max(room[0], *map(len, chosen))
        length, packed = room[("graph", "node", "edge").index(level)], []
        for own in chosen:
            x, elements = padded_batch(data[own], room), graphs.elements(level, own) if graphs else own
            x = augment(x, rng) if augment and rng else x
            packed.append(Batch(x, filled_to(targets[elements], length), filled_to(weights[elements], length)))
        return [stacked(packed[i : i + pieces]) for i in range(0, len(packed), pieces)] if pieces else packed

    return PackedSource(len(events), batch_size, pack, float(w.sum()), one_at_a_time=not (graphs or on_gpu()))

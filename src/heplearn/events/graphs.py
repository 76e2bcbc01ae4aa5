"""Graphs of many events, packed end to end with no padding."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from heplearn.arrays import Array, ragged_take, starts_of
from heplearn.errors import InputError

Level = Literal["graph", "node", "edge"]


@dataclass(frozen=True)
class Graph:
    """One event: `nodes` is n × features, and `edge_index` is 2 × E, senders above receivers.

    Messages pass from sender to receiver only, so list an undirected edge both ways. `edges` is E × features,
    and `globals` a vector.
    """

    nodes: ArrayLike
    edge_index: ArrayLike | None = None
    edges: ArrayLike | None = None
    globals: ArrayLike | None = None


@dataclass(frozen=True)
class Graphs:
    """`links` has a row (sender, receiver) for each edge, numbered within its event.

    `coordinates` are those that the edges were built from, if any.
    """

    node_counts: Array
    nodes: Array
    coordinates: Array
    edge_counts: Array
    links: Array
    edges: Array

    def __post_init__(self) -> None:
        if ((self.links < 0) | (self.links >= np.repeat(self.node_counts, self.edge_counts)[:, None])).any():
            raise InputError("an edge names a node that its event does not have. Nodes are numbered from 0.")

    def __len__(self) -> int:
        return len(self.node_counts)

    def counts(self, level: Level) -> Array:
        return {"node": self.node_counts, "edge": self.edge_counts}.get(level, np.ones(len(self), np.int64))

    @cached_property
    def _starts(self) -> dict[str, Array]:
        return {level: starts_of(self.counts(level)) for level in ("graph", "node", "edge")}

    def elements(self, level: Level, rows: Array | slice) -> Array:
        """Return the numbers of all nodes, or edges, of some events."""
        return ragged_take(self._starts[level], self.counts(level), rows)

    def owners(self, level: Level) -> Array:
        """Return the event of each node, or edge."""
        return np.repeat(np.arange(len(self)), self.counts(level))

    @property
    def ends(self) -> Array:
        """`links`, numbered through all events."""
        return self.links + np.repeat(self._starts["node"], self.edge_counts)[:, None]

    def __getitem__(self, rows: Array | slice) -> "Graphs":
        nodes, edges = self.elements("node", rows), self.elements("edge", rows)
        return Graphs(
            self.node_counts[rows], self.nodes[nodes], self.coordinates[nodes],
            self.edge_counts[rows], self.links[edges], self.edges[edges],
        )  # fmt: skip

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> "Graphs":
        return cls(*(np.concatenate([getattr(piece, field.name) for piece in pieces]) for field in fields(cls)))

    @staticmethod
    def summary_names(features: Sequence[str]) -> list[str]:
        return ["number of particles", *(f"{how} of {name}" for how in ("mean", "spread") for name in features)]

    def summaries(self) -> Array:
        """Return a few numbers for each event, for plots, splits and negative weights."""
        owners, means, spreads = self.owners("node"), [], []
        for column in self.nodes.T:
            present = np.isfinite(column)
            own, values = owners[present], column[present].astype(np.float64)
            with np.errstate(invalid="ignore"):
                count = np.bincount(own, minlength=len(self))
                means.append(np.bincount(own, values, len(self)) / count)
                spreads.append(np.sqrt(np.bincount(own, (values - means[-1][own]) ** 2, len(self)) / count))
        return np.column_stack([self.node_counts, *means, *spreads]).astype(np.float32)


def pack(graphs: Sequence[Graph]) -> tuple[Graphs, Array]:
    """Return the graphs packed, and their globals as a matrix."""

    def joined(name: str, arrays: list[Array]) -> Array:
        widths = {array.shape[1] for array in arrays if len(array)} or {max(array.shape[1] for array in arrays)}
        if len(widths) > 1:
            raise InputError(f"the graphs' {name} differ in their number of features: {sorted(widths)}.")
        width = widths.pop()
        return np.concatenate([array.reshape(len(array), width) for array in arrays])

    def matrix(values: ArrayLike | None, count: int = 0) -> Array:
        array = np.zeros((count, 0), np.float32) if values is None else np.asarray(values, np.float32)
        return array[:, None] if array.ndim == 1 else array

    if not graphs or not all(isinstance(graph, Graph) for graph in graphs):
        raise InputError("Give a Graph, or a list of them.")
    links = [
        np.empty((2, 0), int) if g.edge_index is None or not np.size(g.edge_index) else np.asarray(g.edge_index)
        for g in graphs
    ]
    if any(index.ndim != 2 or len(index) != 2 or index.dtype.kind not in "iu" for index in links):
        raise InputError("`edge_index` must be integers of shape 2 × E: senders, then receivers.")
    nodes, edges = (
        [matrix(g.nodes) for g in graphs],
        [matrix(g.edges, own.shape[1]) for g, own in zip(graphs, links, strict=True)],
    )
    if any(len(features) != index.shape[1] for features, index in zip(edges, links, strict=True)):
        raise InputError("`edges` must have a row for each column of `edge_index`.")
    table, counts = joined("nodes", nodes), [np.array([len(array) for array in own]) for own in (nodes, edges)]
    packed = Graphs(
        counts[0], table, table[:, :0], counts[1], np.hstack(links).T.astype(np.int64), joined("edges", edges)
    )
    return packed, joined(
        "globals", [matrix(None, 1) if g.globals is None else matrix(np.reshape(g.globals, (1, -1))) for g in graphs]
    )

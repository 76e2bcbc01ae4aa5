"""From a file's columns to each event's image or graph: one path for training and scoring.

A layout is the config's `image` or `particles` section, settled and as plain data.
"""

from dataclasses import fields
from itertools import product
from typing import Any

import awkward as ak
import numpy as np

from heplearn.arrays import Array, starts_of
from heplearn.errors import InputError
from heplearn.events.expression import Expression, lists, operations
from heplearn.events.graphs import Graphs
from heplearn.events.images import Images, compact
from heplearn.events.inputs import Layout, Objects
from heplearn.events.per_object import are_of_one_collection
from heplearn.events.source import Chunk, Source, as_values, is_jagged, is_text

MOST_PARTICLES = 5000
_CHUNK_PIXELS = 1 << 22
_CHUNK_GRAPHS = 5000


def summary_names(layout: Layout) -> list[str]:
    return Graphs.summary_names(list(layout["features"])) if "neighbours" in layout else Images.summary_names()


def object_reader(layout: Layout, source: Source) -> "ImageReader | GraphReader":
    return GraphReader(layout, source) if "neighbours" in layout else ImageReader(layout, source)


def flat_lists(
    expression: Expression, chunk: Chunk, counts: Array | None = None, as_text: bool = False
) -> tuple[Array, Array]:
    """Return the elements of all events' lists, and their lengths. With `counts`, an event's own value is repeated."""
    values = expression.unaware(chunk) if expression.role == "edge" else expression.values(chunk)
    with expression.blamed():
        if not is_jagged(values):
            if counts is None:
                raise InputError("it has one value an event, where a list is needed.")
            if is_text(values) and not as_text:
                raise InputError("it holds text, where numbers are needed.")
            return np.repeat(values, counts), counts
        if values.ndim > 2:
            raise InputError("it has lists of lists. Take one value of each inner list, as in x[:, 0].")
        own = ak.to_numpy(ak.num(values))
        if counts is not None and not np.array_equal(own, counts):
            raise InputError("its lists differ in length from those of the other columns.")
        if is_text(flat := as_values(ak.flatten(values))) and not as_text:
            raise InputError("it has lists of text, where numbers are needed.")
    return flat, own


class ImageReader:
    def __init__(self, layout: Layout, source: Source) -> None:
        self._layout = layout
        texts = layout.get("columns") or [layout.get(key) for key in ("column", "y", "x")] + layout.get("value", [])
        self.expressions = [Expression(text, source, "image") for text in texts if text]
        self.chunk_size = _CHUNK_PIXELS // int(np.prod(layout.get("shape", 100))) + 1

    def read(self, chunk: Chunk) -> Images:
        if "bins" in self._layout:
            return self._binned(chunk)
        first, (height, width, *channels) = self.expressions[0], self._layout["shape"]
        if "columns" in self._layout:
            pixels, is_planar = np.column_stack([one.numbers(chunk) for one in self.expressions]), False
        else:
            values = first.values(chunk)
            with first.blamed():
                if not is_jagged(values):
                    raise InputError("it has one value an event. For a column a pixel, use `columns`.")
                try:
                    pixels = ak.to_numpy(values)
                except ValueError:
                    raise InputError(
                        "its lists differ in length. For lists of hits, give `x`, `y` and `bins`."
                    ) from None
            is_planar = pixels.shape[1:] != (height, width, *channels) and (
                pixels.shape[2:] in ((height * width,), (height, width))
            )
        if not len(pixels):
            return Images(
                (height, width, *(channels or [1])), np.empty((0, height, width, *(channels or [1])), np.uint8)
            )
        depth, rest = divmod(pixels[0].size, height * width)
        if (
            rest
            or not depth
            or channels not in ([], [depth])
            or (pixels.ndim > 2 and pixels.shape[1:3] == (width, height) != (height, width))
        ):
            with first.blamed():
                raise InputError(
                    f"an event has values of shape {pixels.shape[1:]}, which do not fit `shape: "
                    f"{self._layout['shape']}`."
                )
        if is_planar:
            pixels = np.moveaxis(pixels.reshape(-1, depth, height, width), 1, -1)
        return Images((height, width, depth), compact(pixels.reshape(-1, height, width, depth)))

    def positions(self, chunk: Chunk) -> tuple[list[Array], Array]:
        """Return the hits' y and x, and their number in each event."""
        y, counts = flat_lists(self.expressions[0], chunk)
        found = [y, flat_lists(self.expressions[1], chunk, counts)[0]]
        for expression, values in zip(self.expressions, found, strict=False):
            _refuse_gaps(expression, chunk, values, counts)
        return found, counts

    def _binned(self, chunk: Chunk) -> Images:
        """Hits outside the range go to the edge pixels, so that none is lost."""
        (positions, counts), (bins_x, bins_y), (range_x, range_y) = (
            self.positions(chunk),
            self._layout["bins"],
            self._layout["range"],
        )
        row, column = (
            np.clip(np.floor((values - low) / (high - low) * bins), 0, bins - 1).astype(np.int32)
            for values, (low, high), bins in zip(positions, (range_y, range_x), (bins_y, bins_x), strict=True)
        )
        values = np.column_stack(
            [flat_lists(one, chunk, counts)[0] for one in self.expressions[2:]] or [np.ones(len(row))]
        )
        depth = values.shape[1]
        places = (row * bins_x + column)[:, None] * depth + np.arange(depth, dtype=np.int32)
        return Images(
            (bins_y, bins_x, depth),
            np.nan_to_num(values.astype(np.float32).ravel(), posinf=0, neginf=0),
            counts * depth,
            places.ravel(),
        )


def _refuse_gaps(expression: Expression, chunk: Chunk, values: Array, counts: Array) -> None:
    if not (present := values != "" if is_text(values) else np.isfinite(values)).all():
        with expression.blamed():
            entry = np.repeat(chunk.entries, counts)[present.argmin()]
            raise InputError(
                f"entry {entry} has a value that is missing or not finite. Mend it, or remove it with a mask."
            )


class GraphReader:
    chunk_size = _CHUNK_GRAPHS

    def __init__(self, layout: Layout, source: Source) -> None:
        def bind(texts: Any, role: str) -> list[Expression]:
            return [self.bind(text, role) for text in texts if text]

        edges, self._layout, self._source = layout.get("edges", {}), layout, source
        first = Expression(next(iter(layout["features"].values())), source, "particle feature")
        self._lists = [name for name in first.columns if source.columns[name].depth]
        self._features, self._coordinates = (
            bind(layout["features"].values(), "particle feature"),
            bind(layout["coordinates"], "coordinate"),
        )
        self._ends, self._edge_features = (
            bind([edges.get("senders"), edges.get("receivers")], "edge"),
            bind(edges.get("features", []), "edge feature"),
        )
        self._mask = bind([layout.get("mask")], "mask")
        self.expressions = [*self._features, *self._coordinates, *self._ends, *self._edge_features, *self._mask]
        for end in self._ends:
            end.pointers += product(end.columns, self._lists)

    def bind(self, text: str, role: str) -> Expression:
        return Expression(text, self._source, role, self._is_of_particles)

    def _is_of_particles(self, name: str) -> bool:
        """In one array of particles × values, a number in brackets picks a particle."""
        plain = [other for other in self._lists if self._source.columns[other].depth == 1]
        return bool(plain) and are_of_one_collection(self._source, name, plain[0])

    def _kept(self, chunk: Chunk) -> tuple[Array, Array]:
        """Return the lengths of the lists in the file, and which of their elements are particles."""
        counts = flat_lists(self._features[0], chunk)[1]
        return counts, operations.truth(flat_lists(self._mask[0], chunk, counts)[0]) if self._mask else np.ones(
            counts.sum(), bool
        )

    def _columns(self, expressions: list[Expression], chunk: Chunk, counts: Array) -> Array:
        table = np.empty((counts.sum(), len(expressions)), np.float32)
        for column, expression in zip(table.T, expressions, strict=True):
            values = flat_lists(expression, chunk, counts)[0]
            with expression.blamed(), np.errstate(over="ignore"):
                column[:] = lists.elementwise(operations.as_float, values)
            if self._source.missing and not expression.is_computed:  # as written out in Alt$(x, -999)
                column[np.isin(values, self._source.missing)] = np.nan
        return table

    def read(self, chunk: Chunk) -> Graphs:
        lengths, kept = self._kept(chunk)
        counts = np.bincount(np.repeat(np.arange(len(chunk)), lengths)[kept], minlength=len(chunk))
        nodes, coordinates = (self._columns(own, chunk, lengths)[kept] for own in (self._features, self._coordinates))
        if self._ends:
            senders, edge_counts = flat_lists(self._ends[0], chunk)
            links = np.column_stack([senders, flat_lists(self._ends[1], chunk, edge_counts)[0]])
            with self._ends[0].blamed():
                links = np.where(links % 1 == 0, links, -1).astype(np.int64)
                return Graphs(
                    counts,
                    nodes,
                    coordinates,
                    edge_counts,
                    links,
                    self._columns(self._edge_features, chunk, edge_counts),
                )
        if not self._coordinates:
            return Graphs(
                counts, nodes, coordinates, 0 * counts, np.empty((0, 2), np.int32), np.empty((0, 0), np.float32)
            )
        from heplearn.events.neighbours import nearest_neighbours

        for expression, values in zip(self._coordinates, coordinates.T, strict=True):
            _refuse_gaps(expression, chunk, values, counts)
        self._features[0].refuse(
            counts > MOST_PARTICLES,
            chunk,
            counts,
            f"That is its number of particles, and neighbours are sought among {MOST_PARTICLES:,} at most. "
            "Use a mask, or give the edges.",
        )
        periodic = np.isin(self._layout["coordinates"], self._layout["periodic"])
        return Graphs(
            counts, nodes, coordinates, *nearest_neighbours(counts, coordinates, periodic, self._layout["neighbours"])
        )

    def truth(self, expression: Expression, chunk: Chunk, graphs: Graphs, level: str) -> Array:
        """Evaluate a label or target for each node or edge.

        For edges to neighbours it is given for particles, and an edge is true if its ends share a value from 0 up.
        """
        lengths, kept = self._kept(chunk)
        is_own, as_text = level == "edge" and bool(self._ends), expression.role == "label"
        values = (
            flat_lists(expression, chunk, graphs.edge_counts, as_text)[0]
            if is_own
            else flat_lists(expression, chunk, lengths, as_text)[0][kept]
        )
        if level == "edge" and not is_own:  # a particle that belongs to nothing is on no true edge
            senders, receivers = values[graphs.ends.T]
            return (senders == receivers) & (senders != "" if is_text(values) else senders >= 0)
        _refuse_gaps(expression, chunk, values, graphs.edge_counts if is_own else graphs.node_counts)
        return values

    def as_lists(self, chunk: Chunk, graphs: Graphs, level: str, columns: dict[str, Array]) -> dict[str, Any]:
        """Return node scores lined up with the file's own lists, or edge scores with the places of their ends."""
        lengths, kept = self._kept(chunk)
        if level == "edge":
            places = (np.arange(len(kept)) - np.repeat(starts_of(lengths), lengths))[kept].astype(np.int32)
            columns = (
                dict(zip(("sender", "receiver"), np.ascontiguousarray(places[graphs.ends.T]), strict=True)) | columns
            )
            return {name: ak.unflatten(values, graphs.edge_counts) for name, values in columns.items()}
        spread = np.full((len(columns), len(kept)), np.nan)
        spread[:, kept] = list(columns.values())
        return {name: ak.unflatten(values, lengths) for name, values in zip(columns, spread, strict=True)}


def object_arrays(objects: Objects) -> dict[str, Array]:
    if isinstance(objects, Images):
        return {"images": objects.dense()}
    return {f"graphs.{field.name}": getattr(objects, field.name) for field in fields(objects)}


def objects_from(arrays: dict[str, Array]) -> Objects:
    if "images" in arrays:
        return Images(arrays["images"].shape[1:], arrays["images"])
    return Graphs(*(arrays[f"graphs.{field.name}"] for field in fields(Graphs)))

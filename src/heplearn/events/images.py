"""Images of many events, kept in their compact type, or as hits, until a batch is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from heplearn.arrays import Array, ragged_take, starts_of

_BLOCK_PIXELS = 1 << 21


@dataclass(frozen=True)
class Images:
    """`values` is N × H × W × C; or, with `counts` hits an event, a value for each flat pixel number in `places`."""

    shape: tuple[int, int, int]
    values: Array
    counts: Array | None = None
    places: Array | None = None

    def __len__(self) -> int:
        return len(self.values if self.counts is None else self.counts)

    def __getitem__(self, rows: Array | slice) -> "Images":
        if self.counts is None or self.places is None:
            return Images(self.shape, self.values[rows])
        hits = ragged_take(self._starts, self.counts, rows)
        return Images(self.shape, self.values[hits], self.counts[rows], self.places[hits])

    @cached_property
    def _starts(self) -> Array:
        assert self.counts is not None
        return starts_of(self.counts)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> "Images":
        pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
        names = ["values"] if pieces[0].counts is None else ["values", "counts", "places"]
        return cls(pieces[0].shape, *(np.concatenate([getattr(piece, name) for piece in pieces]) for name in names))

    def dense(self) -> Array:
        if self.counts is None or self.places is None:
            return self.values.astype(np.float32)
        size = int(np.prod(self.shape))
        cells = np.repeat(np.arange(len(self)) * size, self.counts) + self.places
        return np.bincount(cells, self.values, len(self) * size).astype(np.float32).reshape(len(self), *self.shape)

    def blocks(self) -> list[slice]:
        size = _BLOCK_PIXELS // int(np.prod(self.shape)) + 1
        return [slice(start, start + size) for start in range(0, max(len(self), 1), size)]

    @staticmethod
    def summary_names() -> list[str]:
        return [
            f"image {name}"
            for name in ("sum", "maximum", "filled pixels", "mean row", "mean column", "row spread", "column spread")
        ]

    def summaries(self) -> Array:
        """Return a few numbers for each image, for plots, splits and negative weights."""
        pieces = []
        for block in self.blocks():
            image = np.nan_to_num(self[block].dense(), posinf=0, neginf=0).sum(axis=3, dtype=np.float64)
            size = np.abs(image)
            profiles = [size.sum(axis=axis) / np.maximum(size.sum(axis=(1, 2)), 1e-300)[:, None] for axis in (2, 1)]
            means, squares = (
                [np.sum(p * np.arange(p.shape[1]) ** power, axis=1) for p in profiles] for power in (1, 2)
            )
            spreads = [np.sqrt(np.maximum(square - mean**2, 0)) for mean, square in zip(means, squares, strict=True)]
            pieces.append(
                np.column_stack(
                    [image.sum(axis=(1, 2)), image.max(axis=(1, 2)), (size > 0).sum(axis=(1, 2)), *means, *spreads]
                )
            )
        return np.concatenate(pieces, dtype=np.float32)


def compact(values: Array) -> Array:
    """Return the values in the smallest type that holds them: a small integer, or float32."""
    if values.dtype.kind == "f" or not values.size:
        return values.astype(np.float32, copy=False)
    return values.astype(np.result_type(np.min_scalar_type(values.min()), np.min_scalar_type(values.max())), copy=False)

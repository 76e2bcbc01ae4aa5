"""Draws events from a trained generator."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.events.images import Images
from heplearn.events.inputs import Feature
from heplearn.events.source import CHUNK_VALUES, ranges
from heplearn.program import Program

_MARGIN = 0.02
_SHOWN_PIXELS = 12


@dataclass(frozen=True)
class Columns:
    """What a table holds: conditions, then columns to generate, the last of which may be the pixels of an image."""

    conditions: list[Feature]
    generated: list[Feature]
    image: tuple[int, int, int] | None = None
    missing: Sequence[float] = ()

    @property
    def plain(self) -> list[Feature]:
        features = [*self.conditions, *self.generated]
        return features[: len(features) - math.prod(self.image)] if self.image else features

    def compared(self, x: Array, real: Array) -> dict[str, Array]:
        """Return what events are compared by. An image gives its summaries, and pixels from bright to faint."""
        columns = {
            f.name: np.where(f.is_gap(own, self.missing), np.nan, own) for f, own in zip(self.plain, x.T, strict=False)
        }
        if self.image:
            pixels, order = (
                x[:, len(columns) :],
                np.argsort(-np.abs(np.nan_to_num(real[:, len(columns) :])).sum(axis=0)),
            )
            columns |= zip(
                Images.summary_names(), Images(self.image, pixels.reshape(-1, *self.image)).summaries().T, strict=True
            )
            ranks = np.unique(np.geomspace(1, len(order) / 2, _SHOWN_PIXELS).astype(int) - 1)
            columns |= {f"pixel {i}": pixels[:, i] for i in order[ranks]}
        return columns


@dataclass(frozen=True)
class Sampler:
    """`program` takes the raw `conditions` and then Gaussian noise, and gives the `columns`.

    `seen` has conditions as they occur in training. `whole` names the columns that have only integers.
    """

    program: Program
    conditions: list[Feature]
    columns: list[Feature]
    whole: list[str]
    seen: Array
    extremes: Array

    def drawn_conditions(self, count: int, seed: int | None) -> Iterator[Array]:
        rng = np.random.default_rng(None if seed is None else [seed, 1])
        spans = list(ranges(count, CHUNK_VALUES // self.program.width + 1)) or [(0, 0)]
        return (self.seen[rng.integers(len(self.seen), size=stop - start)] for start, stop in spans)

    def events(self, conditions: Iterable[Array], seed: int | None) -> Iterator[Array]:
        """Yield each chunk of conditions with its generated columns after it."""
        rng = np.random.default_rng(seed)
        for given in conditions:
            self._refuse_unseen(given)
            noise = rng.standard_normal((len(given), len(self.columns)), np.float32)
            yield np.hstack([given, self.program.run(np.hstack([given, noise]))])

    def _refuse_unseen(self, given: Array) -> None:
        """Generated values stay within those of training, so an extrapolation would be quietly wrong."""
        for feature, values, (low, high, has_gaps) in zip(self.conditions, given.T, self.extremes, strict=True):
            margin = _MARGIN * (high - low)
            is_known = np.where(np.isfinite(values), (values >= low - margin) & (values <= high + margin), has_gaps > 0)
            if not is_known.all():
                known = listing(feature.categories) if feature.categories else f"{low:.6g} to {high:.6g}"
                found = "another" if feature.categories else f"{values[is_known.argmin()]:.6g}"
                raise InputError(
                    f"condition {feature.name!r} had the values {known} in training, and here has {found}. "
                    "Remove those rows, or train on events that cover them."
                )

    def named(self, events: Array) -> dict[str, Array]:
        """Return conditions and columns in their own types."""
        columns, whole = {}, set(self.whole)
        for feature, values in zip([*self.conditions, *self.columns], np.array(events.T, order="C"), strict=True):
            columns[feature.name] = values.astype(np.int64) if feature.name in whole else feature.decoded(values)
        return columns

"""Batches from a shuffled cache on disk."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from heplearn.events.disk import Buckets
from heplearn.learn.batches import ArraySource, Batch, Block, padded_zeros
from heplearn.parallel import ahead

BUCKET_BYTES = 24 << 20


class DiskSource:
    """Every bucket is a random sample of all events, however the files were sorted. The next is read while one
    trains.
    """

    def __init__(self, pieces: Iterable[Batch], size: int, batch_size: int, folder: Path, seed: int) -> None:
        """`size` is about that of all the pieces, in bytes."""
        self._buckets, self._batch_size = Buckets(folder, math.ceil(size / BUCKET_BYTES), seed), batch_size
        for piece in pieces:
            self._buckets.add([np.asarray(own, np.float32) for own in piece])
            self._shapes = [own.shape[1:] for own in piece]
        self.steps = sum(math.ceil(count / batch_size) for count in self._buckets.sizes)

    def _loaded(self, bucket: int) -> ArraySource:
        room = [padded_zeros(int(self._buckets.sizes.max()), shape, np.float32) for shape in self._shapes]
        return ArraySource(Batch(*self._buckets.read(bucket, room)), int(self._buckets.sizes[bucket]), self._batch_size)

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        count = len(self._buckets.sizes)
        order = np.arange(count) if rng is None else rng.permutation(count)
        for source in ahead(map(self._loaded, order)):
            yield from source.blocks(rng)

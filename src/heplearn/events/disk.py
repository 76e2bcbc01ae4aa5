"""Arrays that do not fit in memory. They are read, not mapped, so that they never count as the process's own."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.scratch import ScratchFolder

CACHE = "heplearn-cache-"


class Scratch(ScratchFolder):
    """A folder for a cache, by default among the system's temporary files."""

    def __init__(self, parent: Path | None) -> None:
        super().__init__(parent or Path(tempfile.gettempdir()), CACHE)


class Spool:
    """Pieces of a table, which come back in the order that they were added."""

    def __init__(self, parent: Path | None) -> None:
        self.scratch, self._names = Scratch(parent), list[list[Any]]()

    def add(self, arrays: Mapping[Any, Array]) -> None:
        with (self.scratch.path / "pieces").open("ab") as file:
            for array in arrays.values():
                np.save(file, array.astype(str) if array.dtype == object else array, allow_pickle=False)
        self._names.append(list(arrays))

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[dict[Any, Array]]:
        with (self.scratch.path / "pieces").open("rb") as file:
            for names in self._names:
                arrays = {name: np.load(file, allow_pickle=False) for name in names}
                yield {name: own.astype(object) if own.dtype.kind == "U" else own for name, own in arrays.items()}


class Buckets:
    """Rows dealt at random into equal buckets, each of which is a fair sample of all and fits in memory."""

    def __init__(self, parent: Path | None, count: int, seed: int) -> None:
        self._scratch, self.sizes = Scratch(parent), np.zeros(count, np.int64)
        self._rng = np.random.default_rng(seed)

    def add(self, columns: Sequence[Array], kinds: Array | None = None) -> None:
        """Rows of each of `kinds` are shared out evenly too."""
        self._layout = [(own.dtype, own.shape[1:]) for own in columns]
        order = self._rng.permutation(len(columns[0]))
        order = order if kinds is None else order[np.argsort(kinds[order], kind="stable")]
        first, count = int(self.sizes.sum()), len(self.sizes)
        for turn in range(min(count, len(order))):
            bucket, rows = (first + turn) % count, order[turn::count]
            self.sizes[bucket] += len(rows)
            for i, column in enumerate(columns):
                with (self._scratch.path / f"{bucket}.{i}").open("ab") as file:
                    file.write(column.take(rows, axis=0).data)

    def read(self, bucket: int, room: Sequence[Array] | None = None) -> list[Array]:
        """Return a bucket's columns, at the start of the arrays `room` if those are given."""
        size = int(self.sizes[bucket])
        arrays = list(room or [np.empty((size, *shape), dtype) for dtype, shape in self._layout])
        for i, array in enumerate(arrays):
            with (self._scratch.path / f"{bucket}.{i}").open("rb") as file:
                if file.readinto(array[:size].data) != array[:size].nbytes:
                    raise OSError(f"the cache in {self._scratch.path} was changed while in use")
        return arrays

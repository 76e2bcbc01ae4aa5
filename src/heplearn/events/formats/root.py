"""ROOT files: TTree and RNTuple are read, TTree is written."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from heplearn.errors import InputError
from heplearn.events.remote import Place
from heplearn.events.source import (
    HeldSource,
    Source,
    Values,
    choose_table,
    columns_of,
    flat_numbers,
    is_jagged,
    is_text,
    ranges,
    type_of,
    without_in_names,
)
from heplearn.parallel import run_jobs

_FEWEST_FOR_THREADS = 7000
_TTREES = ("TTree", "TNtuple", "TNtupleD")
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")  # beside the events of a NanoAOD file


def _open(path: Place) -> Any:
    # A plain file object, because uproot reads colons and brackets in a name as its own syntax.
    handle = path.open("rb")
    try:
        directory = uproot.open(handle, array_cache=None)
        if (size := path.stat().st_size) < directory.file.fEND:
            raise InputError(
                f"{path}: the file is truncated: {size:,} of {directory.file.fEND:,} bytes are there. "
                "Copy or write it again."
            )
    except BaseException:
        handle.close()
        raise
    return directory


def _trees(directory: Any) -> list[str]:
    classes = directory.classnames(cycle=False)
    return [name for name, kind in classes.items() if kind in _TTREES or kind.endswith("RNTuple")]


def tables(path: Place) -> list[str]:
    with _open(path) as directory:
        return _trees(directory)


def open_table(path: Place, table: str | None) -> Source:
    with ExitStack() as stack:
        directory = stack.enter_context(_open(path))
        if not (table and ";" in table and table in directory):  # an explicit cycle
            trees = _trees(directory)
            usable = trees if table else [name for name in trees if name not in _BOOKKEEPING] or trees
            table = choose_table(path, table and table.strip("/"), usable, "tree")
        tree = directory[table]
        return (_TTree if isinstance(tree, uproot.TTree) else _RNTuple)(path, table, tree, stack)


class _RootSource(HeldSource):
    def __init__(self, path: Place, table: str, tree: Any, stack: ExitStack) -> None:
        super().__init__(path, table)
        self._count = int(tree.num_entries)
        self.columns = columns_of(self._fields(tree))
        self._hold(tree, stack)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with _open(self.path) as directory:
            yield directory[self.table]

    def _fields(self, tree: Any) -> Iterator[tuple[str, Any]]:
        raise NotImplementedError

    def count(self) -> int:
        return self._count


class _RNTuple(_RootSource):
    def _fields(self, tree: Any) -> Iterator[tuple[str, Any]]:
        record = tree.to_akform()[0].type
        return zip(record.fields, record.contents, strict=True)

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        with self._stored() as tree:
            for start, stop in ranges(self._count, size):
                yield {name: tree[name].array(entry_start=start, entry_stop=stop) for name in fields}


class _TTree(_RootSource):
    def _fields(self, tree: Any) -> Iterator[tuple[str, Any]]:
        for name, branch in _branches(tree).items():
            try:
                how = branch.interpretation
                if _is_plain(branch):
                    yield name, type_of(how.to_dtype)
                else:
                    yield name, how.awkward_form(branch.file).type
            except Exception:  # uproot has no common class for what it cannot interpret
                yield name, f"uproot cannot interpret its type, {branch.typename}"

    def _read(self, fields: Sequence[str], size: int) -> Iterator[Mapping[str, Any]]:
        with self._stored() as tree:
            branches = _branches(tree)
            readers = {name: _BasketReader(branches[name]) for name in fields}
            for start, stop in ranges(self._count, size):
                jobs = [partial(reader.read, start, stop) for reader in readers.values()]
                # Unpacking frees the GIL, which pays only if there is much of it.
                is_large = isinstance(self.path, Path) and stop - start >= _FEWEST_FOR_THREADS
                yield dict(zip(readers, run_jobs(jobs) if is_large else [job() for job in jobs], strict=True))


class _BasketReader:
    """Reads a branch up to the end of a basket, so that one that spans chunks is unpacked once."""

    def __init__(self, branch: Any) -> None:
        self._branch, self._edges = branch, np.asarray(branch.entry_offsets)
        self._library = "np" if _is_plain(branch) else "ak"
        self._held: Any = ()

    def read(self, start: int, stop: int) -> Any:
        if (held_to := start + len(self._held)) < stop:
            edge = int(self._edges[np.searchsorted(self._edges, stop)])
            if isinstance(self._branch.interpretation, uproot.AsStridedObjects):
                edge += 1  # uproot 5.7 fails on these if a read ends just where a basket begins
            more = self._branch.array(entry_start=held_to, entry_stop=edge, library=self._library)
            self._held = np.concatenate([self._held, more]) if len(self._held) else more
        values, self._held = self._held[: stop - start], self._held[stop - start :]
        return values


def _is_plain(branch: Any) -> bool:
    return type(branch.interpretation) is uproot.AsDtype and not branch.interpretation.to_dtype.names


def _branches(tree: Any) -> dict[str, Any]:
    """Return the branches that hold data, by their short name unless another has it too."""
    leaves = {path: branch for path, branch in tree.iteritems() if not branch.branches}
    names, counts = np.unique([branch.name for branch in leaves.values()], return_counts=True)
    shared = set(names[counts > 1])
    return {path.replace("/", ".") if branch.name in shared else branch.name: branch for path, branch in leaves.items()}


class Writer:
    """Writes a TTree, which ROOT can attach to the input as a friend."""

    def __init__(self, path: Path, table: str) -> None:
        self._handle = path.open("w+b")
        self._file, self._table, self._tree = uproot.recreate(self._handle), table, None

    def write(self, columns: Mapping[str, Values]) -> None:
        columns = without_in_names("[]", columns)
        arrays = {name: _for_root(values) for name, values in columns.items()}
        if self._tree is None:
            for name, values in arrays.items():
                if is_jagged(values) and values.ndim > 1:
                    flat_numbers(name, values)
            types = {name: ak.type(values).content for name, values in arrays.items()}
            self._tree = self._file.mktree(self._table, types, counter_name=lambda name: f"n_{name}")
        assert self._tree is not None
        if len(next(iter(arrays.values()))):
            self._tree.extend(arrays)

    def close(self) -> None:
        self._file.close()
        self._handle.close()


def _for_root(values: Values) -> Any:
    return ak.from_numpy(values.astype(str)) if is_text(values) else values


def write_histograms(path: Path, histograms: Mapping[str, tuple[Any, Any]]) -> None:
    """Write each pair of edges and the rows Σw and Σw² as a TH1D."""
    identify = uproot.writing.identify
    with path.open("w+b") as handle, uproot.recreate(handle) as file:
        for name, (edges, (sums, squares)) in histograms.items():
            axis = identify.to_TAxis("xaxis", "", len(sums), edges[0], edges[-1], np.asarray(edges, np.float64))
            centres, total = (edges[1:] + edges[:-1]) / 2, squares.sum()
            statistics = sums.sum() ** 2 / (total or 1), sums.sum(), total, sums @ centres, sums @ centres**2
            file[name] = identify.to_TH1x(
                name.rpartition("/")[2], name, np.pad(sums, 1), *statistics, np.pad(squares, 1), axis
            )

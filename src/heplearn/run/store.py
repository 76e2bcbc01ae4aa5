"""Trained models with all that scoring needs, and their form on disk: JSON and arrays, never a pickle."""

import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing, suggest
from heplearn.events.graphs import Graphs, Level
from heplearn.events.inputs import Data, Feature, Layout, Objects
from heplearn.events.splits import fold_numbers, row_keys
from heplearn.models.encoding import Encoding
from heplearn.models.trained_net import TrainedNet
from heplearn.program import Program, Scorer, Step, run_by_fold

FORMAT = 1
MOST_BYTES, MOST_JSON_BYTES = 4 << 30, 64 << 20


class Parts(NamedTuple):
    """With `networks`, each fold's program only finishes its network's outputs."""

    programs: list[Program]
    router: Program | None = None
    networks: Sequence[TrainedNet] = ()


@dataclass
class StoredModel:
    """One model: a program for each fold, from the first `inputs` raw feature values to scores.

    An event's fold follows from its id, or from the result of `router` if there is one. A foreign
    estimator has no programs, and has `scorers` only in the process that trained it.
    """

    kind: str
    meaning: str
    priors: list[float] | None
    inputs: int
    load: Callable[[], Parts]
    scorers: list[Scorer] = field(default_factory=list)

    @cached_property
    def _loaded(self) -> Parts:
        return self.load()

    def __getstate__(self) -> dict[str, Any]:
        """A worker may not see the run's folder."""
        return vars(self) | {"_loaded": self._loaded, "load": None}

    @property
    def programs(self) -> list[Program]:
        return self._loaded.programs

    @property
    def router(self) -> Program | None:
        return self._loaded.router

    @property
    def networks(self) -> Sequence[TrainedNet]:
        return self._loaded.networks

    @property
    def level(self) -> Level:
        return self.networks[0].level if self.networks else "graph"

    def routes(self, x: Array, ids: Array | None) -> Array:
        """Return the numbers whose remainders are the folds."""
        if self.router:
            return self.router.run(x)[:, 0].astype(np.uint64)
        assert ids is not None
        return ids

    def score(self, x: Array, ids: Array | None, objects: Objects | None = None) -> Array:
        """Score each event, or each of its nodes or edges, with the model that never saw its fold."""
        if self.networks:
            fold = fold_numbers(self.routes(x, ids), len(self.networks)) if self.networks[1:] else np.zeros(len(x))
            each = fold[objects.owners(self.level)] if isinstance(objects, Graphs) else fold
            scores = np.empty((len(each), self.programs[0].output.width))
            for k, (network, finish) in enumerate(zip(self.networks, self.programs, strict=True)):
                if (each == k).any():
                    scores[each == k] = finish.run(network.run(Data(x, objects), np.flatnonzero(fold == k)))
            return scores
        scorers = self.scorers or [program.run for program in self.programs]
        return scorers[0](x, None) if len(scorers) == 1 else run_by_fold(scorers, x, self.routes(x, ids))


@dataclass
class Trained:
    """`outputs` names the columns of scores.

    `arrays` holds `seen`, the sorted keys of the rows that training saw when there are no folds, and
    `reference`, the raw features of some events (see `study.reference`). `features` end with those that only
    some models take; `seen` leaves these out, and is keyed on the first `keyed` features.
    `facts` is plain data that only one task has.
    """

    task: str
    classes: list[str]
    outputs: list[str]
    features: list[Feature]
    missing: list[float]
    cut: str | None
    event_id: str | None
    folds: int | None
    best: str
    models: dict[str, StoredModel]
    arrays: dict[str, Array]
    keyed: int = 0
    spectators: dict[str, str] = field(default_factory=dict)
    sample_weights: dict[str, str] = field(default_factory=dict)
    layout: Layout | None = None
    hit_key: str | None = None
    rows: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def plain(
        cls, task: str, features: list[Feature], outputs: list[str], models: dict[str, StoredModel], **more: Any
    ) -> "Trained":
        """Return a run with no classes or folds, whose first model is the best unless `more` names another."""
        keys: dict[str, Any] = {"missing": [], "cut": None, "best": next(iter(models)), "arrays": {}} | more
        return cls(task, [], outputs, features, event_id=None, folds=None, models=models, **keys)

    def representation(self, data: Data) -> Array:
        """Return what events are compared by: the best model's learnt representation, or the encoded features."""
        if "representation" in self.arrays:
            return self.model(None).networks[0].run(data, representation=True)
        return self._encoding.run(data.x[:, : self.keyed])

    def reference_representation(self, rows: Array) -> Array:
        stored = self.arrays.get("representation")
        return self.representation(Data(self.arrays["reference"][rows])) if stored is None else stored[rows]

    @cached_property
    def _encoding(self) -> Program:
        return Encoding(self.features[: self.keyed], self.missing).program

    def was_seen(self, x: Array) -> Array:
        """Mark rows whose features are those of a training or validation event; with folds, none."""
        if (seen := self.arrays.get("seen")) is None:
            return np.zeros(len(x), bool)
        keys = row_keys(x[:, : self.keyed])
        order, found = np.argsort(keys), np.empty(len(keys), bool)  # sorted, the search stays in cache
        found[order] = seen[np.minimum(np.searchsorted(seen, keys[order]), len(seen) - 1)] == keys[order]
        return found

    def model(self, name: str | None, stored_only: bool = False) -> StoredModel:
        name = name or self.best
        if name not in self.models:
            raise InputError(f"the run has no model {name!r}. {suggest(name, self.models)}")
        if not self.models[name].programs and (stored_only or not self.models[name].scorers):
            stored = [other for other, model in self.models.items() if model.programs]
            raise InputError(
                f"model {name!r} is a foreign estimator, which a run compares but cannot store. "
                f"Name a stored one with --model: {listing(stored) or 'there is none'}."
            )
        return self.models[name]

    def save(self, run: Path) -> None:
        folder = run / "models"
        folder.mkdir()
        manifest = {"format": FORMAT} | {key: getattr(self, key) for key in _PLAIN_KEYS}
        manifest["features"] = [asdict(feature) for feature in self.features]
        manifest["models"] = {
            name: {
                "kind": model.kind,
                "meaning": model.meaning,
                "priors": model.priors,
                "inputs": model.inputs,
            }
            for name, model in self.models.items()
        }
        write_json(folder / "_manifest.json", manifest)
        _save_arrays(folder / "_events.npz", self.arrays)
        for name, model in self.models.items():
            _save_model(folder, name, model)

    @classmethod
    def load(cls, run: Path) -> "Trained":
        folder = run / "models"
        if not (folder / "_manifest.json").is_file():
            raise InputError(
                f"{run} is not a run: it has no models/_manifest.json. Give the folder that `train` wrote."
            )
        with damaged(run):
            manifest = read_json(folder / "_manifest.json")
            if manifest["format"] > FORMAT:
                raise InputError(
                    f"{run} has run format {manifest['format']}, and this heplearn reads up to {FORMAT}. "
                    "Upgrade heplearn."
                )
            models = {
                name: StoredModel(**facts, load=partial(_load_model, run, name, manifest))
                for name, facts in manifest["models"].items()
            }
            return cls(
                **{key: manifest[key] for key in _PLAIN_KEYS},
                features=[Feature(**feature) for feature in manifest["features"]],
                models=models,
                arrays=_load_arrays(folder / "_events.npz"),
            )


_PLAIN_KEYS = (
    "task",
    "classes",
    "outputs",
    "missing",
    "cut",
    "event_id",
    "folds",
    "best",
    "keyed",
    "spectators",
    "sample_weights",
    "layout",
    "hit_key",
    "rows",
    "facts",
)


def _save_model(folder: Path, name: str, model: StoredModel) -> None:
    arrays: dict[str, Array] = {}

    def kept(array: Array) -> str:
        arrays[key := str(len(arrays))] = array
        return key

    def listed(program: Program) -> dict[str, Any]:
        steps = [[step.operation, step.args, {key: kept(a) for key, a in step.data.items()}] for step in program.steps]
        return {"width": program.width, "steps": steps}

    description = {
        "programs": [listed(program) for program in model.programs],
        "router": model.router and listed(model.router),
        "networks": [
            {"spec": net.spec, "leaves": [kept(leaf) for leaf in net.leaves]}
            | {"prepare": {role: listed(program) for role, program in net.prepare.items()}}
            for net in model.networks
        ],
    }
    (folder / f"{name}.json").write_text(json.dumps(description), encoding="utf-8")
    _save_arrays(folder / f"{name}.npz", arrays)


def _load_model(run: Path, name: str, manifest: dict[str, Any]) -> Parts:
    def program(listed: dict[str, Any]) -> Program:
        steps = [
            Step(op, tuple(args), {key: arrays[a] for key, a in data.items()}) for op, args, data in listed["steps"]
        ]
        return Program(listed["width"], np.float32, steps)

    with damaged(run):
        stem = Path(name).name
        arrays, description = _load_arrays(run / "models" / f"{stem}.npz"), read_json(run / "models" / f"{stem}.json")
        networks = [
            TrainedNet(
                net["spec"], [arrays[a] for a in net["leaves"]], {k: program(p) for k, p in net["prepare"].items()}
            )
            for net in description["networks"]
        ]
        programs, router = (
            list(map(program, description["programs"])),
            description["router"] and program(description["router"]),
        )
        fits_folds = router or len(programs) in (0, manifest["folds"] or 1)
        if not fits_folds or any(one.output.width != len(manifest["outputs"]) for one in programs):
            raise ValueError(f"model {name!r} does not match the manifest")
        for network in networks:
            _ = network.net  # checks the arrays' shapes
        return Parts(programs, router, networks)


def _save_arrays(path: Path, arrays: dict[str, Array]) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def _load_arrays(path: Path) -> dict[str, Array]:
    with path.open("rb") as handle, np.load(handle, allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > MOST_BYTES:
            raise ValueError(f"{path.name} unpacks to more than the limit of {MOST_BYTES >> 30} GB")
        return dict(archive)


@contextmanager
def damaged(run: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        AttributeError,
        EOFError,
        MemoryError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{run}: the run is damaged or incomplete ({error}). Copy it again, whole.") from error


def read_json(path: Path) -> Any:
    if path.stat().st_size > MOST_JSON_BYTES:
        raise ValueError(f"{path.name} is over the limit of {MOST_JSON_BYTES >> 20} MB")
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, data: Any) -> None:
    path.write_text(json.dumps(jsonable(data), indent=1, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")


def jsonable(data: Any) -> Any:
    """Return plain data in which an undefined figure is None."""
    if isinstance(data, np.ndarray | np.generic):
        data = data.tolist()
    if isinstance(data, dict):
        return {key: jsonable(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [jsonable(value) for value in data]
    return None if isinstance(data, float) and not np.isfinite(data) else data

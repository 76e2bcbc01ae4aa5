"""Trained models with all that scoring needs, and their form on disk: JSON and arrays, never a pickle."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing, suggest
from heplearn.events.features import Feature
from heplearn.events.splits import row_keys
from heplearn.program import Program, Scorer, Step, run_by_fold

FORMAT = 1
MOST_BYTES = 4 << 30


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
    load: Callable[[], tuple[list[Program], Program | None]]
    scorers: list[Scorer] = field(default_factory=list)

    @cached_property
    def _loaded(self) -> tuple[list[Program], Program | None]:
        return self.load()

    @property
    def programs(self) -> list[Program]:
        return self._loaded[0]

    @property
    def router(self) -> Program | None:
        return self._loaded[1]

    def routes(self, x: Array, ids: Array | None) -> Array:
        """Return the numbers whose remainders are the folds."""
        if self.router:
            return self.router.run(x)[:, 0].astype(np.uint64)
        assert ids is not None
        return ids

    def score(self, x: Array, ids: Array | None) -> Array:
        """Score each event with the model that never saw its fold."""
        scorers = self.scorers or [program.run for program in self.programs]
        return scorers[0](x, None) if len(scorers) == 1 else run_by_fold(scorers, x, self.routes(x, ids))


@dataclass
class Trained:
    """`outputs` names the columns of scores.

    `arrays` holds `seen`, the sorted keys of the rows that training saw when there are no folds, and
    `reference`, the raw features of some events (see `study.reference`). `features` end with those that only
    some models take; `seen` leaves these out, and is keyed on the first `keyed` features.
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

    def was_seen(self, x: Array) -> Array:
        """Mark rows whose features are those of a training or validation event; with folds, none."""
        if (seen := self.arrays.get("seen")) is None:
            return np.zeros(len(x), bool)
        keys = row_keys(x[:, : self.keyed])
        return seen[np.minimum(np.searchsorted(seen, keys), len(seen) - 1)] == keys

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
)


def _save_model(folder: Path, name: str, model: StoredModel) -> None:
    programs = {str(k): program for k, program in enumerate(model.programs)}
    programs |= {"router": model.router} if model.router else {}
    arrays = {
        f"{role}.{i}.{key}": array
        for role, program in programs.items()
        for i, step in enumerate(program.steps)
        for key, array in step.data.items()
    }
    steps = {
        role: [[step.operation, step.args, list(step.data)] for step in program.steps]
        for role, program in programs.items()
    }
    (folder / f"{name}.json").write_text(json.dumps(steps), encoding="utf-8")
    _save_arrays(folder / f"{name}.npz", arrays)


def _load_model(run: Path, name: str, manifest: dict[str, Any]) -> tuple[list[Program], Program | None]:
    with damaged(run):
        stem, programs = Path(name).name, {}
        arrays = _load_arrays(run / "models" / f"{stem}.npz")
        for role, listed in read_json(run / "models" / f"{stem}.json").items():
            steps = [
                Step(operation, tuple(args), {key: arrays[f"{role}.{i}.{key}"] for key in keys})
                for i, (operation, args, keys) in enumerate(listed)
            ]
            programs[role] = Program(manifest["models"][name]["inputs"], np.float32, steps)
        router = programs.pop("router", None)
        folds = [programs[str(k)] for k in range(len(programs))]
        fits_folds = router or len(folds) in (0, manifest["folds"] or 1)
        if not fits_folds or any(program.output.width != len(manifest["outputs"]) for program in folds):
            raise ValueError(f"model {name!r} does not match the manifest")
        return folds, router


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
        AttributeError,
        EOFError,
        MemoryError,
        RecursionError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"{run}: the run is damaged or incomplete ({error}). Copy it again, whole.") from error


def read_json(path: Path) -> Any:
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

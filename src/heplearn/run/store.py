"""Trained models on disk: JSON and arrays, never a pickle."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.inputs import Feature
from heplearn.models.trained_net import TrainedNet
from heplearn.program import Program, Step
from heplearn.run.json_file import read_json, write_json
from heplearn.run.trained import Parts, StoredModel, Trained

FORMAT = 1
MOST_BYTES = 4 << 30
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


def save_trained(trained: Trained, run: Path) -> None:
    folder = run / "models"
    folder.mkdir()
    manifest = {"format": FORMAT} | {key: getattr(trained, key) for key in _PLAIN_KEYS}
    manifest["features"] = [asdict(feature) for feature in trained.features]
    manifest["models"] = {
        name: {
            "kind": model.kind,
            "meaning": model.meaning,
            "priors": model.priors,
            "inputs": model.inputs,
        }
        for name, model in trained.models.items()
    }
    write_json(folder / "_manifest.json", manifest)
    _save_arrays(folder / "_events.npz", trained.arrays)
    for name, model in trained.models.items():
        _save_model(folder, name, model)


def load_trained(run: Path) -> Trained:
    folder = run / "models"
    if not (folder / "_manifest.json").is_file():
        raise InputError(f"{run} is not a run: it has no models/_manifest.json. Give the folder that `train` wrote.")
    with damaged(run):
        manifest = read_json(folder / "_manifest.json")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{run} has run format {manifest['format']}, and this heplearn reads up to {FORMAT}. Upgrade heplearn."
            )
        models = {
            name: StoredModel(**facts, load=partial(_load_model, run, name, manifest))
            for name, facts in manifest["models"].items()
        }
        return Trained(
            **{key: manifest[key] for key in _PLAIN_KEYS},
            features=[Feature(**feature) for feature in manifest["features"]],
            models=models,
            arrays=_load_arrays(folder / "_events.npz"),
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

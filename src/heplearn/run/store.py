"""Trained models on disk: JSON and arrays, never a pickle."""

import io
import json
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
from heplearn.reads import stamp
from heplearn.run.folder import MANIFEST, MOST_ARCHIVE_BYTES, RunFolder, damaged
from heplearn.run.json_file import read_json, write_json
from heplearn.run.trained import Parts, StoredModel, Trained

FORMAT = 2
EVENTS = "models/_events.npz"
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
    """Write `models/`. The run is whole once `tie_files` has followed."""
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
    write_json(run / MANIFEST, manifest)
    _save_arrays(run / EVENTS, trained.arrays)
    for name, model in trained.models.items():
        _save_model(folder, name, model)


def model_files(name: str) -> tuple[str, str]:
    return f"models/{Path(name).name}.json", f"models/{Path(name).name}.npz"


def open_run(run: Path) -> tuple[Trained, RunFolder]:
    """The models' files are read at once, so that they outlast the folder, and each is unpacked when first used."""
    if not (run / MANIFEST).is_file():
        raise InputError(f"{run} is not a run: it has no {MANIFEST}. Give the folder that `train` wrote.")
    with damaged(run):
        at_first, manifest = stamp(run / MANIFEST), read_json(run / MANIFEST)
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{run} has run format {manifest['format']}, and this heplearn reads up to {FORMAT}. Upgrade heplearn."
            )
        folder = RunFolder.of(run, manifest)
        if stamp(run / MANIFEST) != at_first:
            raise InputError(f"{run} was replaced while it was being opened. Try again.")
        folder.protect()
        if manifest["format"] == 1:  # it was trained, and blinded, with cuts that took sentinels for numbers
            manifest["facts"] |= {"cuts_see_sentinels": True}
        files = [file for name in manifest["models"] for file in model_files(name)]
        held = {file: folder.read(file) for file in files if folder.has(file)}
        models = {
            name: StoredModel(**facts, load=partial(_load_model, folder, held, name, manifest))
            for name, facts in manifest["models"].items()
        }
        trained = Trained(
            **{key: manifest[key] for key in _PLAIN_KEYS},
            features=[Feature(**feature) for feature in manifest["features"]],
            models=models,
            arrays=_load_arrays(folder.read(EVENTS)),
        )
    return trained, folder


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


def _load_model(folder: RunFolder, held: dict[str, bytes], name: str, manifest: dict[str, Any]) -> Parts:
    def program(listed: dict[str, Any]) -> Program:
        steps = [
            Step(op, tuple(args), {key: arrays[a] for key, a in data.items()}) for op, args, data in listed["steps"]
        ]
        return Program(listed["width"], np.float32, steps)

    with damaged(folder.path):
        text, archive = (held.get(file) or folder.read(file) for file in model_files(name))
        arrays, description = _load_arrays(archive), json.loads(text)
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


def _load_arrays(content: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > MOST_ARCHIVE_BYTES:
            raise ValueError(f"an archive unpacks to more than the limit of {MOST_ARCHIVE_BYTES >> 30} GB")
        return dict(archive)

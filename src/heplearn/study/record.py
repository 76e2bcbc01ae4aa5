"""Writes what a run holds, other than its report."""

import platform
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

import heplearn
from heplearn.run.config import Config
from heplearn.run.store import Trained, jsonable, write_json
from heplearn.study.results import Results
from heplearn.study.reweighting import Reweighting

_LIBRARIES = ("numpy", "jax", "lightgbm", "scikit-learn", "uproot", "awkward", "pyarrow")


def config_text(config: Config) -> str:
    """Return a settled config as YAML from which the study can be run again."""

    def listed(named: dict[str, str]) -> list[Any]:
        return [name if name == text else {name: text} for name, text in named.items()]

    data: dict[str, Any] = config.model_dump(exclude_none=True, exclude={"exclude", "models"}) | {
        "event_id": config.event_id
    }
    data |= {key: listed(data[key]) for key in ("features", "spectators", "target") if key in data}
    dumper = type("Dumper", (yaml.SafeDumper,), {})
    yaml.add_representer(None, lambda own, value: own.represent_str(repr(value)), dumper)
    return str(
        yaml.dump(jsonable(data | {"models": config.models}), Dumper=dumper, sort_keys=False, allow_unicode=True)
    )


def write_run(results: Results | Reweighting, trained: Trained, folder: Path) -> None:
    trained.save(folder)
    (folder / "config.yaml").write_text(config_text(results.config), encoding="utf-8")
    write_json(folder / "metrics.json", results.metrics())
    pq.write_table(results.score_table(), folder / "scores.parquet", use_dictionary=["sample", "file", "part", "label"])
    provenance = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"heplearn": heplearn.__version__, "python": platform.python_version()}
        | {name: version(name) for name in _LIBRARIES},
        "platform": f"{platform.system()} {platform.machine()}",
        "inputs": [asdict(file) for file in results.events.files],
    }
    write_json(folder / "provenance.json", provenance)

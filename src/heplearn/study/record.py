"""Writes what a run holds, other than its report."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from heplearn.run.config import Config
from heplearn.run.folder import CONFIG, SCORES
from heplearn.run.json_file import jsonable
from heplearn.run.provenance import write_provenance
from heplearn.run.store import save_trained
from heplearn.study.fit_inputs import write_fit_inputs
from heplearn.study.score_table import write_scores


def config_text(config: Config) -> str:
    """Return a settled config as YAML from which the study can be run again."""

    def listed(named: dict[str, str]) -> list[Any]:
        return [name if name == text else {name: text} for name, text in named.items()]

    data: dict[str, Any] = config.model_dump(exclude_none=True, exclude={"exclude", "models"}) | {
        "event_id": config.event_id
    }
    data |= {"memory": int(config.memory)} if config.memory else {}
    data |= {key: listed(data[key]) for key in ("features", "conditions", "spectators", "target") if key in data}
    data = {key: value for key, value in data.items() if key in ("features", "event_id") or value not in ([], {})}
    dumper = type("Dumper", (yaml.SafeDumper,), {})
    yaml.add_representer(None, lambda own, value: own.represent_str(repr(value)), dumper)
    return str(
        yaml.dump(jsonable(data | {"models": config.models}), Dumper=dumper, sort_keys=False, allow_unicode=True)
    )


def write_run(results: Any, folder: Path) -> None:
    save_trained(results.trained(), folder)
    (folder / CONFIG).write_text(config_text(results.config), encoding="utf-8")
    if totals := getattr(results, "totals", None):
        shutil.move(totals.scratch.path / SCORES, folder)
    elif results.score_table:
        write_scores(folder / SCORES, [results.score_table()])
    write_provenance(folder, [asdict(file) for file in results.events.files])
    if analysis := getattr(results, "analysis", None):
        write_fit_inputs(analysis, folder)

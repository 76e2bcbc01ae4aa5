"""JSON files, and results in a form that they can hold."""

import json
from pathlib import Path
from typing import Any

import numpy as np

MOST_JSON_BYTES = 64 << 20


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

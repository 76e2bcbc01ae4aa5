"""JSON files, and results in a form that they can hold."""

import json
from pathlib import Path
from typing import Any

import numpy as np

MOST_JSON_BYTES = 64 << 20


def read_json(path: Path) -> Any:
    return json.loads(read_within(path, MOST_JSON_BYTES))


def read_within(path: Path, most_bytes: int) -> bytes:
    if path.stat().st_size > most_bytes:
        raise ValueError(f"{path.name} is over the limit of {most_bytes >> 20:,} MB")
    return path.read_bytes()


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

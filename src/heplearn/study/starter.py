"""A first config for some files, for the user to finish."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from heplearn.events.source import Source
from heplearn.study import columns

_LABEL_COLUMNS = ("label", "class", "signal", "is_signal", "issignal", "target", "y")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _guess_label(source: Source) -> str:
    assert source.path is not None
    for name in (source.table or "", source.path.name):
        if re.search(r"(?i:b(ac)?kg|^bg)|^TreeB$", name):
            return "background"
        if re.search(r"(?i:sig)|^TreeS$", name):
            return "signal"
    return ""


def starter_config(sources: Sequence[Source], folder: Path) -> str:
    guesses = [_guess_label(source) for source in sources]
    label = None if all(guesses) else next(filter(None, map(sources[0].find, _LABEL_COLUMNS)), None)
    lines = ["# Paths are relative to this file. An event counts as weight x scale.", "samples:"]
    for source, guess in zip(sources, guesses, strict=True):
        assert source.path is not None
        lines.append(
            "  - files: "
            f"{_quoted(os.path.relpath(source.path, folder) if isinstance(source.path, Path) else str(source.path))}"
        )
        lines += [f"    tree: {_quoted(source.table)}"] if source.table else []
        lines += [] if label else [f"    label: {guess}  # signal, background, or the name of a class"]
        weights = columns.likeliest_weights(name for name, column in source.columns.items() if column.is_scalar)
        lines += [f"    weight: {_quoted(weights[0])}  # a guess: check it"] if weights else []
    lines.append(f"label: {_quoted(label)}" if label else "# label: COLUMN   # if a column holds the labels")
    lines += ["# target: COLUMN  # for regression, in place of labels", '# cut: "x > 0"', "# missing: [-999]"]
    if event_id := columns.find_event_id(sources):
        lines.append(f"event_id: {_quoted(event_id)}")
    names, _ = columns.default_features(sources, {label or "": "the label"}, [])
    lines.append("# Without `features`, these columns are used, less any that is constant or gives the label away.")
    lines += ["# features:", *(f"#   - {_quoted(name)}" for name in names)]
    return "\n".join(lines) + "\n"

"""What the benchmarks share: options, the classification tasks, timing and tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import heplearn as hl

TASKS = ("magic", "higgs", "atlas", "dark_matter")
FOLDS = 5
HERE = Path(__file__).resolve().parent


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=HERE.parents[1] / "shared" / "data", help="the public data sets")
    parser.add_argument("--root-python", help="a Python that can import ROOT; without it TMVA is left out")
    parser.add_argument("--only", nargs="*", help="run just these cases")
    parsed = parser.parse_args()
    parsed.data = parsed.data.resolve()
    parsed.scratch_folder = tempfile.TemporaryDirectory()
    parsed.scratch = Path(parsed.scratch_folder.name)
    return parsed


def task(name: str, data: Path) -> pd.DataFrame:
    """Return features f0, f1, ..., with `label`, `weight`, and an `event` number that sets the fold."""
    if name == "magic":
        events = hl.read(data / "magic" / "magic04.csv.gz")
        label, weight = events.pop("class") == "g", 1.0
    elif name == "higgs":
        events = hl.read([f"{data}/uci_higgs/Higgs_data.root:{tree}_tree" for tree in ("sig", "bkg")])
        label, weight = events.pop("Type"), 1.0
    elif name == "atlas":
        events = hl.read(data / "atlas_higgs_2014" / "*.csv.gz")
        label, weight, events = events.Label == "s", events.Weight, events.filter(regex="^(DER|PRI)_")
    else:
        processes = [f"DM_{mass}" for mass in (200, 300, 400, 500)], ["ZZ", "WZ", "Z+jets", "Non-resonant_ll"]
        sides = [hl.read([data / "atlas_dark_matter" / f"{one}.csv" for one in side]) for side in processes]
        events = pd.concat(sides, ignore_index=True)
        label, weight = events.index < len(sides[0]), events.pop("totalWeight")
    table = events.astype(np.float32).set_axis([f"f{i}" for i in range(events.shape[1])], axis=1)
    table = table.assign(label=np.asarray(label, int), weight=weight)
    return table.assign(event=np.random.default_rng(0).permutation(len(table))).sort_values("event", ignore_index=True)


def fold_aucs(table: pd.DataFrame, scores: Any) -> list[float]:
    folds = table.assign(score=np.asarray(scores)).groupby(table.event % FOLDS)
    return [hl.metrics.auc(fold.label, fold.score, fold.weight) for _, fold in folds]


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Return the shortest time of some runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def command(*args: object, **environment: str) -> tuple[float, float]:
    """Run heplearn as a new process. Return its seconds, and its peak memory in GB."""
    # Through a small parent, since a child's peak counts the memory of the process that started it.
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-9)"
    )
    words = [sys.executable, "-c", watcher, sys.executable, "-m", "heplearn", *map(str, args)]
    seconds, memory = subprocess.check_output(words, env=os.environ | environment).split()
    return float(seconds), float(memory)


def simulated(count: int, features: int, seed: int, label: int | None = None) -> dict[str, np.ndarray]:
    """Return features f0, f1, ... in which the classes differ by a shift, a width and a correlation."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count, dtype=np.int8) if label is None else np.full(count, label, np.int8)
    x = rng.standard_normal((features, count), np.float32)
    x[0] += 0.5 * y
    x[1] *= 1 + 0.3 * y
    x[2] += 0.5 * y * x[3]
    return {f"f{i}": own for i, own in enumerate(x)} | {"label": y}


def tmva(settings: argparse.Namespace, *args: object) -> Any:
    """Run a job of tmva_peer.py, and return what it found."""
    words = [settings.root_python, HERE / "tmva_peer.py", *map(str, args)]
    path = f"{Path(settings.root_python).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(words, check=True, cwd=settings.scratch, capture_output=True, env=os.environ | {"PATH": path})
    return json.loads((settings.scratch / "tmva.json").read_text())


def save_for_tmva(table: pd.DataFrame, path: Path) -> Path:
    np.savez(path, x=table.filter(regex=r"^f\d").to_numpy(), y=table.label, w=table.weight, fold=table.event % FOLDS)
    return path


def row(cells: Iterable[object]) -> None:
    print(
        "| "
        + " | ".join(f"{cell:.{4 if cell < 1e4 else 6}g}" if isinstance(cell, float) else str(cell) for cell in cells)
        + " |",
        flush=True,
    )


def header(*cells: str) -> None:
    print()
    row(cells)
    row(["---"] * len(cells))

"""The files of a simulated search: events, pseudo-data, and two configs."""

from importlib import resources
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from heplearn.demo.simulation import simulate
from heplearn.events.write import write_table

# Events to generate, and the events that those stand for in the data.
_PROCESSES = {"signal": (12_000, 42), "continuum": (30_000, 7500), "fakes": (12_000, 1800)}
_CONFIGS = ("study.yaml", "analysis.yaml")


def write_demo(folder: Path) -> None:
    rng, observed = np.random.default_rng(9), []
    for number, (process, (count, expected)) in enumerate(_PROCESSES.items()):
        events, total = simulate(process, count, np.random.default_rng(number))
        write_table(folder / f"{process}.root", [events], "Events")
        with (folder / f"{process}.root").open("r+b") as handle, uproot.update(handle) as file:
            file.mktree("Runs", {"genEventSumw": np.float64}).extend({"genEventSumw": np.array([total])})
        observed.append(ak.Array(simulate(process, rng.poisson(expected * count / total), rng, is_data=True)[0]))
    data = ak.concatenate(observed)
    data = data[rng.permutation(len(data))]
    write_table(
        folder / "data.root",
        [{name: data[name] for name in data.fields} | {"event": np.arange(len(data), dtype=np.uint64)}],
        "Events",
    )
    for name in _CONFIGS:
        (folder / name).write_bytes(resources.files(__name__).joinpath(name).read_bytes())

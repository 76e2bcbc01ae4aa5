"""Writes an analysis's histograms as a ROOT file, and as workspaces for pyhf."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.run.analysis import NOMINAL
from heplearn.run.json_file import write_json
from heplearn.study.nuisances import nuisance_parameters
from heplearn.study.templates import Analysis, Process, Stack


def write_fit_inputs(analysis: Analysis, run: Path) -> None:
    from heplearn.events.formats.root import write_histograms

    (folder := run / "fit").mkdir()
    names = _file_names(one.name for one in next(iter(analysis.scores.values())).processes)
    histograms: dict[str, tuple[Array, Array]] = {}
    for region, stacks in analysis.stacks.items():
        for output in analysis.outputs:
            stack, place = stacks[output], region if len(analysis.outputs) == 1 else f"{region}/{_plain(output)}"
            sums = {f"{names[one.name]}/{name}": own for one in stack.processes for name, own in one.sums.items()}
            sums |= {} if stack.data is None else {f"data/{NOMINAL}": stack.data}
            histograms |= {f"{place}/{name}": (stack.edges, own) for name, own in sums.items()}
    write_histograms(folder / "histograms.root", histograms)
    for signal, name in _file_names(analysis.signals if analysis.channels else ()).items():
        suffix = f"_{name}" if len(analysis.signals) > 1 else ""
        write_json(folder / f"workspace{suffix}.json", _workspace(analysis, signal, names))


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_+-]", "_", name)[:100]


def _file_names(given: Iterable[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for original in given:
        name = _plain(original)
        while name.lower() in ("data", *map(str.lower, names.values())):
            name += "_"
        names[original] = name
    return names


def _workspace(analysis: Analysis, signal: str, names: dict[str, str]) -> dict[str, Any]:
    channels, observations = [], []
    for region in analysis.channels:
        stack = analysis.scores[region].only(analysis.signals[signal])
        used = [*_standing(stack, is_signal=True), *_standing(stack, is_signal=False)]
        samples = [
            {
                "name": names[one.name],
                "data": one.nominal,
                "modifiers": list(_modifiers(one, region, analysis)),
            }
            for one in used
        ]
        channels.append({"name": region, "samples": samples})
        observations.append({"name": region, "data": _observed(stack)})
    # So that the limit of a weak signal is in range.
    reach = max(10.0, 30 / max(analysis.significance(signal).value, 1e-9))
    config = {"poi": "mu", "parameters": [{"name": "mu", "inits": [1.0], "bounds": [[0.0, reach]]}]}
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "search", "config": config}],
    }


def _standing(stack: Stack, is_signal: bool) -> list[Process]:
    """Return the signals, or the backgrounds, as samples that a fit can scale.

    One whose yield is negative, as for interference or a subtraction, or that only a variation brings into the
    region, is added to the largest. If that leaves a negative bin, all are added up.
    """
    side = [one for one in stack.processes if one.is_signal == is_signal]
    filled = [one for one in side if any(sums.any() for sums in one.sums.values())] or side[:1]
    largest = max(filled, key=lambda one: one.nominal.sum())
    guests = [one for one in filled if one is not largest and not (one.nominal.sum() > 0 and _is_never_negative(one))]
    host = reduce(Process.plus, guests, largest)
    if guests and not _is_never_negative(host):
        return [reduce(Process.plus, [one for one in filled if one is not largest], largest)]
    return [host if one is largest else one for one in filled if not any(one is guest for guest in guests)]


def _is_never_negative(process: Process) -> bool:
    return all(sums[0].min() >= 0 for sums in process.sums.values())


def _observed(stack: Stack) -> Array:
    """Where no data may be shown, the expected background stands in for it."""
    return (stack.total(False) if stack.data is None else stack.data)[0]


def _modifiers(process: Process, region: str, analysis: Analysis) -> Iterator[dict[str, Any]]:
    def modifier(name: str, kind: str, data: Any) -> dict[str, Any]:
        return {"name": name, "type": kind, "data": data}

    nominal, uncertainty = process.nominal, analysis.config.significance.uncertainty
    if process.is_signal:
        yield modifier("mu", "normfactor", None)
    else:
        yield modifier(f"staterror_{region}", "staterror", np.sqrt(process.variance))
        if uncertainty:
            yield modifier("background_norm", "normsys", {"hi": 1 + uncertainty, "lo": 1 / (1 + uncertainty)})
    for name, sides in nuisance_parameters(list(analysis.config.variations)).items():
        if not any(side in process.sums for side in sides):
            continue
        up, down = (process.sums.get(side, process.sums[NOMINAL])[0] for side in (sides[0], sides[-1]))
        is_positive = min(nominal.sum(), up.sum(), down.sum()) > 0
        high, low = (own.sum() / nominal.sum() if is_positive else 1.0 for own in (up, down))
        up, down = up / high, down / low
        if len(sides) == 1:
            low, down = 1 / high, np.maximum(2 * nominal - up, 0)
            down *= nominal.sum() / down.sum() if is_positive else 1
        if not np.allclose([high, low], 1, rtol=1e-9):
            yield modifier(name, "normsys", {"hi": high, "lo": low})
        if not np.allclose([up, down], nominal, rtol=1e-9, atol=0):
            yield modifier(name, "histosys", {"hi_data": up, "lo_data": down})

"""The histograms of an analysis, and the figures read from them. A histogram is the two rows Σw and Σw²."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics import Estimate
from heplearn.metrics.significance import significance_estimate
from heplearn.metrics.weighted import quadrature
from heplearn.run.analysis import NOMINAL
from heplearn.run.config import Config
from heplearn.study.figures import entries


@dataclass(frozen=True)
class Process:
    """`sums` has the nominal histogram, and that of each variation that applies."""

    name: str
    is_signal: bool
    sums: dict[str, Array]


class Movement(NamedTuple):
    """A variation's relative change of the yield, and the largest shift of the cumulative shape."""

    yield_change: float
    shape_change: float


@dataclass(frozen=True)
class Stack:
    """One quantity in one region. `data` is None where there is none to show."""

    edges: Array
    processes: list[Process]
    data: Array | None

    def total(self, is_signal: bool, variation: str = NOMINAL) -> Array:
        own = [one.sums.get(variation, one.sums[NOMINAL]) for one in self.processes if one.is_signal == is_signal]
        return sum(own, np.zeros((2, len(self.edges) - 1)))

    def merged(self, kept: Array) -> "Stack":
        """Keep some of the edges. The outer bins take what lies beyond them."""

        def merge(sums: Array) -> Array:
            return np.add.reduceat(sums, np.append(0, kept[1:-1]), axis=1)

        processes = [replace(one, sums={name: merge(own) for name, own in one.sums.items()}) for one in self.processes]
        return Stack(self.edges[kept], processes, None if self.data is None else merge(self.data))

    def movement(self, is_signal: bool, variation: str) -> Movement:
        nominal, varied = (self.total(is_signal, name)[0] for name in (NOMINAL, variation))
        if not nominal.sum() > 0:
            return Movement(math.nan, math.nan)
        shift = (
            np.abs(np.cumsum(varied / varied.sum() - nominal / nominal.sum())).max() if varied.sum() > 0 else math.nan
        )
        return Movement(varied.sum() / nominal.sum() - 1, shift)


def yield_of(sums: Array) -> Estimate:
    return Estimate(float(sums[0].sum()), math.sqrt(sums[1].sum()))


@dataclass(frozen=True)
class Analysis:
    """`stacks` are by region and quantity: the `outputs` of `model`, and the inputs.

    `channels` are the regions of the workspace, and `visible` marks the study's events that blinding would not hide.
    """

    config: Config
    model: str
    outputs: list[str]
    stacks: dict[str, dict[str, Stack]]
    channels: list[str]
    is_blind: bool
    visible: Array
    facts: dict[str, Any]

    @property
    def scores(self) -> dict[str, Stack]:
        """The first output in each region."""
        return {region: own[self.outputs[0]] for region, own in self.stacks.items()}

    @property
    def signals(self) -> list[str]:
        return [one.name for one in next(iter(self.scores.values())).processes if one.is_signal]

    def significance(self, signals: list[str]) -> Estimate:
        """Return the Asimov significance of all bins together, if the background were known exactly."""
        terms = []
        for stack in map(self.scores.__getitem__, self.channels):
            signal = np.sum([one.sums[NOMINAL] for one in stack.processes if one.name in signals], axis=0)
            terms += [
                significance_estimate(yield_of(s), yield_of(b))
                for s, b in zip(signal.T, stack.total(False).T, strict=True)
            ]
        values, errors = np.array(terms).T
        total = quadrature(values)
        return Estimate(total, quadrature(values * errors) / (total or 1))

    def metrics(self) -> dict[str, Any]:
        regions = {
            name: {
                "edges": stack.edges,
                "yields": {one.name: yield_of(one.sums[NOMINAL])._asdict() for one in stack.processes},
                "data": None if stack.data is None else stack.data[0].sum(),
                "variations": {
                    variation: {
                        side: stack.movement(side == "signal", variation)._asdict() for side in ("background", "signal")
                    }
                    for variation in self.config.variations
                },
            }
            for name, stack in self.scores.items()
        }
        fit: dict[str, Any] = {"model": self.model, "channels": self.channels}
        if self.channels:
            fit |= entries("significance", self.significance(self.signals))
            fit["by_signal"] = {name: self.significance([name])._asdict() for name in self.signals}
        return {"blind": self.is_blind, "regions": regions, "fit": fit}

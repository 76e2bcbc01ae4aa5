"""The histograms of an analysis, and the figures read from them. A histogram is the two rows Σw and Σw²."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics import Estimate
from heplearn.metrics.significance import asimov_significance, significance_estimate
from heplearn.metrics.unseen import UNSEEN_EVENTS
from heplearn.metrics.weighted import quadrature
from heplearn.run.analysis import NOMINAL
from heplearn.run.config import Config
from heplearn.study.agreement import Agreement, agreement
from heplearn.study.figures import entries
from heplearn.study.nuisances import nuisance_parameters


@dataclass(frozen=True)
class Process:
    """`sums` has the nominal histogram, and that of each variation that applies.

    `variance` is that of the nominal bins: it counts events and not rows, and allows for heavy events that a bin
    may lack. `one_event` is the typical weight in the whole sample, and `effect` the factor on Σw² for rows that
    share events.
    """

    name: str
    is_signal: bool
    sums: dict[str, Array]
    variance: Array
    one_event: float
    effect: float

    @property
    def nominal(self) -> Array:
        return self.sums[NOMINAL][0]

    @property
    def is_absent(self) -> bool:
        return not self.sums[NOMINAL][1].any()

    def plus(self, other: "Process") -> "Process":
        sums = {
            name: self.sums.get(name, self.sums[NOMINAL]) + other.sums.get(name, other.sums[NOMINAL])
            for name in self.sums | other.sums
        }
        return replace(self, sums=sums, variance=self.variance + other.variance)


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

    def variance(self, is_signal: bool) -> Array:
        return sum((one.variance for one in self.processes if one.is_signal == is_signal), 0 * self.edges[1:])

    def only(self, signals: list[str]) -> "Stack":
        return replace(self, processes=[one for one in self.processes if not one.is_signal or one.name in signals])

    @property
    def unseen_background(self) -> float:
        """The yield that backgrounds with no event here could have."""
        absent = [one.one_event for one in self.processes if one.is_absent and not one.is_signal]
        return math.sqrt(UNSEEN_EVENTS) * max(absent, default=0)

    def background_yield(self) -> Estimate:
        errors = [yield_of(one).error for one in self.processes if not (one.is_signal or one.is_absent)]
        return Estimate(float(self.total(False)[0].sum()), math.hypot(*errors, self.unseen_background))

    def merged(self, kept: Array) -> "Stack":
        """Keep some of the edges. The outer bins take what lies beyond them."""

        def merge(sums: Array) -> Array:
            return np.add.reduceat(sums, np.append(0, kept[1:-1]), axis=-1)

        processes = [
            replace(one, sums={name: merge(sums) for name, sums in one.sums.items()}, variance=merge(one.variance))
            for one in self.processes
        ]
        return Stack(self.edges[kept], processes, None if self.data is None else merge(self.data))

    def movement(self, is_signal: bool, variation: str) -> Movement:
        nominal, varied = (self.total(is_signal, name)[0] for name in (NOMINAL, variation))
        if not nominal.sum() > 0:
            return Movement(math.nan, math.nan)
        shift = (
            np.abs(np.cumsum(varied / varied.sum() - nominal / nominal.sum())).max() if varied.sum() > 0 else math.nan
        )
        return Movement(varied.sum() / nominal.sum() - 1, shift)


def yield_of(process: Process) -> Estimate:
    """A sample with no event could still have the yield of about one."""
    if process.is_absent:
        return Estimate(0.0, math.sqrt(UNSEEN_EVENTS) * process.one_event)
    return Estimate(float(process.nominal.sum()), math.sqrt(process.effect * process.sums[NOMINAL][1].sum()))


@dataclass(frozen=True)
class Analysis:
    """`stacks` are by region and quantity: the `outputs` of `model`, and the inputs.

    `signals` has the processes of each hypothesis. `channels` are the regions of the workspace, and `visible`
    marks the study's events that blinding would not hide.
    """

    config: Config
    model: str
    outputs: list[str]
    stacks: dict[str, dict[str, Stack]]
    signals: dict[str, list[str]]
    channels: list[str]
    is_blind: bool
    visible: Array
    facts: dict[str, Any]

    @property
    def scores(self) -> dict[str, Stack]:
        """The first output in each region."""
        return {region: own[self.outputs[0]] for region, own in self.stacks.items()}

    def significance(self, signal: str) -> Estimate:
        """Return the Asimov significance of all bins together, if the background were known exactly."""
        return binned_significance([self.scores[region].only(self.signals[signal]) for region in self.channels])

    def most_moved(self, region: str, variation: str) -> Stack:
        """Return the region with the one signal that a variation moves most."""
        stacks = [self.scores[region].only(names) for names in self.signals.values()] or [self.scores[region]]
        return max(stacks, key=lambda stack: np.abs(np.nan_to_num(stack.movement(True, variation))).max())

    def is_control(self, region: str) -> bool:
        return region in self.config.regions and self.config.regions[region].control

    def agreement(self, region: str) -> Agreement | None:
        """Only a control region is expected to have no signal."""
        stack = self.scores[region]
        if stack.data is None or (self.signals and not self.is_control(region)):
            return None
        nominal = stack.total(False)[0]
        shifts = [np.outer([1, -1], self.config.significance.uncertainty * nominal)]
        for sides in nuisance_parameters(list(self.config.variations)).values():
            up, down = (stack.total(False, name)[0] - nominal for name in (sides[0], sides[-1]))
            shifts.append(np.array([up, down if len(sides) == 2 else -up]))
        # The data is taken to have as many rows an event as its simulation.
        backgrounds = [one for one in stack.processes if not one.is_signal]
        effect = max(backgrounds, key=lambda one: one.nominal.sum()).effect
        variance = stack.variance(False) + stack.unseen_background**2 * nominal / (nominal.sum() or 1)
        return agreement(stack.data, nominal, variance, shifts, effect)

    def metrics(self) -> dict[str, Any]:
        fit: dict[str, Any] = {"model": self.model, "channels": self.channels}
        if self.channels:
            each = {name: self.significance(name) for name in self.signals}
            fit |= entries("significance", next(iter(each.values()))) if len(each) == 1 else {}
            fit["by_signal"] = {name: estimate._asdict() for name, estimate in each.items()}
            fit["parameters"] = nuisance_parameters(list(self.config.variations))
        return {"blind": self.is_blind, "regions": {name: self._region(name) for name in self.stacks}, "fit": fit}

    def _region(self, name: str) -> dict[str, Any]:
        stack, found = self.scores[name], self.agreement(name)
        return {
            "edges": stack.edges,
            "yields": {one.name: yield_of(one)._asdict() for one in stack.processes},
            "data": None if stack.data is None else stack.data[0].sum(),
            "agreement": found and asdict(found) | {"ratio": found.ratio._asdict()},
            "variations": {
                variation: {
                    "background": stack.movement(False, variation)._asdict(),
                    "signal": self.most_moved(name, variation).movement(True, variation)._asdict(),
                }
                for variation in self.config.variations
            },
        }


def binned_significance(channels: list[Stack]) -> Estimate:
    """The error is that from the number of simulated events."""
    terms, unseen = list[Estimate](), []
    for stack in channels:
        (s, b), variances = (stack.total(side)[0] for side in (True, False)), map(stack.variance, (True, False))
        s_errors, b_errors = map(np.sqrt, variances)
        terms += map(significance_estimate, map(Estimate, s, s_errors), map(Estimate, b, b_errors))
        unseen.append(asimov_significance(s, b * (1 + stack.unseen_background / b.sum())))
    values, errors = np.array(terms).T
    total = quadrature(values)
    from_unseen = total - quadrature(np.concatenate(unseen))
    return Estimate(total, math.hypot(quadrature(values * errors) / (total or 1), from_unseen))

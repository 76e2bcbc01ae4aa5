"""Regions, data and variations: score histograms at full yields, from held-out events."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from heplearn import cluster
from heplearn.arrays import Array, some_rows
from heplearn.cluster import shared, spread
from heplearn.errors import InputError, listing, suggest
from heplearn.events.expression import Expression
from heplearn.events.features import FeatureReader
from heplearn.events.splits import Fold
from heplearn.metrics.binning import bin_edges, fine_edges, populated_bins
from heplearn.parallel import run_jobs, threads
from heplearn.run.analysis import NOMINAL, Fit
from heplearn.run.blinding import Blindfold, Blinding
from heplearn.run.config import Config
from heplearn.run.trained import Trained
from heplearn.run.variation_scope import variation_facts
from heplearn.study.events import Events, FileRead
from heplearn.study.filling import Booking, Filled, Key, fillers_for, regions_of
from heplearn.study.fitting import Scored
from heplearn.study.log import Log
from heplearn.study.opening import Opened
from heplearn.study.score_bins import binned
from heplearn.study.templates import Analysis, Process, Stack
from heplearn.study.yields import design_effects, one_event_weights

MOST_INPUTS = 36


class Analyst:
    """Made before training, when it checks all that it will need."""

    def __init__(self, config: Config, opened: Opened, events: Events, models: list[str], log: Log) -> None:
        self._config, self._events, self._log, self._fit = config, events, log, config.fit or Fit()
        if self._fit.model and self._fit.model not in models:
            raise InputError(f"`fit` names the model {self._fit.model!r}. {suggest(self._fit.model, models)}")
        if events.everything and not config.split.folds:
            raise InputError(
                "histograms of more events than fit in `memory` need folds. Give an `event_id`, such as Entry$."
            )
        bound = [*opened.simulation, *opened.data]
        self._fillers = [filler for number, one in enumerate(bound) for filler in fillers_for(config, one, number)]
        used = set()
        for filler in self._fillers:
            reader = FeatureReader(events.inputs, filler.source, layout=config.layout)
            blindfold = Blindfold(self._blinding(""), filler.source, outputs=events.outputs())
            used |= filler.selection_columns.union(blindfold.columns, *(item.columns for item in reader.expressions))
        for name, variation in config.variations.items():
            if (
                variation.columns
                and not (variation.tree or variation.weight or variation.factor)
                and not {one.casefold() for one in used} & {one.casefold() for one in variation.columns}
            ):
                raise InputError(
                    f"variation {name!r} changes {listing(variation.columns)}, which no feature, cut, region "
                    "or weight uses."
                )
        self._effects = dict(zip(events.samples, design_effects(events).tolist(), strict=True))
        self._one_event = dict(zip(events.samples, one_event_weights(events).tolist(), strict=True))
        self._spectators = [
            name
            for name, own in events.spectators.items()
            if own.dtype != object and _all_have(opened, config.spectators[name])
        ]
        for one in opened.data:  # while blind, a file's size could tell how many events are hidden
            file = FileRead.of(one.sample.name, one.source)
            events.files.append(
                replace(file, entries=one.source.count()) if config.unblind else replace(file, bytes=None)
            )

    def _blinding(self, model: str) -> Blinding:
        """With data, what is not declared a control region is hidden."""
        config = self._config
        hidden, shown = (
            [region.cut for region in config.regions.values() if region.control == side] for side in (False, True)
        )
        return Blinding(config.blind, hidden, shown or ["0"] * (config.has_data and not config.blind), model)

    def analyse(self, trained: Trained, model: str, test: Scored, folds: list[Fold]) -> Analysis:
        config, log, filled = self._config, self._log, Filled()
        booking = self._booking(trained, model, test, folds)
        log.begin("Filling histograms")

        for found in self._fill(booking):
            filled.merge(found)
        processes = self._processes(filled)
        stacks = {
            region: {quantity: self._stack(filled, booking, processes, region, quantity) for quantity in booking.edges}
            for region in regions_of(config)
        }
        is_blind = bool(booking.blinding) and config.has_data
        if is_blind and not any(region.control for region in config.regions.values()):
            log.note("The data appears nowhere, since no region has `control: true`.")
        facts = {"blinding": booking.blinding and asdict(booking.blinding)}
        facts |= variation_facts(config, filled.orders)
        return Analysis(
            config=config,
            model=model,
            outputs=trained.outputs,
            stacks=stacks,
            signals=self._signals(processes),
            channels=self._channels(stacks, filled, trained.outputs[0]),
            is_blind=is_blind,
            visible=np.concatenate(filled.visible),
            facts=facts,
        )

    def _fill(self, booking: Booking) -> Iterator[Filled]:
        """A few files at a time, since each has all the histograms."""
        if cluster.in_use():
            yield from spread(lambda common, filler: filler.fill(common), self._fillers, shared(booking))
            return
        for start in range(0, len(self._fillers), size := 4 * threads()):
            yield from run_jobs([partial(filler.fill, booking) for filler in self._fillers[start : start + size]])

    def _booking(self, trained: Trained, model: str, test: Scored, folds: list[Fold]) -> Booking:
        config, events, is_binary = self._config, self._events, self._events.task == "binary"
        is_signal = events.y[test.rows] == 1 if is_binary else np.zeros(len(test.rows), bool)
        edges = {name: fine_edges(own, is_signal) for name, own in zip(trained.outputs, test.scores.T, strict=True)}
        columns = {name: (events.spectator_features[name], events.spectators[name]) for name in self._spectators}
        columns |= {feature.name: (feature, own) for feature, own in zip(events.features, events.x.T, strict=False)}
        shown = [pair for i, pair in enumerate(columns.values()) if i < MOST_INPUTS or pair[0].is_summary]
        rows = some_rows(np.flatnonzero(events.w), 200_000)
        for feature, own in shown:
            values = own[rows].astype(np.float64)
            words = feature.categories
            edges[f"input {feature.name}"] = (
                np.arange(len(words) + 1) - 0.5
                if words
                else bin_edges(values[~feature.is_gap(values, config.missing)], 400)
            )
        labels, parts = {}, None
        if is_binary and events.kinds:
            signal_kinds = np.unique(events.kinds[1][events.y == 1])
            labels = {name: code in signal_kinds for code, name in enumerate(events.kinds[0])}
        if not config.split.folds:
            seen, keys = np.append(folds[0].train, folds[0].validation), events.keys
            known = np.sort(keys[events.w != 0])
            parts = known, ~np.isin(known, keys[seen]), float(config.split.test or 0)
        blinding = self._blinding(model) if (config.has_data or config.blind) and not config.unblind else None
        return Booking(trained, model, blinding, [feature for feature, _ in shown], edges, labels, parts)

    def _processes(self, filled: Filled) -> dict[tuple[str, bool], str]:
        """A sample is one process, or two if a column of labels splits it."""
        found = {(key.sample, key.is_signal) for key in filled.histograms}
        return {
            (name, side): f"{name}_{self._events.classes[side]}" if (name, not side) in found else name
            for name in self._events.samples
            for side in (False, True)
            if (name, side) in found
        }

    def _signals(self, processes: dict[tuple[str, bool], str]) -> dict[str, list[str]]:
        samples = list(self._events.samples)
        return {
            signal: [processes[samples[number], True] for number in numbers]
            for signal, numbers in self._events.signals.items()
        }

    def _stack(
        self, filled: Filled, booking: Booking, names: dict[tuple[str, bool], str], region: str, quantity: str
    ) -> Stack:
        config, edges, is_score = self._config, booking.edges[quantity], quantity in booking.trained.outputs
        empty, processes = np.zeros((4, len(edges) - 1)), []
        filled_sums = {
            (sample, is_signal): {
                variation: filled.histograms.get(Key(region, sample, is_signal, variation, quantity), empty)
                for variation, spec in {NOMINAL: None, **config.variations}.items()
                if spec is None or (is_score and sample in (spec.samples or [sample]))
            }
            for sample, is_signal in names
        }
        for (sample, is_signal), found in filled_sums.items():
            if is_score and booking.parts:
                peers = sum(other[NOMINAL][2] for (_, side), other in filled_sums.items() if side == is_signal)
                sums = _at_full_yields(found, np.asarray(peers))
            else:
                sums = {variation: rows[:2] for variation, rows in found.items()}
            effect = self._effects[sample]
            variance, one_event = effect * sums[NOMINAL][1], self._one_event[sample]
            processes.append(Process(names[sample, is_signal], is_signal, sums, variance, one_event, effect))
        keys = [Key(region, sample.name, False, NOMINAL, quantity) for sample in config.samples if sample.is_data]
        data = [filled.histograms[key][:2] for key in keys if key in filled.histograms]
        stack = Stack(edges, processes, np.sum(data, axis=0) if data else None)
        if not is_score:
            categories = [f"input {feature.name}" for feature in booking.inputs if feature.categories]
            return (
                stack
                if quantity in categories
                else stack.merged(populated_bins(stack.total(False)[0] + stack.total(True)[0], 20))
            )
        if negative := [one.name for one in processes if min(sums[0].sum() for sums in one.sums.values()) < 0]:
            self._log.warn(
                f"In region {region!r}, the whole yield of {listing(negative)} is negative. A fit cannot scale such a "
                "sample, so the workspace adds it to the largest of its class."
            )
        return binned(stack, self._signals(names), self._fit.bins, config.significance.min_background)

    def _channels(self, stacks: dict[str, dict[str, Stack]], filled: Filled, score: str) -> list[str]:
        """Return the regions that a fit can use together. Signal regions come first."""
        config, channels = self._config, list[str]()
        if self._events.task != "binary" or config.rows:
            return channels
        for name, region in sorted(regions_of(config).items(), key=lambda item: item[1].control):
            stack = stacks[name][score]
            total, squares = stack.total(False)[0].sum(), stack.variance(False).sum()
            if shared := [other for other in channels if (name, other) in filled.overlaps]:
                self._log.warn(f"Region {name!r} shares events with {listing(shared)}, so the workspace leaves it out.")
            elif total <= 0 or total**2 < (1 - 1e-9) * config.significance.min_background * squares:
                shown = " that blinding shows" * (region.control and stack.data is not None and not config.unblind)
                self._log.warn(
                    f"Region {name!r} has too few background events{shown} for even one bin, so the workspace leaves "
                    "it out."
                )
            else:
                channels.append(name)
                if stack.unseen_background > total / 3:
                    absent = [one for one in stack.processes if one.is_absent and not one.is_signal]
                    heaviest = max(absent, key=lambda one: one.one_event)
                    self._log.warn(
                        f"Sample {heaviest.name!r} has no event in region {name!r}, but one would weigh "
                        f"{heaviest.one_event:.3g}, beside a background of {total:.3g}. The significance's error "
                        "allows for that, and the workspace takes the sample to be absent."
                    )
        return channels


def _at_full_yields(sums: dict[str, Array], peers: Array) -> dict[str, Array]:
    """Scale the held-out events to the yield of all.

    A sample with too few of them has no shape of its own, for its other events were trained on. It takes that of
    its held-out `peers`, with an error at least as large as its yield.
    """
    if all(rows[0].sum() * rows[2].sum() > 0 or not rows[0].any() for rows in sums.values()):
        return {
            name: rows[2:] * (rows[0].sum() / (rows[2].sum() or 1)) ** np.array([[1], [2]])
            for name, rows in sums.items()
        }
    shape = np.maximum(peers, 0) if peers.max() > 0 else np.eye(len(peers))[0]
    return {
        name: np.outer([rows[0].sum(), max(rows[0].sum() ** 2, rows[1].sum())], shape / shape.sum())
        for name, rows in sums.items()
    }


def _all_have(opened: Opened, text: str) -> bool:
    try:
        return all([Expression(text, one.source) for one in opened.data])  # noqa: C419
    except InputError:
        return False

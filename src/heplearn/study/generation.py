"""Trains generators, and compares their events with held-out ones."""

import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, context, listing
from heplearn.events.images import Images
from heplearn.events.inputs import Feature
from heplearn.events.splits import Fold, stratified_parts
from heplearn.metrics import Estimate
from heplearn.metrics.shift import Shift, moved, shift_test
from heplearn.models.gan import CHECKS, GAN, MOST_COLUMNS, generated_like, told_apart
from heplearn.models.options import checked_options, given_options
from heplearn.models.problem import Part
from heplearn.models.sampler import Columns, Sampler
from heplearn.models.subclasses import changes
from heplearn.models.two_sample import auc_pvalue
from heplearn.run.config import Config, Split
from heplearn.run.json_file import jsonable
from heplearn.run.trained import Parts, StoredModel, Trained
from heplearn.study.dividing import with_informative_features
from heplearn.study.events import Events
from heplearn.study.fidelity import MOST_EVENTS, Fidelity, fidelity
from heplearn.study.figures import entries
from heplearn.study.inputs import summarise_cancellation, warn_of_heavy_events, weighted_correlation
from heplearn.study.loading import load_events
from heplearn.study.log import Log
from heplearn.study.search import refuse_shared_options
from heplearn.study.units import drawn_by_weight, numbered

ALARM_LEVEL = 0.025  # for the classifier, and again for all columns together
_MOST_TESTED, _MOST_VALUES = 50_000, 2_000_000
_MEANING = "a generated event, for standard Gaussian noise"


@dataclass(frozen=True)
class Comparison:
    """How a generator's `events`, made for the conditions of the test events and with their weights, match those."""

    events: Array
    auc: Estimate
    shifts: dict[str, Shift]
    correlation: Array
    fidelity: Fidelity

    @property
    def is_told_apart(self) -> bool:
        return auc_pvalue(self.auc) < ALARM_LEVEL

    @property
    def differing(self) -> list[str]:
        return moved(self.shifts, ALARM_LEVEL)


@dataclass(frozen=True)
class Generated:
    gan: GAN
    seconds: float
    test: Comparison

    def metrics(self) -> dict[str, Any]:
        found = self.test.fidelity
        test = entries("auc", self.test.auc) | entries("uncovered", found.uncovered) | entries("copied", found.copied)
        test |= {"misses_modes": found.misses_modes, "copies": found.copies}
        test |= {"columns": {name: shift._asdict() for name, shift in self.test.shifts.items()}}
        validation = entries("auc", self.gan.checks_[self.gan.kept_])
        return {"type": "gan", "seconds": self.seconds, "kept": self.gan.kept_, "validation": validation, "test": test}


@dataclass(frozen=True)
class Generation:
    config: Config
    events: Events
    columns: Columns
    test: Part
    correlation: Array
    models: dict[str, Generated]
    log: Log

    score_table = None

    @property
    def best(self) -> str:
        return min(self.models, key=lambda name: (gan := self.models[name].gan).checks_[gan.kept_].value)

    def metrics(self) -> dict[str, Any]:
        return jsonable(
            {
                "best": self.best,
                "task": "generation",
                "samples": {name: asdict(own) for name, own in self.events.samples.items()},
            }
            | {"models": {name: model.metrics() for name, model in self.models.items()}}
            | {"diverged": [name for name, model in self.models.items() if model.gan.diverged_]}
            | self.log.as_metrics()
        )

    def trained(self) -> Trained:
        def stored(gan: GAN) -> StoredModel:
            return StoredModel("gan", _MEANING, None, gan.sampler_.program.width, lambda: Parts([gan.sampler_.program]))

        sampler, image = self.models[self.best].gan.sampler_, self.config.image
        facts: dict[str, Any] = {"columns": [asdict(feature) for feature in sampler.columns], "whole": sampler.whole}
        facts |= {"image": self.columns.image, "image_column": image and not image.columns and _image_name(self.config)}
        return Trained.plain(
            "generation", sampler.conditions, [feature.name for feature in sampler.columns],
            {name: stored(model.gan) for name, model in self.models.items()},
            best=self.best, missing=self.config.missing, cut=self.config.cut,
            arrays={"reference": sampler.seen, "extremes": sampler.extremes},
            facts=facts,
        )  # fmt: skip


def conduct_generation(config: Config, folder: Path, log: Log) -> Generation:
    gans = generators(config)
    events = with_informative_features(load_events(config, folder, log), config, log)
    warn_of_heavy_events(events, log)
    columns, table = _table(events, config)
    split = config.split = Split(test=config.split.test or 0.2, validation=config.split.validation or 0.1)
    assert split.test and split.validation
    # Rows that are equal by chance are not kept together: with discrete columns, they are part of the distribution.
    used = events.w != 0
    keys = np.cumsum(used) if events.units is None else events.unit_keys
    keys = keys if events.ids is None or events.copies else events.ids
    shares = [1 - split.test - split.validation, split.validation, split.test]
    fold = Fold.from_parts(stratified_parts(keys, events.sample, shares, used, config.seed), used)
    train, validation, test = (
        Part(table, rows, np.zeros(len(rows), np.int8), events.w[rows])
        for rows in (fold.train, fold.validation, fold.test)
    )
    test, models = test.sample(max(min(_MOST_TESTED, _MOST_VALUES // table.shape[1]), 5000)), {}
    for name, gan in gans.items():
        log.begin(f"Training {name}", len(CHECKS))
        start = time.perf_counter()
        with context(f"model {name!r}"):
            gan.learn(
                train, validation, columns, config.seed if gan.random_state is None else gan.random_state, log.advance
            )
        if gan.diverged_:
            log.warn(f"Model {name!r}: {gan.diverged_}")
        seconds, learnt = time.perf_counter() - start, replace(train, w=gan.positive_)
        models[name] = Generated(gan, seconds, compared(gan.sampler_, learnt, test, events.units, columns, config.seed))
    summarise_cancellation([gan.cancellation_] if gan.cancellation_ else [], log)
    return Generation(
        config, events, columns, test, _correlation(columns.compared(test.x, test.x), test.w), models, log
    )


def generators(config: Config) -> dict[str, GAN]:
    """The config's `models` are written out in full."""
    gans = {}
    for name, spec in (config.models or {"gan": {"type": "gan"}}).items():
        with context(f"model {name!r}"):
            options = spec.get_params() | {"type": "gan"} if isinstance(spec, GAN) else spec
            if not isinstance(options, dict) or options["type"] != "gan":
                raise InputError("`task: generation` has only the model type 'gan'.")
            refuse_shared_options(options if options is spec else given_options(spec))
            if options is not spec and (changed := sorted(changes(spec))):
                raise InputError(f"a study would not use this subclass's {listing(changed)}. Fit it yourself.")
            gans[name] = GAN(**checked_options(GAN, {key: value for key, value in options.items() if key != "type"}))
    config.models = {
        name: {"type": "gan"} | {k: v for k, v in gan.get_params().items() if k != "validation"}
        for name, gan in gans.items()
    }
    return gans


def _image_name(config: Config) -> str:
    column = config.image and config.image.column
    return column if column and column.isidentifier() else "image"


def _table(events: Events, config: Config) -> tuple[Columns, Array]:
    """Samples with different labels make `label` a condition."""
    features, count = [feature for feature in events.features if not feature.is_summary], len(config.conditions)
    conditions, generated, parts, shape = features[:count], features[count:], [events.x[:, : len(features)]], None
    labels = [total.label or name for name, total in events.samples.items()]
    if any(total.label for total in events.samples.values()) and len(words := sorted(set(labels))) > 1:
        conditions.insert(0, Feature("label", "label", words, is_column=True))
        parts.insert(0, np.array([words.index(label) for label in labels], np.float32)[events.sample, None])
    if isinstance(events.objects, Images) and config.image:
        if (pixels := math.prod(shape := events.objects.shape)) > MOST_COLUMNS:
            raise InputError(
                f"a GAN takes images of up to {MOST_COLUMNS:,} values, and these have {pixels:,}. Use fewer bins."
            )
        generated += [
            Feature(name, name) for name in config.image.columns or (f"{_image_name(config)}{i}" for i in range(pixels))
        ]
        parts.append(events.objects.dense().reshape(len(events), -1))
    if len({feature.name for feature in (*conditions, *generated)}) < len(conditions) + len(generated):
        raise InputError(
            "a feature has the name of the label or of a pixel. Rename it, as in `features: [{other: label}]`."
        )
    return Columns(conditions, generated, shape, config.missing), np.hstack(parts)


def _correlation(columns: dict[str, Array], w: Array) -> Array:
    return weighted_correlation(np.column_stack(list(columns.values())).astype(float), w / np.abs(w).mean())[0]


def compared(sampler: Sampler, train: Part, test: Part, units: Array | None, columns: Columns, seed: int) -> Comparison:
    """`train` has positive weights. `units` numbers the events in the table of both parts."""
    events, test_units = generated_like(sampler, test, columns, seed + 1), numbered(units, test.rows)
    real, made = (columns.compared(x, test.x) for x in (test.x, events))
    words, count = {feature.name for feature in columns.generated if feature.categories}, len(columns.conditions)
    shifts = {
        name: shift_test(real[name], made[name], test.w, test.w, name in words, np.tile(test_units, 2))
        for name in list(real)[count:]
    }

    def table(x: Array) -> Array:
        return np.column_stack(list(columns.compared(x, test.x).values()))

    seen = train.sample()
    seen_units = None if units is None else units[seen.rows]
    given = seen[drawn_by_weight(seen.w, seen_units, np.random.default_rng(seed + 1))[:MOST_EVENTS]].x[:, :count]
    free = np.vstack(list(sampler.events([given if count else np.empty((MOST_EVENTS, 0), np.float32)], seed + 2)))
    checks = fidelity(
        table(seen.x), seen.w, table(test.x), test.w, table(free),
        train_units=seen_units, held_units=test_units, counterparts=table(events)[:, count:] if count else None,
    )  # fmt: skip
    auc = told_apart(test, events, test.w, columns, seed, test_units)
    return Comparison(events, auc, shifts, _correlation(made, test.w), checks)

"""Generates events with a stored run, a chunk at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError, listing
from heplearn.events.features import FeatureReader
from heplearn.events.formats import open_sources
from heplearn.events.inputs import Feature
from heplearn.events.per_object import as_studied
from heplearn.events.select import chunks_for
from heplearn.events.source import CHUNK_VALUES
from heplearn.models.sampler import Sampler
from heplearn.run.trained import Trained


def generated_chunks(
    trained: Trained, model: str | None, count: int | None, conditions: Any, tree: str | None, seed: int | None
) -> Iterator[dict[str, Array]]:
    if trained.task != "generation":
        raise InputError("this run holds no generator. Train one with `task: generation`.")
    if (count is None and conditions is None) or (count or 0) < 0 or (seed or 0) < 0:
        raise InputError("give a number of events (-n) or a file of conditions (--conditions), and no negative number.")
    if conditions is not None and not trained.features:
        raise InputError("this generator was trained without conditions.")
    facts, arrays = trained.facts, trained.arrays
    columns = [Feature(**own) for own in facts["columns"]]
    sampler = Sampler(
        trained.model(model).programs[0],
        trained.features,
        columns,
        facts["whole"],
        arrays["reference"],
        arrays["extremes"],
    )
    size = CHUNK_VALUES // sampler.program.width + 1
    given = (
        sampler.drawn_conditions(count or 0, seed)
        if conditions is None
        else _read(trained, conditions, tree, count, size)
    )
    for events in sampler.events(given, seed):
        named = sampler.named(events)
        if facts["image_column"]:
            pixels = [named.pop(feature.name) for feature in columns[-math.prod(facts["image"]) :]]
            named[facts["image_column"]] = np.column_stack(pixels).astype(
                np.int32 if set(trained.outputs[-len(pixels) :]) <= set(sampler.whole) else np.float32
            )
        yield named


def _read(trained: Trained, files: Any, tree: str | None, count: int | None, size: int) -> Iterator[Array]:
    sources, done = as_studied(open_sources(files, tree), None, trained.missing), 0
    for source, reader in [(source, FeatureReader(trained.features, source)) for source in sources]:
        for chunk in chunks_for(source, reader.expressions, size):
            x = reader.read(chunk).x[: None if count is None else count - done]
            done += len(x)
            yield x
            if done == count:
                return
    if count is not None:
        raise InputError(
            f"{listing(one.name for one in sources)}: there are {done:,} rows of conditions, not {count:,}. "
            "Leave out -n."
        )

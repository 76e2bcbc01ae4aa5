"""For tasks on nodes or edges: a study's rows become those, and each stays in its event's fold."""

from dataclasses import replace

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.graphs import Graphs
from heplearn.events.inputs import Data, Feature
from heplearn.events.splits import PART_NAMES, Fold
from heplearn.models.structured import element_table
from heplearn.run.config import Config
from heplearn.study.events import Events


def by_element(events: Events, folds: list[Fold], place: Array, config: Config) -> tuple[Events, list[Fold], Array]:
    graphs, particles = events.objects, config.particles
    assert isinstance(graphs, Graphs) and particles and events.elements
    names = list(particles.features)
    if config.level == "edge":
        own = (
            particles.edges.features
            if particles.edges
            else [*(f"offset in {c}" for c in particles.coordinates), "distance"]
        )
        names = [*own, *(f"{end}'s {name}" for end in ("sender", "receiver") for name in names)]
    owner, (classes, y) = graphs.owners(config.level), events.elements
    rows = replace(
        events,
        features=[Feature(name, name, is_computed=True) for name in names],
        x=element_table(Data(events.x, graphs), config.level),
        classes=classes,
        targets=list(config.target or ()),
        y=y,
        whole=events,
        ids=None if events.ids is None else events.ids[owner],
        runs=None if events.runs is None else events.runs[owner],
        spectators={name: values[owner] for name, values in events.spectators.items()},
        **{name: getattr(events, name)[owner] for name in ("w", "sample", "file", "entry")},
    )
    folds = [
        Fold(*(graphs.elements(config.level, own) for own in (fold.train, fold.validation, fold.test)))
        for fold in folds
    ]
    for fold in folds:
        for part, chosen in zip(PART_NAMES, (fold.train, fold.validation, fold.test), strict=True):
            if not len(chosen) or (classes and np.bincount(y[chosen], rows.w[chosen], len(classes)).min() <= 0):
                raise InputError(
                    f"a {part} part has no {config.level} of some class. Add events, or merge rare classes."
                )
    return rows, folds, place[owner]

"""Compares an export with Python, on real events and on awkward ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.images import Images
from heplearn.events.inputs import Data
from heplearn.events.objects import objects_from
from heplearn.export.description import Exported

TOLERANCE = 1e-5
_ORDINARY_EVENTS = 2000
_AWKWARD_EVENTS = 1000
_THRESHOLDS = 400
_GENERATED_TOLERANCE = 1e-3
_LARGE_IDS = (0, 2**24 + 1, 2**31, 2**32 + 1, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1)


def check_events(model: Exported, arrays: dict[str, Array]) -> tuple[Data, Array, int]:
    """Return events and their ids, and how many are the run's own; the rest are changed copies of those."""
    rng, reference = np.random.default_rng(0), arrays["reference"][:_ORDINARY_EVENTS, : len(model.features)]
    specials = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1e30, -1e30, 1e-40, *model.missing], np.float32)

    def spoilt(table: Array, values: Array = specials) -> Array:
        """Give each row one special value."""
        flat = table.reshape(len(table), -1).copy()
        if flat.size:
            flat[np.arange(len(flat)), rng.integers(flat.shape[1], size=len(flat))] = rng.choice(values, len(flat))
        return flat.reshape(table.shape)

    if model.generated:
        data = Data(
            np.column_stack([reference, rng.standard_normal((len(reference), model.ports["noise"]), np.float32)])
        )
    elif model.layout:
        objects = objects_from(arrays)
        reference = reference[: len(objects)]
        if isinstance(objects, Images):
            more: Any = [
                replace(objects, values=values)
                for values in (spoilt(objects.values, specials[:5]), 0 * objects.values[:1])
            ]
        else:
            none = np.zeros(1, np.int64)
            more = [
                replace(objects, nodes=spoilt(objects.nodes, specials[:5])),
                replace(objects[:0], node_counts=none, edge_counts=none),
            ]
        data = Data(np.concatenate([reference, spoilt(reference), reference[:1]]), type(objects).join([objects, *more]))  # type: ignore[list-item]
    else:
        uniform = np.repeat(specials[:, None], reference.shape[1], axis=1)
        awkward = spoilt(rng.choice(reference, _AWKWARD_EVENTS))
        data = Data(np.concatenate([reference, awkward, uniform, *_on_thresholds(model, reference, rng)]))
    ids = rng.integers(2**64, size=len(data), dtype=np.uint64)
    ids[: len(_LARGE_IDS)] = _LARGE_IDS[: len(data)]
    return data, ids, len(reference)


def _on_thresholds(model: Exported, reference: Array, rng: np.random.Generator) -> list[Array]:
    """Return events with one value on a forest's threshold, and one float32 step to either side."""
    # Forests see the numbers first, in their order, and then the categories.
    numbers = np.array([i for i, feature in enumerate(model.features) if feature.categories is None], int)
    forests = [step.data for program in model.stored.programs for step in program.steps if step.operation == "forest"]
    events = []
    for forest in forests:
        splits = np.flatnonzero((forest["feature"] >= 0) & (forest["feature"] < len(numbers)))
        chosen = rng.permutation(splits)[: _THRESHOLDS // len(forests) + 1]
        base, cut = rng.choice(reference, len(chosen)), forest["threshold"][chosen].clip(-1e30, 1e30)
        for value in (np.nextafter(cut, np.float32(-np.inf)), cut, np.nextafter(cut, np.float32(np.inf))):
            base[np.arange(len(chosen)), numbers[forest["feature"][chosen]]] = value
            events.append(base.copy())
    return events


def verify(model: Exported, data: Data, ids: Array, scores: Array, real_events: int) -> str:
    """Raise unless the scores agree with Python's: within the tolerance, or that share of a larger value."""
    expected = model.stored.score(data.x, ids, data.objects)
    if model.generated:
        return _verify_generated(expected, scores)
    scale = np.abs(expected[:real_events]).mean(axis=0) + np.finfo(np.float32).tiny if model.is_regression else 1.0
    largest = np.finfo(np.float32).max
    ours, theirs = (
        expected.clip(-largest, largest),
        scores.reshape(expected.shape).astype(float).clip(-largest, largest),
    )
    errors = np.nan_to_num(np.abs(theirs - ours) / np.maximum(scale, np.abs(ours)), nan=np.inf).max(axis=1)
    worst = int(errors.argmax())
    if errors[worst] > TOLERANCE:
        raise InputError(
            f"the export of {model.name!r} gives {theirs[worst].tolist()} where Python gives {ours[worst].tolist()}, "
            f"for {'an event' if model.layout else data.x[worst].tolist()}. Nothing was written. Export another model "
            "or format, and report this as a fault."
        )
    return (
        f"It was run on {real_events:,} ordinary and {len(data) - real_events:,} awkward events, and differs from "
        f"Python by at most {errors[worst]:.1e}{' of the target' * model.is_regression}."
    )


def _verify_generated(ours: Array, theirs: Array) -> str:
    """Rounding may carry a value over a step, as from one integer to the next, so a few may differ."""
    spread = np.nan_to_num(ours).std(axis=0)
    differing = np.mean(~np.isclose(theirs, ours, 1e-6, _GENERATED_TOLERANCE * spread + 1e-30, equal_nan=True))
    if differing > _GENERATED_TOLERANCE:
        raise InputError(f"{differing:.1%} of the export's values differ from Python's. Nothing was written.")
    return (
        f"It generated {len(ours):,} events from the same noise as Python, and {1 - differing:.2%} of their values "
        f"agree within {_GENERATED_TOLERANCE:g} of their column's spread."
    )

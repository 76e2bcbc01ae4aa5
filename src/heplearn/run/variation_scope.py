"""Which files a variation holds for: those of its samples, and never data."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from heplearn.errors import InputError, suggest
from heplearn.events.expression import Expression
from heplearn.events.source import Source

if TYPE_CHECKING:  # scoring starts sooner without it
    from heplearn.run.config import Config


def variation_facts(config: "Config", orders: Mapping[str, int] | None = None) -> dict[str, Any]:
    """Return what a run stores of its variations, the samples that they hold for, and the order of lists."""
    variations = {
        name: variation.model_dump(include={"columns", "tree", "samples"})
        for name, variation in config.variations.items()
    }
    samples = {
        sample.name: {"files": [str(file) for file in sample.files], "cut": sample.cut, "is_data": sample.is_data}
        for sample in config.samples
    }
    return {"variations": variations} | ({"varied_samples": samples, "orders": orders or {}} if variations else {})


def varied_cuts(facts: Mapping[str, Any], name: str, source: Source, sample: str | None) -> list[str | None]:
    """Return the cuts of the samples in this source that a variation holds for; None stands for all its events.

    Without the name of a `sample`, the source must be a file of the study, unless the variation holds for all.
    """
    samples, wanted = facts.get("varied_samples", {}), facts["variations"][name].get("samples")
    varied = wanted or [other for other, spec in samples.items() if not spec["is_data"]]
    found = _samples_in(samples, source, sample)
    if not wanted and any(samples[other]["is_data"] for other in found if samples):  # a sideband is data too
        return []
    if not found and any(other not in varied and not spec["is_data"] for other, spec in samples.items()):
        raise InputError(
            f"{source.name}: it holds only for the sample {' and '.join(map(repr, varied))}, and this is not a file "
            "of the study. Name its sample with --sample."
        )
    if sample in varied and sample in samples:  # its file may hold other samples too
        sharing = [other for other, spec in samples.items() if spec["files"] == samples[sample]["files"]]
        found = sharing if all(_can_cut(samples[other]["cut"], source) for other in sharing) else found
    if not samples or set(found) <= set(varied):
        return [None]
    return [samples[other]["cut"] for other in found if other in varied]


def _can_cut(cut: str | None, source: Source) -> bool:
    try:
        return bool(cut and Expression(cut, source))
    except InputError:
        return False


def is_data(facts: Mapping[str, Any], source: Source, sample: str | None) -> bool:
    samples = facts.get("varied_samples", {})
    found = _samples_in(samples, source, sample)
    return bool(samples and found) and all(samples[name]["is_data"] for name in found)


def _samples_in(samples: Mapping[str, Any], source: Source, sample: str | None) -> list[str]:
    address = source.address if source.path else None
    return [sample] if sample else [name for name, spec in samples.items() if address in spec["files"]]


def require_sample(facts: Mapping[str, Any], sample: str | None) -> None:
    if sample and sample not in (samples := facts.get("varied_samples", [sample])):
        raise InputError(f"the run has no sample {sample!r}. {suggest(sample, samples)}")

"""What an exported file says about itself."""

import json
from dataclasses import dataclass

import heplearn
from heplearn.errors import InputError
from heplearn.events.features import Feature
from heplearn.events.objects import Layout
from heplearn.run.store import StoredModel, Trained


@dataclass(frozen=True)
class Exported:
    """`event_id` is None unless the caller must pass it."""

    name: str
    stored: StoredModel
    features: list[Feature]
    outputs: list[str]
    missing: list[float]
    cut: str | None
    event_id: str | None
    is_regression: bool
    layout: Layout | None

    def notes(self) -> list[tuple[str, str]]:
        """Return labelled texts. The labels are ours, and the texts may be the user's."""
        notes = [("model", f"{self.name} ({self.stored.kind}), exported by heplearn {heplearn.__version__}")]
        for i, feature in enumerate(self.features):
            text = feature.name if feature.name == feature.expression else f"{feature.name} = {feature.expression}"
            codes = ", ".join(f"{code} for {word}" for code, word in enumerate(feature.categories or ()))
            notes.append((f"features[{i}]", f"{text}; pass {codes}" if codes else text))
        notes += [(f"layout.{key}", json.dumps(value)) for key, value in (self.layout or {}).items()]
        notes.append(("missing", "pass NaN" + "".join(f" or {value:g}" for value in self.missing)))
        if self.event_id:
            folds = len(self.stored.programs)
            notes.append(("event_id", f"{self.event_id}; modulo {folds}, it picks the model that never saw the event"))
        notes += [("score", self.stored.meaning), ("outputs", ", ".join(self.outputs))]
        return notes + ([("trained after the cut", self.cut)] if self.cut else [])


def describe(trained: Trained, name: str | None) -> Exported:
    stored = trained.model(name, stored_only=True)
    event_id = trained.event_id if len(stored.programs) > 1 and not stored.router else None
    if trained.layout and not stored.networks:
        raise InputError("this model takes summaries of images or particles, which an export cannot compute.")
    return Exported(
        name or trained.best, stored,
        [f for f in trained.features[: stored.inputs] if not f.is_summary], trained.outputs, trained.missing,
        trained.cut, event_id, trained.task == "regression", trained.layout if stored.networks else None,
    )  # fmt: skip

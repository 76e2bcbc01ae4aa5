"""What an exported file says about itself."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import heplearn
from heplearn.control.actions import Amounts
from heplearn.errors import InputError
from heplearn.events.inputs import Feature, Layout
from heplearn.events.positions import uses_entry
from heplearn.program import Program
from heplearn.run.trained import Parts, StoredModel, Trained


@dataclass(frozen=True)
class Exported:
    """`event_id` is None unless the caller must pass it. `ports` names the parts of the input, with their widths."""

    name: str
    task: str
    stored: StoredModel
    features: list[Feature]
    outputs: list[str]
    missing: list[float]
    cut: str | None
    event_id: str | None
    layout: Layout | None
    ports: dict[str, int]
    result: str = "score"
    generated: list[Feature] = field(default_factory=list)

    @property
    def is_regression(self) -> bool:
        return self.task in ("regression", "control")

    @property
    def caution(self) -> str:
        if not uses_entry(self.event_id):
            return ""
        return (
            "The event id must be the entry number in the file that was trained on. For a skim or a reordered copy of "
            "it, use `heplearn apply`, which finds the fold by the features. For other events any number serves."
        )

    def notes(self) -> list[tuple[str, str]]:
        """Return labelled texts. The labels are ours, and the texts may be the user's."""
        notes = [("model", f"{self.name} ({self.stored.kind}), exported by heplearn {heplearn.__version__}")]
        tables = {next(iter(self.ports)): self.features, self.result: self.generated}
        for port, i, feature in ((port, *pair) for port, own in tables.items() for pair in enumerate(own)):
            text = feature.name if feature.name == feature.expression else f"{feature.name} = {feature.expression}"
            codes = ", ".join(f"{code} for {word}" for code, word in enumerate(feature.categories or ()))
            notes.append(
                (f"{port}[{i}]", f"{text}; {'it is' if port == self.result else 'pass'} {codes}" if codes else text)
            )
        notes += [(f"layout.{key}", json.dumps(value)) for key, value in (self.layout or {}).items()]
        sentinels = " or ".join(f"{value:g}" for value in self.missing)
        also = f"; in a feature that is a stored value, {sentinels} also does" if sentinels else ""
        notes.append(("missing", f"pass NaN{also}"))
        if self.event_id:
            folds = len(self.stored.programs)
            use = f"{self.event_id}; modulo {folds}, it picks the model that never saw the event"
            notes.append(("event_id", f"{use}. {self.caution}" if self.caution else use))
        notes += [(self.result, self.stored.meaning), ("outputs", ", ".join(self.outputs))]
        return notes + ([("trained after the cut", self.cut)] if self.cut else [])


def describe(trained: Trained, name: str | None) -> Exported:
    stored = trained.model(name, stored_only=True)
    event_id = trained.event_id if len(stored.programs) > 1 and not stored.router else None
    if trained.layout and not stored.networks:
        raise InputError("this model takes summaries of images or particles, which an export cannot compute.")
    features = [feature for feature in trained.features[: stored.inputs] if not feature.is_summary]
    model = Exported(
        name or trained.best, trained.task, stored, features, trained.outputs, trained.missing, trained.cut, event_id,
        trained.layout if stored.networks else None, {"features": len(features)},
    )  # fmt: skip
    if trained.task == "generation":
        ports = {"conditions": len(features), "noise": stored.inputs - len(features)}
        return replace(
            model, ports=ports, result="events", generated=[Feature(**own) for own in trained.facts["columns"]]
        )
    return _policy(model, trained.facts["spaces"]) if trained.task == "control" else model


def _policy(model: Exported, spaces: dict[str, Any]) -> Exported:
    """Leave out the value, and give amounts in the environment's units."""
    outputs = model.stored.programs[0].output.take(range(len(model.outputs) - 1))
    result = "logits" if spaces["counts"] else "action"
    program = Program.of(outputs if spaces["counts"] else Amounts(spaces["low"], spaces["high"]).plain(outputs))
    meaning = "a logit for each choice; take the highest that is allowed" if spaces["counts"] else "the action"
    stored = replace(model.stored, meaning=meaning, load=lambda: Parts([program]))
    names = [f"{result}[{i}]" for i in range(outputs.width)]
    return replace(model, stored=stored, outputs=names, ports={"observation": len(model.features)}, result=result)

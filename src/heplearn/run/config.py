"""What a study is told to do. docs/config.md describes each key."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, model_validator

from heplearn.errors import listing, suggest
from heplearn.run.analysis import Fit, Friends, Regions, Rejection, Variations
from heplearn.run.layouts import Hits, Image, Particles
from heplearn.run.yaml_file import read_section
from heplearn.sections import Named, Section, Share, Text, Texts, as_list, refuse_repeats, validated

AUTO = "auto"


class Sample(Section):
    name: Text = ""
    label: Text | None = None
    files: Annotated[list[Any], BeforeValidator(as_list), Field(min_length=1)]
    tree: Text | None = None
    weight: Text | None = None
    scale: Annotated[float, Field(gt=0)] = 1.0
    cut: Text | None = None
    hits: Hits | None = None
    friends: Friends | None = None
    role: Literal["simulation", "data"] | None = None
    xsec: Annotated[float, Field(gt=0)] | None = None
    sum_weights: Annotated[float | str, Field(union_mode="left_to_right")] | None = None
    normalised: bool = False
    process: Text | None = None
    train_weight: Text | None = None

    @property
    def is_data(self) -> bool:
        return self.role == "data"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.xsec is None) != (self.sum_weights is None):
            raise ValueError("`xsec` and `sum_weights` go together")
        if self.normalised and self.xsec:
            raise ValueError("a sample that is `normalised` already takes no `xsec`")
        if self.is_data and (self.label or self.xsec or self.train_weight):
            raise ValueError("data is never trained on or normalised, so it takes no `label`, `xsec` or `train_weight`")
        return self


class Split(Section):
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    test: Share | None = None
    validation: Share | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.folds and self.test:
            raise ValueError("give `folds` or `test`, not both: with folds every event is a test event once")
        if not self.folds and (self.test or 0.25) + (self.validation or 0.15) > 0.95:
            raise ValueError("`test` and `validation` leave too few events to train on")
        return self


class Significance(Section):
    uncertainty: Annotated[float, Field(ge=0, le=10)] = 0.0
    min_background: Annotated[float, Field(ge=1)] = 10.0


def _as_samples(value: Any) -> Any:
    """A sample may be just its files, and `data` is another word for them."""

    def section(item: Any) -> Any:
        if not isinstance(item, Mapping):
            return {"files": item}
        return {"files" if key == "data" and "files" not in item else key: entry for key, entry in item.items()}

    return [section(item) for item in as_list(value)]


def _as_models(value: Any) -> Any:
    """A model is a mapping of options, a type's name, or an estimator. Its type defaults to its name."""
    if not isinstance(value, Mapping):
        value = {str(kind): kind for kind in as_list(value)}
    models = {}
    for name, spec in value.items():
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,59}", str(name), re.ASCII):
            raise ValueError(f"the name {name!r} may have only letters, digits, '_' and '-'")
        spec = {"type": spec} if isinstance(spec, str) else {} if spec is None else spec
        if not (isinstance(spec, Mapping) or hasattr(spec, "fit")):
            raise ValueError(f"{name!r} should be a model type with its options, as in {{type: trees}}")
        models[str(name)] = {"type": name, **spec} if isinstance(spec, Mapping) else spec
    refuse_repeats(name.lower() for name in models)
    return models


class Config(Section):
    samples: Annotated[list[Sample], BeforeValidator(_as_samples), Field(min_length=1)]
    task: Literal["classification", "regression", "generation", "exploration"] | None = None
    label: Text | None = None
    signal: Texts | None = None
    target: Annotated[Named, Field(min_length=1)] | None = None
    log_target: bool = False
    features: Named | None = None
    conditions: Named = {}
    image: Image | None = None
    particles: Particles | None = None
    level: Literal["graph", "node", "edge"] = "graph"
    exclude: Texts = []
    cut: Text | None = None
    weight: Text | None = None
    missing: Annotated[list[float], BeforeValidator(as_list)] = []
    spectators: Named = {}
    event_id: Text | None = AUTO
    split: Split = Split()
    balance: bool | Literal["signals"] = True
    train_weight: Text | None = None
    flatten: Annotated[Texts, Field(max_length=3)] = []
    rows: Text | None = None
    rejection: Rejection | None = None
    lumi: Annotated[float, Field(gt=0)] | None = None
    regions: Regions = {}
    variations: Variations = {}
    blind: Text | None = None
    unblind: bool = False
    fit: Fit | None = None
    significance: Significance = Significance()
    models: Annotated[dict[str, Any], BeforeValidator(_as_models), Field(min_length=1)] | None = None
    memory: Annotated[ByteSize, Field(ge=10**8)] | None = None
    cache: Text | None = None
    style: Text | None = None
    diagnose: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0

    @property
    def is_regression(self) -> bool:
        return self.task == "regression"

    @property
    def layout(self) -> dict[str, Any] | None:
        section = self.image or self.particles
        return section.model_dump(mode="json", exclude_none=True) if section else None

    def _check_layout(self) -> None:
        particles = self.particles
        if self.image and particles:
            raise ValueError("give `image` or `particles`, not both")
        if self.level != "graph" and not (particles and (self.label or self.target)):
            raise ValueError(f"`level: {self.level}` needs `particles`, and a `label` or `target` with a list an event")
        if self.level == "edge" and particles and not particles.edges and (self.target or not particles.coordinates):
            raise ValueError("`level: edge` needs `edges`, or else `coordinates` and a `label`")
        if len({sample.hits.key for sample in self.samples if sample.hits}) > 1:
            raise ValueError("all tables of `hits` need the same `key`")
        if self.features is None and (self.image or particles):
            self.features = {}

    @property
    def simulated(self) -> list[Sample]:
        return [sample for sample in self.samples if not sample.is_data]

    @property
    def has_data(self) -> bool:
        return len(self.simulated) < len(self.samples)

    @property
    def is_analysis(self) -> bool:
        return bool(self.has_data or self.regions or self.variations or self.blind or self.lumi or self.fit)

    @property
    def has_training_weights(self) -> bool:
        given = any(sample.train_weight for sample in self.samples) or self.train_weight
        return bool(given or self.flatten or self.balance == "signals")

    def weight_of(self, sample: Sample) -> str | None:
        return sample.weight or ("1" if sample.is_data else self.weight)

    def _check_analysis(self) -> None:
        if (self.lumi is None) == any(sample.xsec for sample in self.samples):
            raise ValueError("`lumi` and a sample's `xsec` go together")
        if self.lumi and (raw := [sample.name for sample in self.simulated if not (sample.xsec or sample.normalised)]):
            raise ValueError(
                f"sample {listing(raw)} has no `xsec`, so `lumi` would not apply to it. Give it `xsec` and "
                "`sum_weights`; or, if its weight × scale is in expected events already, say `normalised: true`"
            )
        if not self.simulated:
            raise ValueError("data is never trained on, so some sample must be without `role: data`")
        is_plain = self.task in ("classification", "regression") and self.level == "graph"
        wanted = self.has_data or self.regions or self.variations or self.blind or self.fit or self.has_training_weights
        if wanted and not is_plain:
            raise ValueError(
                "data, regions, variations, `fit` and training weights are not for generators, nodes or edges"
            )
        if self.rows and (self.image or self.particles):
            raise ValueError("`rows` is for tabular models. With `particles`, use `level: node`")
        if self.rejection and self.task != "classification":
            raise ValueError("`rejection` needs classes")
        names = [sample.name for sample in self.simulated]
        for name, variation in self.variations.items():
            for sample in set(variation.samples or ()).difference(names):
                raise ValueError(
                    f"variation {name!r} names {sample!r}, which is no simulated sample. {suggest(sample, names)}"
                )

    def _check_generation(self) -> None:
        if self.task != "generation":
            if self.conditions:
                raise ValueError("`conditions` are for `task: generation`")
            return
        if unused := [key for key in ("particles", "signal", "spectators", "diagnose") if getattr(self, key)]:
            raise ValueError(f"`task: generation` has no use for `{unused[0]}`")
        if self.split.folds:
            raise ValueError("a generator has no folds. Give `split` a `test` share")
        if self.label:
            self.conditions, self.label = {self.label: self.label} | self.conditions, None
        refuse_repeats([*self.conditions, *(self.features or ())])

    @model_validator(mode="after")
    def _complete(self) -> Self:
        has_gan = any(isinstance(spec, Mapping) and spec["type"] == "gan" for spec in (self.models or {}).values())
        self.task = self.task or ("generation" if has_gan else "regression" if self.target else "classification")
        self._check_generation()
        self._check_layout()
        given = [sample.name for sample in self.samples if sample.name]
        refuse_repeats(given)
        for number, sample in enumerate(self.samples, 1):
            if not sample.name:
                name = sample.label or sample.is_data * "data" or _stem(sample.files[0])
                sample.name = f"{name}_{number}" if name in given else name
                given.append(sample.name)
        self._check_analysis()
        if self.is_regression != bool(self.target):
            raise ValueError("`task: regression` and `target` go together")
        if self.is_regression and (self.label or self.signal):
            raise ValueError("give a `label` to classify or a `target` to regress, not both")
        if self.log_target and not self.is_regression:
            raise ValueError("`log_target` needs a `target`")
        if self.features and self.exclude:
            raise ValueError("`exclude` trims the default features, so it cannot go with `features`")
        unlabelled = [sample.name for sample in self.simulated if not sample.label]
        if unlabelled and self.task == "classification" and not self.label:
            raise ValueError(
                f"sample {listing(unlabelled)} has no label. Give it `label: signal` or `label: background`, "
                "or `role: data`; "
                "name a column of labels (`label`, --label), or name one to predict (`target`, --target)"
            )
        return self


def _stem(files: Any) -> str:
    is_path = isinstance(files, str | os.PathLike)
    return (Path(files).name.partition(".")[0].strip("*_") if is_path else "") or "events"


def load_config(
    source: str | os.PathLike[str] | Mapping[str, Any], options: Mapping[str, Any] | None = None
) -> tuple[Config, Path]:
    """Return the config, and the folder that its paths are relative to. Those `options` that are set win over
    its keys.
    """
    given = {key: value for key, value in (options or {}).items() if value}
    if isinstance(source, Mapping):
        return validated(Config, {**source, **given}, "config"), Path()
    return validated(Config, read_section(Path(source)) | given, os.fspath(source)), Path(source).parent

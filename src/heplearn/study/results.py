"""All that a study found, and its forms as metrics, scores and trained models."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from heplearn.arrays import Array, some_rows
from heplearn.events.disk import Scratch
from heplearn.events.objects import object_arrays
from heplearn.events.splits import TEST, Fold, row_keys
from heplearn.metrics import Estimate
from heplearn.models.structured import owners_of
from heplearn.models.weights import Cancellation
from heplearn.run.config import Config
from heplearn.run.json_file import jsonable
from heplearn.run.trained import Parts, StoredModel, Trained
from heplearn.study.diagnosis import Diagnosis
from heplearn.study.events import Events
from heplearn.study.figures import Figures, entries, pooled
from heplearn.study.fitting import Fit, Scored
from heplearn.study.fold_index import fold_index_of
from heplearn.study.inputs import Gaps
from heplearn.study.log import Log
from heplearn.study.overtraining import Overtraining
from heplearn.study.pictures import Pictures
from heplearn.study.reference import reference_arrays, sample_facts
from heplearn.study.rejection import Rejections
from heplearn.study.score_table import score_columns
from heplearn.study.sculpting import Sculpting
from heplearn.study.templates import Analysis
from heplearn.study.working_point import WorkingPoint

_EXAMPLES = 32  # images or graphs, kept to check exports


@dataclass(frozen=True)
class ModelResult:
    """`shares` are a blend's mean weights, and `selections` the boxes of rectangular cuts, for each fold."""

    kind: str
    fits: list[Fit]
    figures: dict[str, Figures]
    overtraining: Overtraining
    working_points: dict[str, WorkingPoint]
    sculpting: dict[str, Sculpting]
    shares: dict[str, float]
    selections: dict[str, list[str]]
    coefficients: dict[str, Estimate]
    rejections: list[Rejections]

    @property
    def decorrelated(self) -> str | None:
        return self.fits[0].decorrelated

    @property
    def seconds(self) -> float:
        return sum(fit.seconds for fit in self.fits)

    def pooled(self, part: str) -> Scored:
        return pooled([getattr(fit, part) for fit in self.fits])

    @property
    def priors(self) -> list[float] | None:
        each = [fit.priors for fit in self.fits if fit.priors is not None]
        return np.mean(each, axis=0).round(7).tolist() if each else None


@dataclass(frozen=True)
class Totals:
    """Of all events, if only a subset is in memory. `scratch` holds scores.parquet; `seen` is as in a stored run."""

    scratch: Scratch
    class_counts: Array
    seen: Array


@dataclass(frozen=True)
class Results:
    """`best` is chosen on all validation events, and `best_stored` among the models that a run can store.
    `fold_choices` are those of each fold on its own
    validation events, and `chosen_figures` are the test figures that follow from them. With two features,
    `grid` has their axes and each model's scores over them.
    """

    config: Config
    events: Events
    folds: list[Fold]
    place: Array
    models: dict[str, ModelResult]
    best: str
    best_stored: str
    fold_choices: list[str]
    chosen_figures: Figures
    importance: dict[str, Estimate]
    correlations: dict[str, Array]
    gaps: dict[str, Gaps]
    cancellation: Cancellation | None
    diagnoses: dict[str, Diagnosis]
    grid: tuple[Array, Array, dict[str, Array]] | None
    pictures: dict[str, Pictures]
    log: Log
    analysis: Analysis | None = None
    totals: Totals | None = None

    def class_sums(self) -> dict[str, dict[str, float]]:
        """Each class's events, physical weight, and share of the weight in training."""
        events, sums = (
            self.events,
            np.bincount(self.events.y, self.events.w) if self.events.classes else np.ones(0),
        )
        trained = (
            sums
            if events.train_w is None or not events.classes
            else np.bincount(events.y, events.train_w * (events.w != 0))
        )
        shares = np.ones_like(sums) if self.config.balance else trained
        return {
            name: {
                "events": int(self.totals.class_counts[k] if self.totals else np.sum(events.y == k)),
                "sum_weights": sums[k],
                "training_share": shares[k] / shares.sum(),
            }
            for k, name in enumerate(events.classes)
        }

    def metrics(self) -> dict[str, Any]:
        result: dict[str, Any] = jsonable(
            {
                "best": self.best,
                "task": self.events.task,
                "samples": {name: asdict(total) for name, total in self.events.samples.items()},
                "classes": self.class_sums(),
                "models": {name: _model_metrics(model) for name, model in self.models.items()},
                "selection": {"fold_choices": self.fold_choices, "test": self.chosen_figures},
                "features": [feature.name for feature in self.events.features],
                "missing": {name: gaps._asdict() for name, gaps in self.gaps.items()},
                "importance": {name: estimate._asdict() for name, estimate in self.importance.items()},
                "negative_weights": self.cancellation and asdict(self.cancellation),
                "diagnosis": {
                    name: {"advice": own.advice, **(own.split._asdict() if own.split else {})}
                    for name, own in self.diagnoses.items()
                },
                **(self.analysis.metrics() if self.analysis else {}),
                **self.log.as_metrics(),
            }
        )
        return result

    def score_table(self) -> Any:
        """Return a row for each selected event, in input order, as an Arrow table."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self.totals:
            return pq.read_table(self.totals.scratch.path / "scores.parquet")
        return pa.table(
            score_columns(
                self.events,
                self.config,
                self.place,
                {name: self._all_scores(model).T for name, model in self.models.items()},
            )
        )

    def _all_scores(self, model: ModelResult) -> Array:
        scores = np.empty((len(self.events.outputs()), len(self.events)))
        for k, fit in enumerate(model.fits):
            is_left = (self.place == k) | (len(model.fits) == 1)
            for part in [fit.test] + [fit.train, fit.validation] * (len(model.fits) == 1):
                scores[:, part.rows], is_left[part.rows] = part.scores.T, False
            scores[:, is_left] = fit.scorer(self.events.x, np.flatnonzero(is_left)).T
        return scores

    def trained(self) -> Trained:
        return self._trained

    def _arrays(self) -> dict[str, Array]:
        events, whole, fold, first = (
            self.events,
            self.events.whole or self.events,
            self.folds[0],
            self.models[self.best_stored].fits[0],
        )
        rows, arrays = some_rows(np.flatnonzero(whole.w), _EXAMPLES), dict[str, Array]()
        if not events.whole:
            # A network's representation belongs to one fold, and differs for the events that it was trained on.
            used = fold.test if first.network else np.flatnonzero(events.w)
            arrays, rows = reference_arrays(events, bool(self.config.split.folds) | (self.place == TEST), used)
            arrays |= (
                {"visible": self.analysis.visible[events.everything.position[rows] if events.everything else rows]}
                if self.analysis
                else {}
            )
            if first.network:
                arrays["representation"] = first.network.run(events.data, rows, representation=True)
                arrays["scores"] = first.test.scores[np.searchsorted(fold.test, rows)]
        arrays["reference"] = whole.x[rows]
        if events.objects is not None:
            arrays |= object_arrays(events.objects[rows[:_EXAMPLES]])
        if self.totals and not self.config.split.folds:
            arrays["seen"] = self.totals.seen
        elif not self.config.split.folds:
            seen = owners_of(events.data, self.config.level, np.append(fold.train, fold.validation))
            arrays["seen"] = np.sort(row_keys(whole.x[:, : len(whole.features)])[seen])
        return arrays

    @cached_property
    def _trained(self) -> Trained:
        return replace(
            self.scoring(),
            arrays=self._fold_index | self._arrays(),
            facts=sample_facts(self.config, self.events) | (self.analysis.facts if self.analysis else {}),
        )

    @cached_property
    def _fold_index(self) -> dict[str, Array]:
        return fold_index_of(self.events, self.config)

    def scoring(self) -> Trained:
        """Return the models, without the events that a run keeps."""
        config, events, whole = self.config, self.events, self.events.whole or self.events
        models = {name: self._stored(model) for name, model in self.models.items()}
        return Trained(
            events.task,
            events.classes,
            events.outputs(),
            whole.inputs,
            config.missing,
            config.cut,
            config.event_id,
            config.split.folds,
            self.best_stored,
            models,
            self._fold_index,
            len(whole.features),
            config.spectators,
            {sample.name: config.weight_of(sample) or "1" for sample in config.simulated},
            config.layout,
            next((sample.hits.key for sample in config.samples if sample.hits), None),
            config.rows,
        )

    def _stored(self, model: ModelResult) -> StoredModel:
        programs = [fit.program for fit in model.fits if fit.program]
        scorers = [] if programs else [fit.scorer for fit in model.fits]
        networks = [fit.network for fit in model.fits if fit.network]
        inputs = programs[0].width if programs and not networks else len((self.events.whole or self.events).features)
        return StoredModel(
            model.kind, self.meaning(model), model.priors, inputs, lambda: Parts(programs, None, networks), scorers
        )

    def meaning(self, model: ModelResult) -> str:
        events = self.events
        if events.targets:
            own = model.fits[0].model
            names = {"squared": "geometric mean" if self.config.log_target else "mean", "absolute": "median"}
            names |= {"quantile": f"{getattr(own, 'quantile', 0):g} quantile"}
            return (
                f"the {names.get(getattr(own, 'loss', 'squared'), 'best estimate, by its loss,')} of "
                f"{', '.join(events.targets)}"
            )
        if model.decorrelated:
            return f"the share of the background at the same {model.decorrelated} that scores lower; not a probability"
        if not model.fits[0].is_probability:
            return "a ranking, not a probability: higher is more like the class"
        priors = model.priors or []
        given = (
            "equal class priors"
            if np.ptp(priors) < 1e-6
            else "the class priors " + " : ".join(f"{p:.4g}" for p in priors)
        )
        return (
            f"the probability of {'each class' if events.task == 'multiclass' else repr(events.classes[1])}, "
            f"given {given}{' and the weights of training' * self.config.has_training_weights}"
        )


def _model_metrics(model: ModelResult) -> dict[str, Any]:
    overtraining = asdict(model.overtraining)
    overtraining["ks"] = {name: [test._asdict() for test in tests] for name, tests in model.overtraining.ks.items()}
    points = {
        name: {"recommended_cut": point.cut}
        | entries("signal", point.signal)
        | entries("background", point.background)
        | entries("significance", point.significance)
        | {"significance_without_cut": point.significance_without_cut}
        for name, point in model.working_points.items()
    }
    optional = {
        "cuts": points,
        "sculpting": {name: asdict(own) for name, own in model.sculpting.items()},
        "members": model.shares,
        "rejection": [own.metrics() for own in model.rejections],
        "coefficients": {name: estimate._asdict() for name, estimate in model.coefficients.items()},
        "selections": model.selections,
        "tuned": [fit.tuned.options for fit in model.fits if fit.tuned],
    }
    common = {"type": model.kind, "seconds": model.seconds, **model.figures, "overtraining": overtraining}
    return common | {key: value for key, value in optional.items() if value}

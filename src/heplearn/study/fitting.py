"""Fits every model on every fold, and scores each fold's events."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import heplearn
from heplearn import cluster
from heplearn.arrays import Array, some_rows
from heplearn.checkpoints import digest
from heplearn.cluster import shared, side_by_side, spread
from heplearn.errors import InputError, context
from heplearn.events.inputs import Data
from heplearn.events.splits import TRAIN, Fold, stratified_parts
from heplearn.learn.objectives import Objective
from heplearn.models.base import Model
from heplearn.models.blend import Blend
from heplearn.models.criterion import Criterion
from heplearn.models.decorrelation import decorrelated, overlap_factors
from heplearn.models.encoding import Encoding
from heplearn.models.network import Network, fits_at_once
from heplearn.models.outside import Outside, asked_loss
from heplearn.models.problem import Curve, Part, Problem, Stream
from heplearn.models.structured import Structured, outputs_for
from heplearn.models.trained_net import TrainedNet
from heplearn.models.weights import Cancellation, pose
from heplearn.parallel import run_jobs, threads
from heplearn.program import Node, Program, Scorer, apply, inputs
from heplearn.resources import return_free_memory
from heplearn.run.config import Config
from heplearn.study.dividing import Divider
from heplearn.study.events import Events
from heplearn.study.log import Log
from heplearn.study.plans import Plan
from heplearn.study.training_weights import StreamedOutliers, Weigh, tamed_weights, training_weights
from heplearn.study.tuning import Tuned, Tuner
from heplearn.study.workplace import Workplace

MOST_TRAINING_SCORES = 100_000
MOST_EVENTS_AT_ONCE = 500_000  # above this, folds are fitted and models evaluated one by one, to save memory
_SHARE_FOR_QUANTILES = 0.3


@dataclass(frozen=True)
class Scored:
    rows: Array
    scores: Array


@dataclass(frozen=True)
class Learnt:
    """What fitting gives. `scorer` takes the study's raw inputs; a foreign estimator has no program."""

    model: Model | None
    program: Program | None
    scorer: Scorer
    is_probability: bool
    priors: Array | None
    tuned: Tuned | None = None
    decorrelated: str | None = None
    network: TrainedNet | None = None


@dataclass(frozen=True, kw_only=True)
class Fit(Learnt):
    """One model on one fold. Only some training events are scored if they are many. A regressor has a `criterion`."""

    seconds: float
    criterion: Criterion | None = None
    cancellation: Cancellation | None = None
    train: Scored
    validation: Scored
    test: Scored

    @property
    def is_bounded(self) -> bool:
        return self.is_probability or self.decorrelated is not None

    @property
    def surrogate(self) -> Objective | None:
        return None if self.decorrelated else getattr(self.model, "surrogate", None)

    @property
    def curve(self) -> Curve | None:
        return self.model.curve_ if self.model else None


class _Job(NamedTuple):
    name: str
    plan: Plan
    fold: int
    members: list[Fit]


class Fitter:
    """It is sent to the workers of a cluster, so it holds no log."""

    def __init__(self, config: Config, events: Events, folds: list[Fold], workplace: Workplace | None) -> None:
        self._config, self._events, self._folds, self._journal = (
            config,
            events,
            folds,
            workplace.journal if workplace else None,
        )
        self._encoding = Encoding(events.features, config.missing)
        self._table = self._encoding.table(events.x[:, : len(events.features)])
        given = [feature for feature in (events.whole or events).features if not feature.is_summary]
        self._globals, self._data = Encoding(given, config.missing) if given else None, None
        if events.objects is not None:
            x = events.data.x[:, : len(given)]
            self._data = Data(self._globals.table(x) if self._globals else x, events.objects)
        self._checkpoints, self._outliers = workplace.checkpoint if workplace else None, StreamedOutliers()
        streamed = [self._take_note(chunk) for chunk in events.chunks()] if events.everything else []
        self._events = self._outliers.tamed_subset(events)
        self._origin = self._digest(streamed) if workplace else ""
        self._seconds_share = 1.0
        self.cancellations: dict[int, Cancellation] = {}

    def _take_note(self, chunk: Events) -> str:
        """Look for outlying weights in a chunk, and return a digest of all that decides how it is learnt."""
        self._outliers.add(chunk)
        return digest(chunk.x, chunk.y, chunk.w, chunk.train_w, chunk.flattened, chunk.sample, chunk.keys)

    def _digest(self, streamed: list[str]) -> str:
        """Sum up the inputs. A problem adds its rows, targets and weights; for a stream, the config decides those."""
        data, config = self._data, self._config
        objects = [getattr(data.objects, field.name) for field in fields(data.objects)] if data and data.objects else []
        arrays = [self._table, *([data.x] if data else []), *objects]
        layout = [(array.shape, array.dtype) for array in arrays if isinstance(array, np.ndarray)]
        stream = streamed and (streamed, config.split, config.seed, config.missing, config.log_target, config.balance)
        return digest(heplearn.__version__, stream, layout, *arrays)

    def fit(self, plans: dict[str, Plan], log: Log) -> dict[str, list[Fit]]:
        log.begin("Training", len(self._folds) * len(plans))
        numbers, fits = range(len(self._folds)), dict[tuple[str, int], Fit]()
        has_nets = any(isinstance(plan.estimator, Network) for plan in plans.values())
        is_small = len(self._events) <= MOST_EVENTS_AT_ONCE and not self._events.everything

        def fit(common: Any, problem: Problem, name: str, k: int) -> Fit:
            job = _Job(name, plans[name], k, [fits[member, k] for member in plans[name].members])
            # A search sends out its own trials.
            (done,) = (
                [self._fit({k: problem}, job)]
                if job.plan.search
                else spread(lambda pair, own: pair[0]._fit(pair[1], own), [job], common)
            )
            log.advance()
            return done

        for wave in [numbers] if is_small or cluster.in_use() else [[k] for k in numbers]:
            posed, at_once = run_jobs([partial(self.pose, k) for k in wave]), 1 if cluster.in_use() else len(wave)
            problems = {k: replace(problem, folds=at_once) for k, problem in zip(wave, posed, strict=True)}
            self._seconds_share = (len(wave) if cluster.in_use() else min(threads(), len(wave))) / len(self._folds)
            common, together = shared((self, problems)), fits_at_once(at_once) if has_nets else 1
            for is_blend in (False, True):
                names = [name for name, plan in plans.items() if bool(plan.members) == is_blend]
                # Fold by fold and slowest first: one thread compiles a network while another grows trees.
                pairs = [(name, k) for k in wave for name in reversed(names)]
                pairs.sort(key=lambda pair: names.index(pair[0]) if together > 1 else 0)
                jobs = [partial(fit, common, problems[k], name, k) for name, k in pairs]
                is_serial = self._events.everything and not cluster.in_use()
                fits |= zip(pairs, [job() for job in jobs] if is_serial else side_by_side(jobs, together), strict=True)
        for k in numbers:  # models that see different things cancel differently, and the worst is told
            if found := [one for name in plans if (one := fits[name, k].cancellation)]:
                self.cancellations[k] = max(found, key=lambda one: (one.negative_density, one.floor_share))
        return {name: [fits[name, k] for k in numbers] for name in plans}

    def _seed(self, k: int) -> int:
        return int(np.random.SeedSequence([self._config.seed, k]).generate_state(1)[0] >> 1)

    def pose(self, k: int, **weighing: Any) -> Problem:
        weigh = training_weights(self._events, self._folds[k].train, self._config)
        return self._problem(k, self._folds[k].train, weigh(self._events), self._stream(k, weigh), **weighing)

    def _stream(self, k: int, weigh: Weigh) -> Stream | None:
        events, config, encoding, outliers = self._events, self._config, self._encoding, self._outliers
        if not events.everything:
            return None
        divider = Divider(events, config)

        def parts() -> Iterator[Part]:
            for chunk in map(outliers.tamed_chunk, events.chunks()):
                w, table = weigh(chunk), encoding.table(chunk.x[:, : len(chunk.features)])
                if len(rows := np.flatnonzero((divider.parts(chunk)[k] == TRAIN) & (chunk.w != 0) & (w != 0))):
                    yield Part(table, rows, np.log(chunk.y[rows]) if config.log_target else chunk.y[rows], w[rows])

        count = round(events.everything.stands_for[self._folds[k].train].sum())
        return Stream(parts, count, events.everything.spool.scratch.path)

    def _problem(self, k: int, rows: Array, w: Array, stream: Stream | None = None, **weighing: Any) -> Problem:
        events = self._events

        def part(rows: Array) -> Part:
            rows = rows if w is events.w else rows[w[rows] != 0]
            y = events.y[rows]
            if not len(y) or (events.classes and not np.bincount(y, minlength=len(events.classes)).all()):
                raise InputError("a class has no events with a training weight. Check `train_weight`.")
            return Part(self._table, rows, np.log(y) if self._config.log_target else y, w[rows])

        problem, cancellation = pose(
            events.task, len(events.outputs()), part(rows), part(self._folds[k].validation),
            balance=bool(self._config.balance), seed=self._seed(k), stream=stream,
            samples=events.sample, units=events.units, **weighing,
        )  # fmt: skip
        # In float32, the overall size of the weights cannot reach a result through their last digits.
        assert problem.validation is not None
        train, validation = (replace(p, w=p.w.astype(np.float32)) for p in (problem.train, problem.validation))
        return replace(
            problem, train=train, validation=validation, cancellation=cancellation, data=self._data,
            checkpoints=self._checkpoints, origin=self._origin,
        )  # fmt: skip

    def _fit(self, problems: dict[int, Problem], job: _Job) -> Fit:
        name, plan, k, members = job
        start, fold, problem = time.perf_counter(), self._folds[k], problems[k]
        with context(f"model {name!r}"):
            if plan.is_outside:
                learnt = self._learn_outside(plan, k, problem)
            elif plan.decorrelate:
                learnt = self._learn_decorrelated(plan, k, problem)
            else:
                weighing = plan.estimator.weighing(self._data)
                if weighing and (problem.cancellation or len(problem.outliers)):
                    problem = replace(self.pose(k, **weighing), folds=problem.folds)
                learnt = self._learn(plan, k, problem, members)
            seconds = time.perf_counter() - start + sum(member.seconds for member in members)
            parts = some_rows(fold.train, MOST_TRAINING_SCORES), fold.validation, fold.test
            train, validation, test = scored = [Scored(rows, learnt.scorer(self._events.x, rows)) for rows in parts]
        if not all(np.isfinite(one.scores).all() for one in scored):
            raise InputError(f"model {name!r} gave scores that are not finite. Check its options.")
        return_free_memory()
        criterion = None
        if problem.task == "regression":
            loss = learnt.model.asked_loss(problem) if learnt.model else asked_loss(plan.estimator)
            criterion = Criterion.of(loss, problem.train, self._config.log_target)
        return Fit(
            **vars(learnt), seconds=seconds, criterion=criterion, cancellation=problem.cancellation,
            train=train, validation=validation, test=test,
        )  # fmt: skip

    def _learn(self, plan: Plan, k: int, problem: Problem, members: Sequence[Fit] = ()) -> Learnt:
        model, tuned = plan.estimator.seeded_copy(self._seed(k)), None
        if plan.search:
            model, tuned = Tuner(model, plan.search, problem, self._seed(k)).tune(self._seconds_share, self._journal)
        elif isinstance(model, Blend):
            model.learn_from([fit.model for fit in members if fit.model], problem)
        else:
            model.learn(problem)
        is_net = isinstance(model, Structured)
        output = model.program_.output if is_net else model.program_(self._encoding.output)
        if self._config.log_target:  # the limit keeps a linear model's prediction finite, in float32 too
            output = apply("exp", apply("minimum", output, 80.0))
        is_classifier = problem.task != "regression"
        learnt = Learnt(
            model,
            *_with_scorer(output),
            is_classifier and model.gives_probability,
            problem.priors if is_classifier else None,
            tuned,
        )
        return self._with_network(learnt, model.network_) if is_net else learnt

    def _with_network(self, learnt: Learnt, network: TrainedNet) -> Learnt:
        """The program of such a model only finishes the network's outputs."""
        if self._globals:
            features = Program.of(network.prepare["features"](self._globals.output))
            network = replace(network, prepare=network.prepare | {"features": features})
        data, finish = self._events.data, learnt.scorer

        def scorer(_: Array, rows: Array | None) -> Array:
            assert rows is not None
            return finish(outputs_for(network, data, rows), None)

        return replace(learnt, scorer=scorer, network=network)

    def _learn_decorrelated(self, plan: Plan, k: int, problem: Problem) -> Learnt:
        """Some background is kept from training, for scores on training events would give biased quantiles."""
        events, train, validation = self._events, problem.train, self._folds[k].validation
        column = [feature.name for feature in events.inputs].index(str(plan.decorrelate))
        masses = events.x[:, column].astype(np.float64)
        has_mass = ~events.inputs[column].is_gap(masses, self._config.missing)
        keys = train.rows if events.units is None else events.units[train.rows]
        shares = [1 - _SHARE_FOR_QUANTILES, _SHARE_FOR_QUANTILES]
        is_kept_back = stratified_parts(keys, train.y, shares, np.ones(len(train), bool), self._seed(k)) == 1
        is_kept_back &= train.y == 0
        rest, rows = (
            train.rows[~is_kept_back],
            np.append(train.rows[is_kept_back], validation[events.y[validation] == 0]),
        )
        rows, signal = rows[has_mass[rows]], train.rows[(train.y == 1) & has_mass[train.rows]]
        seen, physical = np.append(train.rows, validation), events.w.copy()
        physical[seen] = tamed_weights(events, events.w, seen)
        if not min(physical[rows].sum(), physical[signal].sum()) > 0:
            raise InputError(f"too few events have a value of {plan.decorrelate!r} to decorrelate from it.")
        w = training_weights(events, self._folds[k].train, self._config)(events).copy()
        w[seen] = tamed_weights(events, w, seen)
        seen = seen[has_mass[seen]]
        w[seen] *= overlap_factors(masses[seen], events.y[seen], w[seen])
        learnt = self._learn(plan, k, self._problem(k, rest, w))
        assert learnt.model is not None
        x = inputs(max(column + 1, len(events.features)))
        margin = learnt.model.learnt_(self._encoding.program(x.take(range(len(events.features)))))
        mass = Encoding([events.inputs[column]], self._config.missing).program(x.take([column]))
        margins = learnt.model.learnt_.run(self._table, rows)[:, 0]
        output = decorrelated(margin, mass, margins, masses[rows], physical[rows], masses[signal])
        return Learnt(learnt.model, *_with_scorer(output), False, None, learnt.tuned, plan.decorrelate)

    def _learn_outside(self, plan: Plan, k: int, problem: Problem) -> Learnt:
        outside = Outside(plan.estimator, self._seed(k)).learn(problem)
        scorer = partial(outside.score_rows, self._encoding.program, self._config.log_target)
        return Learnt(None, None, scorer, outside.gives_probability, outside.priors)


def _with_scorer(output: Node) -> tuple[Program | None, Scorer]:
    program = Program.of(output)
    return program if program.is_plain_data else None, lambda x, rows: program.run(x[:, : program.width], rows)

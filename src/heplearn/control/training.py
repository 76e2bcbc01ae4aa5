"""Trains an agent: PPO, checks on validation episodes, and a last test on fresh ones."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from heplearn.control.options import Options
from heplearn.control.policy import Evaluation, Policy, evaluate
from heplearn.control.worlds import Worlds
from heplearn.errors import Diverged
from heplearn.metrics.weighted import Estimate, is_clearly_below
from heplearn.parallel import stop_if_cancelled

_CHECKED_COPIES, _MOST_TESTED_COPIES = 20, 100
_STEPS_A_CHECK = 4000
_CONFIRMING, _FEWEST_CONFIRMING = 3, 100  # times the test's episodes, and episodes
_GROWTH, _FEWEST_CHECKS = 0.25, 12
_PLAIN = ("kept", "steps", "seconds", "goal", "diverged")


@dataclass
class Progress:
    """Mean returns by the number of steps taken: of exploring episodes, and of the checks. One check is `kept`."""

    exploring: dict[int, float] = field(default_factory=dict)
    checks: dict[int, Estimate] = field(default_factory=dict)
    kept: int = 0
    steps: int = 0
    seconds: float = 0.0
    goal: float | None = None
    diverged: str | None = None


@dataclass(frozen=True)
class Training:
    """`name` is the environment's id, if it was given as one."""

    name: str | None
    options: Options
    policy: Policy
    progress: Progress
    test: Evaluation

    def metrics(self) -> dict[str, Any]:
        plain = {key: getattr(self.progress, key) for key in _PLAIN}
        return {"best": "policy", "task": "control", "environment": self.name, **self.test.metrics(), **plain}

    def facts(self) -> dict[str, Any]:
        """Return all but the policy and the test's arrays, as plain data."""
        options = self.options.model_dump(exclude=None if self.name else {"environment_options"})
        return self.metrics() | {
            "options": options,
            "exploring": list(self.progress.exploring.items()),
            "checks": list(self.progress.checks.items()),
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any], options: Options, policy: Policy, test: Evaluation) -> "Training":
        checks = {steps: Estimate(*mean) for steps, mean in facts["checks"]}
        progress = Progress(dict(facts["exploring"]), checks, **{key: facts[key] for key in _PLAIN})
        return cls(facts["environment"], options, policy, progress, test)


def train(environment: Any, options: Options, advance: Callable[[], None]) -> Training:
    """`advance` is called after each hundredth of the steps."""
    from heplearn.control.ppo import Learner

    start, rng = time.perf_counter(), np.random.default_rng(options.seed)
    with (
        closing(Worlds(environment, options.copies, options.environment_options)) as worlds,
        closing(Worlds(environment, _CHECKED_COPIES, options.environment_options)) as others,
        closing(Worlds(environment, copies_to_test(options.episodes), options.environment_options)) as fresh,
    ):
        learner, progress = (
            Learner(worlds, options, rng),
            Progress(goal=worlds.goal if options.goal == "auto" else options.goal),
        )
        kept, due, episodes = None, 0.0, _CHECKED_COPIES
        try:
            for done in range(1, learner.rounds + 1):
                stop_if_cancelled()
                if returns := learner.improve():
                    progress.exploring[learner.steps] = float(np.mean(returns))
                for _ in range(100 * (done - 1) // learner.rounds, 100 * done // learner.rounds):
                    advance()
                if learner.steps < due and done < learner.rounds:
                    continue
                check = evaluate(learner.policy, others, episodes, int(rng.integers(2**31)), options.episode_limit)
                is_solved = _would_pass(check, progress.goal, options.episodes)
                if is_solved:  # a short check can miss rare failures, and one of many checks can be lucky
                    count = max(_CONFIRMING * options.episodes, _FEWEST_CONFIRMING)
                    check = evaluate(learner.policy, fresh, count, int(rng.integers(2**31)), options.episode_limit)
                    is_solved = _would_pass(check, progress.goal, options.episodes)
                progress.checks[learner.steps] = mean = check.mean
                # A later policy is usually the better one, so only a clear fall counts against it.
                if is_solved or not any(is_clearly_below(mean, old, 3) for old in progress.checks.values()):
                    kept, progress.kept = learner.policy, learner.steps
                if is_solved:
                    break
                episodes = _CHECKED_COPIES * math.ceil(_STEPS_A_CHECK / _CHECKED_COPIES / (check.lengths.mean() + 10))
                due = learner.steps + min(_GROWTH * learner.steps, options.steps / _FEWEST_CHECKS)
        except Diverged as error:
            if kept is None:
                raise
            progress.diverged = f"After {learner.steps:,} steps, {error} The policy of step {progress.kept:,} is kept."
        assert kept is not None
        progress.steps, progress.seconds = learner.steps, time.perf_counter() - start
        test = evaluate(kept, fresh, options.episodes, int(rng.integers(2**31)), options.episode_limit)
    return Training(worlds.name, options, kept, progress, test)


def _would_pass(check: Evaluation, goal: float | None, episodes: int) -> bool:
    """Whether a test on so many other episodes will meet the goal, allowing three errors of the check and the test."""
    mean, error = check.mean
    return goal is not None and mean - 3 * error * math.sqrt(1 + len(check.returns) / episodes) >= goal


def copies_to_test(episodes: int) -> int:
    return min(episodes, _MOST_TESTED_COPIES)

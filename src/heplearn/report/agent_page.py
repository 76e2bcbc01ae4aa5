"""The report of an agent."""

from collections.abc import Iterable, Iterator

import numpy as np
import yaml

from heplearn.control.policy import Evaluation
from heplearn.control.training import Training
from heplearn.metrics.binning import bin_edges
from heplearn.metrics.weighted import is_clearly_below
from heplearn.report import canvas
from heplearn.report.canvas import Plot, colour
from heplearn.report.page import Item, Page
from heplearn.report.words import Listing, number, with_error
from heplearn.run.json_file import jsonable


def in_words(test: Evaluation) -> str:
    stopped = f" {test.cut_short} of them had not ended at `episode_limit`, and were stopped." * bool(test.cut_short)
    return f"The mean return is {with_error(*test.mean)} on {len(test.returns):,} fresh episodes.{stopped}"


def verdict(training: Training) -> list[str]:
    progress = training.progress
    lines = [
        in_words(training.test),
        f"Training took {progress.steps:,} steps and {progress.seconds:.1f} s. The policy is that of step "
        f"{progress.kept:,}, chosen on other episodes.",
    ]
    if progress.goal is not None:
        lines.append(f"The goal of {number(progress.goal)} is {_outcome(training, progress.goal)}.")
    return lines + ([progress.diverged] if progress.diverged else [])


def _outcome(training: Training, goal: float) -> str:
    """Say whether the goal is met, and if not, what would help."""
    progress, (mean, error) = training.progress, training.test.mean
    if mean >= goal:
        return "met" if mean - 2 * error >= goal else "met, though by less than two errors"
    if progress.diverged:
        return "not met, for training diverged"
    if progress.steps < training.options.steps:
        return "not met, though it held on the episodes that stopped training; `goal: null` trains on"
    if mean + 2 * error >= goal:
        return "not met, by less than two errors; test on more `episodes`, or try more `steps`"
    if progress.kept < progress.steps:
        return "not met, and the policy got worse after the one that is kept; lower `learning_rate`"
    early = [check for steps, check in progress.checks.items() if steps <= progress.steps / 2]
    if not early or is_clearly_below(early[-1], training.test.mean, 2):
        return "not met, and the return was still rising; try more `steps`"
    return (
        "not met, and the return did not clearly rise in the second half of training; "
        "try a higher `discount` or `entropy`, or else many more `steps`"
    )


def _plots(training: Training) -> Iterator[Plot]:
    progress, (figure, (curve, spread)) = training.progress, canvas.panels(2, 2)
    lines = curve.plot(list(progress.exploring), list(progress.exploring.values()), color=colour(4), linewidth=0.9)
    means, errors = np.transpose(list(progress.checks.values()))
    lines.append(canvas.points(curve, np.array(list(progress.checks)), means, errors, colour(0)))
    lines += curve.plot(progress.kept, progress.checks[progress.kept].value, "ko", fillstyle="none", markersize=8)
    canvas.legend(curve, lines, ["while exploring", "checks, with the best actions", "kept"], "lower right")
    curve.set(xlabel="Steps", ylabel="Mean return", xlim=(0, 1.03 * progress.steps))
    edges = bin_edges(training.test.returns, 25)
    canvas.steps(spread, edges, np.histogram(training.test.returns.clip(*edges[[0, -1]]), edges)[0], colour(0), True)
    spread.set(xlabel="Return", ylabel="Fresh episodes", ylim=(0, None))
    yield Plot("returns", "Return against steps", "", figure)


def page(training: Training) -> Page:
    options = yaml.safe_dump(jsonable(training.facts()["options"]), sort_keys=False)
    sections: dict[str, Iterable[Item]] = {"Training": _plots(training), "Options": [Listing("Options", options)]}
    return Page(f"heplearn agent: {training.name or 'an environment of your own'}", verdict(training), sections)

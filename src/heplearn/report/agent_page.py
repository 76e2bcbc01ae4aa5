"""The report of an agent."""

from collections.abc import Iterable, Iterator

import numpy as np
import yaml

from heplearn.control.policy import Evaluation
from heplearn.control.training import Training
from heplearn.metrics.binning import bin_edges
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
        is_met = training.test.mean.value >= progress.goal
        lines.append(f"The goal of {number(progress.goal)} is {'met' if is_met else 'not met; try more `steps`'}.")
    return lines + ([progress.diverged] if progress.diverged else [])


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

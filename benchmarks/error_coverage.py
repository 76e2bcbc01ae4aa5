"""How often errors miss the truth, and tests raise false alarms, on the toys of tests/toys."""

import argparse
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from common import HERE, header, row
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(HERE.parent / "tests"))

from toys import alarms, figures, pvalues
from toys.scenarios import SCENARIOS


def coverage(pulls: np.ndarray) -> str:
    """The shares within one error, and beyond three. The second counts the toys where nothing was measured too."""
    measured = np.abs(pulls[np.isfinite(pulls)])
    beyond = f"{100 * np.sum(measured > 3) / len(pulls):.1f}"
    if len(measured) < 0.1 * len(pulls):
        return f"– / {beyond}"
    return f"{100 * np.mean(measured < 1):.0f} / {beyond}" + "*" * (len(measured) < 0.9 * len(pulls))


def rows(run: Callable[[Any], Mapping[str, Any]], cell: Callable[[Any], str], seen: set[str]) -> None:
    found = [run(draw) for draw in SCENARIOS.values()]
    for name in [name for name in found[0] if name not in seen]:
        row([name, *(cell(each[name]) for each in found)])
    seen.update(found[0])


def level(name: str, draw: Any, count: int) -> dict[str, float]:
    rng = np.random.default_rng(1)
    return {name: float(np.mean([pvalues.TESTS[name](draw, rng) < 0.05 for _ in range(count)]))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toys", type=int, default=1000, help="for each figure or test")
    parser.add_argument("--studies", type=int, default=200, help="in their place, where a toy trains a model")
    parser.add_argument("--only", choices=["errors", "tests"])
    parser.add_argument("--skip", nargs="*", default=[], help="tests to leave out")
    settings = parser.parse_args()
    many, few, seen = settings.toys, settings.studies, set[str]()
    threadpool_limits(1)  # the toys are too small to gain from more
    if settings.only != "tests":
        header("Figure", *SCENARIOS)
        for toys, count in ((figures.FIGURES, many), (figures.STUDIES, few)):
            for toy in toys.values():
                rows(lambda draw, toy=toy, count=count: figures.pulls(toy, draw, count, seed=1), coverage, seen)
    if settings.only != "errors":
        header("Test", *SCENARIOS)
        per_cent = "{:.1%}".format
        for name in [name for name in pvalues.TESTS if name not in settings.skip]:
            rows(lambda draw, name=name: level(name, draw, few if name in pvalues.SLOW else many), per_cent, seen)
        for toy in alarms.ALARMS.values():
            rows(lambda draw, toy=toy: alarms.rates(toy, draw, few, seed=1), per_cent, seen)


if __name__ == "__main__":
    main()

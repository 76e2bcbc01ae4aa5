"""What a file's own bookkeeping says about events that were generated but are not in it."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.select import chunks_for
from heplearn.events.source import Source, unreadable
from heplearn.run.other_trees import other_tree

_ROUNDING = 1e-4
_COUNTS = ("genEventCount", "genEventCount_", "totalEvents", "nEventsProcessed")
_SUMS = ("genEventSumw", "genEventSumw_", "totalEventsWeighted", "sumOfWeights", "sum_of_weights", "SumWeights")
_GENERATOR_WEIGHTS = ("genWeight", "weight_mc", "mcWeight")
_LEDGER_TREE = re.compile(r"runs|sum_?(of_?)?weights|meta_?(data|tree)", re.IGNORECASE)
_CUT_FLOW = re.compile(r"cut_?flow|cutbookkeeper|eventcount", re.IGNORECASE)


class _Finding(NamedTuple):
    evidence: str
    advice: str = "the sum over all generated events, as a number"


def refuse_skims(sources: Sequence[Source], sums: Sequence[float], text: str) -> None:
    """`sums` has each source's sum of the expression `text`."""
    by_file: dict[Any, list[int]] = {}
    for i, source in enumerate(sources):
        by_file.setdefault(source.path or i, []).append(i)
    for numbers in by_file.values():
        trees = [sources[i] for i in numbers]
        finding = _in_file(trees, math.fsum(sums[i] for i in numbers)) or _in_column(trees[0], math.fsum(sums))
        if finding:
            raise InputError(
                f"{trees[0].name} is a skim: {finding.evidence}. Summing {text!r} over what is left would give a "
                f"wrong yield. Give `sum_weights` {finding.advice}."
            )


def _in_file(trees: Sequence[Source], total: float) -> _Finding | None:
    source = trees[0]
    if not (source.path and source.path.name.lower().endswith(".root")):
        return None
    import uproot

    with unreadable(source.name), source.path.open("rb") as file, uproot.open(file) as directory:
        kinds = directory.classnames(cycle=False)
        flows = {
            name: directory[name].values()
            for name, kind in kinds.items()
            if kind.startswith("TH1") and _CUT_FLOW.search(name.rpartition("/")[2])
        }
    for name, kind in kinds.items():
        is_ledger = kind.endswith(("TTree", "RNTuple")) and _LEDGER_TREE.fullmatch(name.rpartition("/")[2])
        if is_ledger and (finding := _in_ledger(other_tree(source, name), trees, total)):
            return finding
    count = sum(tree.count() for tree in trees)
    for name, bins in flows.items():
        is_whole = math.isclose(bins[0], total, rel_tol=_ROUNDING) or bins[0] == count
        # Its weights may be any, so it must count events, or else reach this tree's sum.
        is_comparable = (bins[0] % 1 == 0 and bins[0] > count) or np.isclose(bins[bins < bins[0]], total).any()
        if is_comparable and not is_whole:
            return _Finding(f"the histogram {name!r} starts from {bins[0]:,.10g}, and {count:,} events are left")
    return None


def _in_ledger(ledger: Source, trees: Sequence[Source], total: float) -> _Finding | None:
    counted, summed, count = _first(ledger, _COUNTS), _first(ledger, _SUMS), sum(tree.count() for tree in trees)
    advice = [f'"{ledger.table}:{summed}"'] if summed else []
    if counted:
        generated = _sum(ledger, counted)
        evidence = f"{ledger.table}:{counted} is {generated:,.0f}, and {count:,} events are left"
        return _Finding(evidence, *advice) if generated > count else None
    if not summed:
        return None
    generated, weight = _sum(ledger, summed), _first(trees[0], _GENERATOR_WEIGHTS)
    left = sum(_sum(tree, weight) for tree in trees) if weight else total
    # Other weights than the generator's may sum to more than the bookkeeping without any event being lost.
    if any(math.isclose(generated, one, rel_tol=_ROUNDING) for one in (left, total)) or (
        not weight and left > generated
    ):
        return None
    return _Finding(f"{ledger.table}:{summed} is {generated:g}, and the events that are left sum to {left:g}", *advice)


def _in_column(source: Source, total: float) -> _Finding | None:
    """Some files repeat the whole sample's sum in each event."""
    if not (name := _first(source, _SUMS)):
        return None
    expression = Expression(name, source)
    values = expression.numbers(next(chunks_for(source, [expression])))
    if len(values) < 2 or np.ptp(values) != 0 or values[0] <= total * (1 + _ROUNDING):
        return None
    return _Finding(f"its column {name!r} is {values[0]:g}, and the sample's events sum to {total:g}")


def _first(source: Source, names: Sequence[str]) -> str | None:
    return next((found for name in names if (found := source.find(name)) and source.columns[found].is_scalar), None)


def _sum(source: Source, name: str) -> float:
    return math.fsum(np.sum(chunk.columns[name], dtype=np.float64) for chunk in source.chunks([name]))

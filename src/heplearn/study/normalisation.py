"""The factor that turns a sample's weights into expected events."""

import math
import re
from collections.abc import Sequence

import numpy as np

from heplearn.errors import InputError
from heplearn.events.expression import Expression
from heplearn.events.select import chunks_for, finite
from heplearn.events.source import Source
from heplearn.run.config import Sample
from heplearn.run.other_trees import other_tree
from heplearn.study.skims import refuse_skims


def normalisation(sample: Sample, lumi: float | None, sources: Sequence[Source]) -> float:
    if sample.xsec is None or sample.sum_weights is None or lumi is None:
        return sample.scale
    total = sample.sum_weights if isinstance(sample.sum_weights, float) else _summed(sample.sum_weights, sources)
    if not total > 0:
        raise InputError(f"`sum_weights` is {total:g}, and must be positive.")
    return sample.scale * sample.xsec * lumi / total


def _summed(text: str, sources: Sequence[Source]) -> float:
    """Sum over every entry of every file, whatever the cuts."""
    is_over_events = True
    if in_tree := re.fullmatch(r"\s*([\w/;]+):(?!:)(.+)", text):
        is_over_events = any(source.table == in_tree[1] for source in sources)
        files = {source.path or id(source): source for source in sources}
        sources, text = [other_tree(source, in_tree[1]) for source in files.values()], in_tree[2]
    sums = [_sum_over(source, text, is_over_events) for source in sources]
    if is_over_events:
        refuse_skims(sources, sums, text)
    return math.fsum(sums)


def _sum_over(source: Source, text: str, is_over_events: bool) -> float:
    expression, sums = Expression(text, source, "sum of weights"), []
    for chunk in chunks_for(source, [expression]):
        values = finite(expression, chunk)
        if is_over_events and re.search("sum|totalevents", text.lower()) and len(values) > 1 and np.ptp(values) == 0:
            raise InputError(
                f"{source.name}: {text!r} is {values[0]:g} for every event, so it seems to be a total already. "
                "Give `sum_weights` that number, or the tree that has it once a file, as in Runs:genEventSumw."
            )
        sums.append(values.sum())
    return math.fsum(sums)

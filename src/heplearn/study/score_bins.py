"""From the fine histograms of a score to the bins of a fit."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from heplearn.arrays import Array
from heplearn.metrics.binning import bin_variances, merged_bins
from heplearn.study.templates import Process, Stack


def binned(fine: Stack, signals: dict[str, list[str]], bins: int, fewest: float) -> Stack:
    """Merge bins until each has `fewest` effective background events. `signals` has each hypothesis's processes."""
    backgrounds = [process for process in fine.processes if not process.is_signal]
    samples = np.reshape([[one.nominal, one.variance] for one in backgrounds], (-1, 2, len(fine.edges) - 1))
    varied = [sums[0] for process in backgrounds for sums in process.sums.values() if sums[0].sum() >= 0]
    shapes = [fine.only(names).total(is_signal=True)[0] for names in signals.values()]
    kept = merged_bins(shapes, samples, np.reshape(varied, (-1, samples.shape[2])), bins, fewest)
    variances = np.transpose([bin_variances(samples, low, high) for low, high in pairwise(kept)])
    allowed = {process.name: variance for process, variance in zip(backgrounds, variances, strict=True)}
    stack = fine.merged(kept)
    processes = [replace(one, variance=allowed.get(one.name, one.variance)) for one in stack.processes]
    return replace(stack, processes=list(map(_without_negative_bins, processes)))


def _without_negative_bins(process: Process) -> Process:
    """No fit takes a negative bin. Those that merging leaves are small, so they are emptied, at the same yield."""

    def mended(sums: Array) -> Array:
        if sums[0].min() >= 0 or sums[0].sum() <= 0:
            return sums
        positive = np.maximum(sums[0], 0)
        return np.array([positive * sums[0].sum() / positive.sum(), sums[1]])

    return replace(process, sums={name: mended(sums) for name, sums in process.sums.items()})

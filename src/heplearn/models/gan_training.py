"""Trains a GAN's networks on events that are mapped to whitened Gaussians."""

from dataclasses import replace
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.models.encoding import Encoding
from heplearn.models.marginals import Marginals, to_gaussian
from heplearn.models.options import settled
from heplearn.models.problem import Part
from heplearn.models.sampler import Columns, Sampler
from heplearn.models.scaling import for_networks
from heplearn.parallel import stop_if_cancelled
from heplearn.program import Program, concat, inputs

_BLOCK_VALUES = 1 << 20
_MOST_NARROW = 64
_MOST_SEEN = 100_000


class Game:
    """The training events as whitened Gaussians, and the two nets that contest them. `options` are a GAN's."""

    def __init__(self, options: Any, events: Part, columns: Columns, steps: int, rng: np.random.Generator) -> None:
        from heplearn.learn.adversarial import Contest
        from heplearn.nets.gan import Discriminator, Generator, Pixels, View

        self._rng, self._size, self._cumulative, self.done = (
            rng,
            options.batch_size,
            np.cumsum(events.w, dtype=float),
            0,
        )
        given, x = np.split(events.x, [len(columns.conditions)], axis=1)
        is_category = np.array([feature.categories is not None for feature in columns.generated])
        sentinels = [feature.sentinels(columns.missing) for feature in columns.generated]
        self._marginals = Marginals.of(x, events.w, is_category, sentinels)
        self._prepare, self._conditions = None, given
        if columns.conditions:
            encoding = Encoding(columns.conditions, columns.missing)
            table = Part(encoding.program.run(given), np.arange(len(events)), events.y, events.w)
            self._prepare = Program.of(for_networks(encoding.output, table))
            self._conditions = self._prepare.run(given)
        self._fit_whitening(self._rows(max(_BLOCK_VALUES // x.shape[1], 20 * x.shape[1])))
        unwhiten, lowest = np.vstack([self._colour, self._slopes]), self._marginals.high.min(axis=0)
        is_image = columns.image or (x.shape[1] > _MOST_NARROW and lowest.mean() > 0.25)  # as are many sparse columns
        self._view = View.of(unwhiten, Pixels(unwhiten, self._offset, to_gaussian(lowest)) if is_image else None)
        hidden = settled(options.hidden, (128 if x.shape[1] <= _MOST_NARROW else 256,) * 3)
        nets = Generator(x.shape[1], self._view, hidden, rng), Discriminator(self._view, hidden, rng)
        self._contest = Contest(nets, self._view, steps, options.learning_rate, options.penalty, rng)
        self._block = int(
            np.clip(_BLOCK_VALUES // (self._size * events.table.shape[1]), 1, min(max(steps // 20, 1), 250))
        )
        is_whole = self._marginals.is_whole & ~is_category & (np.abs(x) < 2**62).all(axis=0)
        whole = [feature.name for feature, own in zip(columns.generated, is_whole, strict=True) if own]
        facts = columns.conditions, columns.generated, whole, given[self._rows(_MOST_SEEN)], _extremes(given)
        self._sampler = Sampler(Program.of(inputs(1)), *facts)

    def _rows(self, count: int) -> Array:
        return np.searchsorted(self._cumulative, self._rng.random(count) * self._cumulative[-1])

    def _fit_whitening(self, rows: Array) -> None:
        """Take out what is linear in the conditions, and then all correlations."""
        z, design = (
            self._marginals.gaussian(rows, self._rng).astype(float),
            np.pad(self._conditions[rows], ((0, 0), (0, 1)), constant_values=1).astype(float),
        )
        fit = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ z)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(z - design @ fit, rowvar=False)))
        spreads = np.sqrt(np.maximum(variances, 0) + 1e-4)
        self._slopes, self._offset, self._colour, self._whiten = (
            array.astype(np.float32) for array in (fit[:-1], fit[-1], axes * spreads @ axes.T, axes / spreads @ axes.T)
        )

    def play_until(self, step: float) -> Sampler:
        while self.done < step:
            stop_if_cancelled()
            conditions = self._conditions[rows := self._rows(self._block * self._size)]
            real = (self._marginals.gaussian(rows, self._rng) - conditions @ self._slopes - self._offset) @ self._whiten
            arrays = real, self._rng.standard_normal(real.shape, np.float32), conditions
            self._contest.play(*(array.reshape(self._block, self._size, array.shape[1]) for array in arrays))
            self.done += self._block
        given, width = len(self._sampler.conditions), len(self._offset)
        x = inputs(given + width)
        conditions_ = [self._prepare(x.take(range(given)))] if self._prepare else []
        white = self._contest.generator().describe(x.take(range(given, given + width)), conditions_, self._view)
        z = concat([white, *conditions_]) @ np.vstack([self._colour, self._slopes]) + self._offset
        return replace(self._sampler, program=Program.of(self._marginals.restored(z)))


def _extremes(given: Array) -> Array:
    """Return each condition's lowest and highest value, and whether it has gaps."""
    present = np.isfinite(given)
    ends = given.min(axis=0, where=present, initial=3e38), given.max(axis=0, where=present, initial=-3e38)
    return np.column_stack([*ends, ~present.all(axis=0)]).astype(float)

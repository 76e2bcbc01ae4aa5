"""The convolutional network. Images are N × H × W × C."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from heplearn.errors import InputError
from heplearn.nets.backend import Jax
from heplearn.nets.layers import Dense, Noise, activate, biased


class ImageBatch(NamedTuple):
    pixels: Any
    features: Any


class Convolution(eqx.Module):
    weight: Any
    bias: Any
    stride: int = eqx.field(static=True)
    padding: int = eqx.field(static=True)

    def __call__(self, x: Any, ops: Any) -> Any:
        return biased(ops.convolve(x, self.weight, self.stride, self.padding), self.bias)


class Stage(eqx.Module):
    """A convolution, pooling, and residual blocks of two more."""

    first: Convolution
    blocks: list[tuple[Convolution, Convolution]]
    pooling: str | None = eqx.field(static=True)


class CNN(eqx.Module):
    """Pixels enter as asinh((x − centre) × unit), which is linear for ordinary values and tames energy tails."""

    towers: list[list[Stage]]
    head: list[Dense]
    centre: tuple[float, ...] = eqx.field(static=True)
    unit: tuple[float, ...] = eqx.field(static=True)
    activation: str = eqx.field(static=True)
    has_features: bool = eqx.field(static=True)

    def __init__(
        self,
        *,
        shape: Sequence[int],
        features: int,
        outputs: int,
        centre: Sequence[float],
        unit: Sequence[float],
        stages: Sequence[Sequence[int]],
        padding: str,
        pooling: str | None,
        residual: int,
        hidden: Sequence[int],
        views: bool,
        activation: str,
        rng: np.random.Generator,
    ) -> None:
        """Each of `stages` is its channels, kernel and stride."""

        def convolution(inputs: int, channels: int, kernel: int, stride: int, pad: int, gain: float) -> Convolution:
            weight = rng.normal(0, gain / math.sqrt(kernel**2 * inputs), (kernel, kernel, inputs, channels))
            return Convolution(weight.astype(np.float32), np.zeros(channels, np.float32), stride, pad)

        self.towers, width = [], features
        for _ in range(shape[2] if views else 1):
            tower, sides, depth = [], np.array(shape[:2]), 1 if views else shape[2]
            for channels, kernel, stride in stages:
                pad = kernel // 2 if padding == "same" else 0
                if (sides := (sides + 2 * pad - kernel) // stride + 1).min() < 1:
                    raise InputError("the convolutions leave no pixels. Use fewer, or `padding: same`.")
                pools = pooling if sides.min() > 1 else None
                blocks = [
                    (convolution(channels, channels, 3, 1, 1, 1.4), convolution(channels, channels, 3, 1, 1, 0.1))
                    for _ in range(residual)
                ]
                tower.append(Stage(convolution(depth, channels, kernel, stride, pad, 1.4), blocks, pools))
                sides, depth = -(-sides // 2) if pools else sides, channels
            self.towers.append(tower)
            width += int(sides.prod()) * depth
        sizes = [width, *hidden]
        self.head = [
            *(Dense(a, b, rng) for a, b in zip(sizes, hidden, strict=False)),
            Dense(sizes[-1], outputs, rng, 0.1),
        ]
        self.centre, self.unit, self.activation, self.has_features = (
            tuple(centre),
            tuple(unit),
            activation,
            features > 0,
        )

    def __call__(self, batch: ImageBatch, noise: Noise | None = None) -> Any:
        return self.forward(batch, Jax(noise))[0]

    def forward(self, batch: ImageBatch, ops: Any) -> tuple[Any, Any]:
        """Return the outputs, and the representation that they are read from."""

        def flat_maps(pixels: Any) -> Any:
            x = self.scaled(pixels, ops)
            views = [ops.channel(x, i) for i in range(len(self.towers))] if len(self.towers) > 1 else [x]
            return ops.concat([ops.flatten(self.maps(*pair, ops)) for pair in zip(views, self.towers, strict=True)])

        x = ops.concat([ops.in_pieces(flat_maps, batch.pixels)] + [batch.features] * self.has_features)
        for layer in self.head[:-1]:
            x = activate(self.activation, layer(ops.dropout(x)), ops.apply)
        return self.head[-1](ops.dropout(x)), x

    def scaled(self, pixels: Any, ops: Any) -> Any:
        centre, unit = np.array(self.centre, np.float32), np.array(self.unit, np.float32)
        x = (ops.apply("where", ops.apply("isfinite", pixels), pixels, centre) - centre) * unit
        size = ops.apply("minimum", ops.apply("abs", x), 1e6)
        return ops.apply("log", size + ops.apply("sqrt", size * size + 1.0)) * ops.apply("sign", x)

    def maps(self, x: Any, stages: Sequence[Stage], ops: Any) -> Any:
        def activated(x: Any) -> Any:
            return activate(self.activation, x, ops.apply)

        for stage in stages:
            first = stage.first
            if stage.pooling == "max":  # before the bias and activation, which then have a quarter of the work
                x = activated(
                    biased(ops.convolve_and_take_highest(x, first.weight, first.stride, first.padding), first.bias)
                )
            else:
                x = activated(first(x, ops))
                x = ops.pool(x, "average") if stage.pooling else x
            for inner, outer in stage.blocks:
                x = activated(x + outer(activated(inner(x, ops)), ops))
        return x

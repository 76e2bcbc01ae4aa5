"""Seconds an epoch of a plain MLP with Adam, beside PyTorch at its best, on 204,800 events of 28 features."""

from itertools import pairwise
from typing import Any

import numpy as np
from common import options
from epochs import compare, shuffled
from torch import nn

import heplearn as hl

CASES = {"32": ((32, 32), 32), "64": ((64,) * 3, 256), "128": ((128,) * 3, 256), "256": ((256,) * 3, 1024)}


def speed(hidden: tuple[int, ...], batch: int) -> None:
    x = np.random.default_rng(0).normal(size=(204_800, 28)).astype(np.float32)
    y = (x[:, 0] * x[:, 1] + x[:, 2] + np.random.default_rng(1).normal(size=len(x)) > 0).astype(np.float32)

    def fit(epochs: int) -> Any:
        return hl.MLPClassifier(hidden=hidden, embedding=None, batch_size=batch, epochs=epochs, patience=None).fit(x, y)

    def build() -> nn.Module:
        layers = [part for pair in pairwise([x.shape[1], *hidden]) for part in (nn.Linear(*pair), nn.ReLU(True))]
        return nn.Sequential(*layers, nn.Linear(hidden[-1], 1))

    def loss(net: nn.Module, x: Any, y: Any) -> Any:
        return nn.functional.binary_cross_entropy_with_logits(net(x)[:, 0], y)

    compare(f"{len(hidden)} × {hidden[0]}, batches of {batch}", fit, build, loss, shuffled(batch, x, y))


if __name__ == "__main__":
    for name in options(__doc__).only or CASES:
        speed(*CASES[name])

"""Seconds an epoch of a plain MLP with Adam, beside PyTorch at its best, on 204,800 events of 28 features."""

import os
from itertools import pairwise, product
from typing import Any

import numpy as np
import torch
from common import header, options, row, timed

import heplearn as hl

CASES = [((32, 32), 32), ((64, 64, 64), 256), ((128, 128, 128), 256), ((256, 256, 256), 1024)]
EPOCHS = 10


def torch_epoch(x: Any, y: Any, hidden: tuple[int, ...], batch: int, threads: int, compiled: bool) -> float:
    """Tensors sliced by hand after one shuffle, and fused Adam."""
    torch.set_num_threads(threads)
    layers = [
        part for pair in pairwise([x.shape[1], *hidden]) for part in (torch.nn.Linear(*pair), torch.nn.ReLU(True))
    ]
    net = torch.nn.Sequential(*layers, torch.nn.Linear(hidden[-1], 1))
    adam = torch.optim.Adam(net.parameters(), fused=True)

    def loss(x: Any, y: Any) -> Any:
        return torch.nn.functional.binary_cross_entropy_with_logits(net(x)[:, 0], y)

    torch.compiler.reset()
    objective = torch.compile(loss) if compiled else loss

    def epoch() -> None:
        order = torch.randperm(len(x))
        for pair in zip(x[order].split(batch), y[order].split(batch), strict=True):
            adam.zero_grad()
            objective(*pair).backward()
            adam.step()

    return timed(epoch, 3)[0]


def own_fit(x: Any, y: Any, hidden: tuple[int, ...], batch: int, epochs: int) -> float:
    model = hl.MLPClassifier(hidden=hidden, embedding=None, batch_size=batch, epochs=epochs, patience=None)
    return timed(lambda: model.fit(x, y))[0]


if __name__ == "__main__":
    options(__doc__)
    x = np.random.default_rng(0).normal(size=(204_800, 28)).astype(np.float32)
    y = (x[:, 0] * x[:, 1] + x[:, 2] + np.random.default_rng(1).normal(size=len(x)) > 0).astype(np.float32)
    header("Layers", "Batch", "heplearn", "With preparation", "PyTorch", "Its best setting", "Ratio")
    for hidden, batch in CASES:
        own_fit(x, y, hidden, batch, 1)
        short, long = (min(own_fit(x, y, hidden, batch, epochs) for _ in range(2)) for epochs in (1, EPOCHS))
        ways = [*product({1, os.cpu_count() or 1}, [False]), (os.cpu_count() or 1, True)]
        peer, (threads, compiled) = min(
            (torch_epoch(torch.tensor(x), torch.tensor(y), hidden, batch, *way), way) for way in ways
        )
        epoch = (long - short) / (EPOCHS - 1)
        row([hidden, batch, epoch, long / EPOCHS, peer, f"{threads} threads{', compiled' * compiled}", peer / epoch])

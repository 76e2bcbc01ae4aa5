"""CNN epochs beside PyTorch, and accuracy with the defaults on MNIST and Fashion-MNIST."""

import gzip
import os
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from common import header, options, row, timed
from epochs import ON_GPU, compare, shuffled
from sklearn.model_selection import train_test_split
from torch import nn

import heplearn as hl

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
# Forward and both gradients, less the input's, of the net below, for one image.
FLOPS = 2 * (2 * 28 * 28 * 9 * 32 + 3 * (14 * 14 * 9 * 32 * 64 + 3136 * 128 + 1280))


def build() -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True)]

    head = nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(True), nn.Linear(128, 10)
    return nn.Sequential(*stage(1, 32), *stage(32, 64), *head).to(memory_format=torch.channels_last)


def loss(net: nn.Module, images: Any, labels: Any) -> Any:
    return nn.functional.cross_entropy(net(images.to(memory_format=torch.channels_last)), labels)


def speed() -> None:
    rng = np.random.default_rng(0)
    x, y = rng.integers(256, size=(6400, 28, 28), dtype=np.uint8), rng.integers(10, size=6400)
    plain = {"channels": (32, 64), "batch_size": 128, "patience": None, "dropout": 0, "weight_decay": 0, "averaging": 0}
    batches = shuffled(128, x[:, None] / np.float32(255), y)
    ours = compare("CNN", lambda epochs: hl.CNNClassifier(epochs=epochs, **plain).fit(x, y), build, loss, batches)
    if not ON_GPU:
        torch.set_num_threads(os.cpu_count() or 1)
        matrix = jnp.asarray((square := torch.randn(2048, 2048)).numpy())
        product = min(timed(work, 5)[0] for work in (lambda: square @ square, lambda: np.asarray(matrix @ matrix)))
        header("GFLOP/s", "Of a matrix product")
        row([len(x) * FLOPS / ours / 1e9, 2 * 2048**3 / product / 1e9])


def fashion(name: str, offset: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FASHION / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset)


if __name__ == "__main__":
    settings = options(__doc__)
    for name in settings.only or ("speed", "mnist_5k", "fashion"):
        if name == "speed":
            speed()
            continue
        if name == "mnist_5k":
            table = hl.read(settings.data / "mnist_5k" / "mnist_5k.csv.gz").to_numpy()
            x, test_x, y, test_y = train_test_split(
                table[:, :-1], table[:, -1], test_size=0.2, stratify=table[:, -1], random_state=0
            )
        else:
            x, test_x = (fashion(f"{part}-images-idx3", 16) for part in ("train", "t10k"))
            y, test_y = (fashion(f"{part}-labels-idx1", 8) for part in ("train", "t10k"))
        seconds, model = timed(lambda x=x, y=y: hl.CNNClassifier(random_state=0).fit(x.reshape(-1, 28, 28), y))
        header("Data", "Test accuracy", "Seconds", "Epoch kept")
        row([name, model.score(test_x.reshape(-1, 28, 28), test_y), seconds, model.curve_.kept])

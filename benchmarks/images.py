"""CNN epochs beside PyTorch, and accuracy with the defaults on MNIST and Fashion-MNIST."""

import gzip
from pathlib import Path

import numpy as np
import torch
from common import header, options, row, timed
from sklearn.model_selection import train_test_split
from torch import nn

import heplearn as hl

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
# Forward and both gradients, less the input's, of the net below, for one image.
FLOPS = 2 * (2 * 28 * 28 * 9 * 32 + 3 * (14 * 14 * 9 * 32 * 64 + 3136 * 128 + 1280))


def torch_epoch(x: np.ndarray, y: np.ndarray) -> float:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True)]

    net = nn.Sequential(
        *stage(1, 32), *stage(32, 64), nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(True), nn.Linear(128, 10)
    )
    net = net.to(memory_format=torch.channels_last)
    adam, images, labels = (
        torch.optim.Adam(net.parameters(), fused=True),
        torch.tensor(x[:, None] / 255).float(),
        torch.tensor(y),
    )

    def epoch() -> None:
        for rows in torch.randperm(len(x)).split(128):
            adam.zero_grad()
            nn.functional.cross_entropy(
                net(images[rows].to(memory_format=torch.channels_last)), labels[rows]
            ).backward()
            adam.step()

    return timed(epoch, 5)[0]


def speed() -> None:
    rng = np.random.default_rng(0)
    x, y = rng.integers(256, size=(6400, 28, 28), dtype=np.uint8), rng.integers(10, size=6400)
    plain = {"channels": (32, 64), "batch_size": 128, "patience": None, "dropout": 0, "weight_decay": 0, "averaging": 0}
    short, long = (timed(lambda n=epochs: hl.CNNClassifier(epochs=n, **plain).fit(x, y), 3)[0] for epochs in (1, 3))
    ours, theirs, square = (long - short) / 2, torch_epoch(x, y), torch.randn(2048, 2048)
    import jax.numpy as jnp

    matrix = jnp.asarray(square.numpy())
    peak = (
        2
        * 2048**3
        / min(timed(work, 5)[0] for work in (lambda: square @ square, lambda: (matrix @ matrix).block_until_ready()))
    )
    header("heplearn, seconds an epoch", "PyTorch, channels last", "Ratio", "GFLOP/s", "Of a matrix product")
    row([ours, theirs, theirs / ours, len(x) * FLOPS / ours / 1e9, peak / 1e9])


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

"""Seconds an epoch, of a heplearn estimator and of the same net in PyTorch, on a GPU if there is one."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import torch
from common import header, row, timed

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
WAYS = ("eager", "compiled", "captured") if ON_GPU else ("eager", "compiled", "one thread")
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high" if ON_GPU else "highest")

Batches = Callable[[], Iterable[tuple[Any, ...]]]


def own_epoch(fit: Callable[[int], Any]) -> float:
    """The difference between a long fit and a short one leaves out preparation and compilation."""
    more = 20 if ON_GPU else 6
    long, short = (timed(lambda epochs=epochs: fit(epochs), 3)[0] for epochs in (1 + more, 1))
    return (long - short) / more


def shuffled(size: int, *arrays: Any) -> Batches:
    """Tensors on the device, sliced by hand after one shuffle."""
    tensors = [torch.as_tensor(array, device=DEVICE) for array in arrays]

    def batches() -> Iterable[tuple[Any, ...]]:
        order = torch.rand(len(tensors[0]), device=DEVICE).argsort()
        return zip(*(tensor[order].split(size) for tensor in tensors), strict=True)

    return batches


def torch_epoch(net: Any, loss: Callable[..., Any], batches: Batches, way: str, is_ragged: bool = False) -> float:
    """With fused Adam. `captured` replays a whole epoch as one CUDA graph, so that Python takes no part."""
    torch.set_num_threads(1 if way == "one thread" else os.cpu_count() or 1)
    adam = torch.optim.Adam(net.to(DEVICE).parameters(), fused=True, capturable=ON_GPU)
    if way == "compiled":
        torch.compiler.reset()
        loss = torch.compile(loss, dynamic=is_ragged, mode="reduce-overhead" if ON_GPU else None)

    def epoch() -> None:
        for batch in batches():
            adam.zero_grad()
            loss(net, *batch).backward()
            adam.step()

    if way == "captured":
        with torch.cuda.stream(side := torch.cuda.Stream()):
            side.wait_stream(torch.cuda.default_stream())
            epoch()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
            epoch()
        epoch = graph.replay
    return timed(lambda: (epoch(), ON_GPU and torch.cuda.synchronize()), 4)[0]


def compare(name: str, fit: Callable[[int], Any], build: Callable[[], Any], *peer: Any, **options: bool) -> float:
    """Print a table, and return heplearn's seconds."""
    ours, theirs = own_epoch(fit), [torch_epoch(build(), *peer, way, **options) for way in WAYS]
    header(f"Seconds an epoch, {DEVICE}", "heplearn", *(f"PyTorch, {way}" for way in WAYS), "Ratio to the best")
    row([name, ours, *theirs, min(theirs) / ours])
    return ours

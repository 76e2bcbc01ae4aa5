"""GNN epochs and quality beside PyTorch Geometric, and accuracy on Cora, MUTAG and simulated tracks."""

import runpy
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import torch
import torch_geometric as pyg
from common import HERE, header, options, row, timed
from epochs import DEVICE, compare
from sklearn.model_selection import StratifiedKFold
from torch import nn

import heplearn as hl
from heplearn.events.formats import open_sources
from heplearn.events.objects import GraphReader
from heplearn.events.select import chunks_for
from heplearn.run.layouts import Particles

JET = {"jet": {"pt": "p[:, 0]", "y": "p[:, 1]", "phi": "p[:, 2]"}, "categories": ["p[:, 3]"]}


class EdgeConvNet(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        edges = [
            nn.Sequential(nn.Linear(2 * size, 64), nn.ReLU(True), nn.Linear(64, 64), nn.ReLU(True))
            for size in (inputs, 64, 64)
        ]
        self.layers = nn.ModuleList(pyg.nn.EdgeConv(edge, "mean") for edge in edges)
        self.head = nn.Sequential(nn.Linear(64, 64), nn.ReLU(True), nn.Linear(64, 1))

    def forward(self, x: Any, edges: Any, owners: Any, count: int) -> Any:
        for layer in self.layers:
            x = layer(x, edges)
        return self.head(pyg.nn.global_mean_pool(x, owners, count))[:, 0]


def loss(net: nn.Module, *batch: Any) -> Any:
    return nn.functional.binary_cross_entropy_with_logits(net(*batch[:3], len(batch[3])), batch[3])


def built(table: Any, section: dict[str, Any]) -> Any:
    (source,) = open_sources(table)
    reader = GraphReader(Particles(**section).model_dump(exclude_none=True), source, [])
    return reader.read(next(chunks_for(source, reader.expressions)))


def batches(graphs: Any, nodes: np.ndarray, y: np.ndarray, rows: np.ndarray) -> list[Any]:
    def batch(own: np.ndarray) -> Any:
        part = graphs[own]
        x, labels = nodes[graphs.elements("node", own)].astype(np.float32), y[own].astype(np.float32)
        return [torch.tensor(array, device=DEVICE) for array in (x, part.ends.T.copy(), part.owners("node"), labels)]

    return [batch(own) for own in np.array_split(rows, -(-len(rows) // 128))]


def speed(_: Path) -> None:
    rng = np.random.default_rng(0)
    counts, y = rng.integers(10, 50, 2560), rng.integers(2, size=2560)
    table = ak.Array({name: ak.unflatten(rng.normal(size=counts.sum()), counts) for name in "abcd"})
    building, graphs = timed(lambda: built(table, {"features": list("abcd"), "coordinates": ["a", "b"]}), 2)
    listed = [hl.Graph(one.nodes, one.links.T) for one in (graphs[np.array([i])] for i in range(len(y)))]
    plain = {"block": "edgeconv", "batch_size": 128, "patience": None, "weight_decay": 0, "averaging": 0}
    ready = batches(graphs, graphs.nodes, y, np.arange(len(y)))

    def fit(epochs: int) -> Any:
        return hl.GNNClassifier(epochs=epochs, random_state=0, **plain).fit(listed, y)

    compare("EdgeConv", fit, lambda: EdgeConvNet(4), loss, lambda: ready, is_ragged=True)
    header("Seconds to build the graphs, once")
    row([building])


def quark_gluon(data: Path) -> None:
    for seed in range(5):
        jets(data, seed)


def jets(data: Path, seed: int) -> None:
    torch.manual_seed(seed)
    p, y = (np.load(data / "quark_gluon" / f"{name}10_sorted_12500.npy") for name in "xy")
    table = {"p": p, "y": y, "event": np.arange(len(y))}
    config, graphs = {"label": "y", "split": {"test": 0.25}, "seed": seed}, built(table, JET)
    flat = {f"f{i}": column for i, column in enumerate(graphs.nodes.reshape(len(y), -1).T)} | {
        "y": y,
        "event": table["event"],
    }
    header(f"quark_gluon, seed {seed}", "Test AUC", "Seconds")
    for name, keys in {
        "gnn": {"samples": [{"files": table}], "particles": JET},
        "blend, flattened": {"samples": [{"files": flat}]},
    }.items():
        seconds, run = timed(lambda k=keys: hl.train(config | k, verbose=False))
        row([name, run.metrics["models"][run.best]["test"]["auc"], seconds])
    numbers, codes = graphs.nodes[:, :-1], graphs.nodes[:, -1:]
    nodes = np.column_stack([(numbers - numbers.mean(axis=0)) / numbers.std(axis=0), codes == np.unique(codes)])
    parts = [np.flatnonzero(run.scores.part == part) for part in ("train", "validation", "test")]
    (train, *held), net = (batches(graphs, nodes, y, rows) for rows in parts), EdgeConvNet(nodes.shape[1]).to(DEVICE)
    adam = torch.optim.AdamW(net.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, 0.004, total_steps=20 * len(train))

    def epoch() -> list[float]:
        for i in torch.randperm(len(train)):
            adam.zero_grad()
            loss(net, *train[i]).backward()
            adam.step()
            schedule.step()
        with torch.no_grad():
            return [
                hl.metrics.auc(y[rows], torch.cat([net(*batch[:3], len(batch[3])) for batch in own]).cpu())
                for rows, own in zip(parts[1:], held, strict=True)
            ]

    seconds, aucs = timed(lambda: max(epoch() for _ in range(20)))
    row(["PyTorch Geometric EdgeConv, best of 20 epochs on validation", aucs[1], seconds])


def cora(data: Path) -> None:
    d = np.load(data / "cora" / "cora.npz")
    graph, scores = hl.Graph(d["x"], d["edge_index"]), []
    for seed in range(5):
        model = hl.GNNClassifier(level="node", block="convolution", random_state=seed)
        is_right = (
            model.fit(graph, d["y"], mask=d["train_mask"], validation_mask=d["val_mask"]).predict(graph) == d["y"]
        )
        scores.append([is_right[d[part]].mean() for part in ("val_mask", "test_mask")])
    header("Cora, mean of 5 seeds: validation", "Test")
    row(np.mean(scores, axis=0).tolist())


def mutag(data: Path) -> None:
    names = ("A", "graph_indicator", "graph_labels", "node_labels", "edge_labels")
    links, owner, y, atom, bond = (
        np.loadtxt(data / "mutag" / f"MUTAG_{name}.txt", int, delimiter=",") for name in names
    )
    graphs = [
        hl.Graph(np.eye(7)[atom[owner == k]], (links[own] - 1 - np.argmax(owner == k)).T, np.eye(4)[bond[own]])
        for k in range(1, len(y) + 1)
        for own in [owner[links[:, 0] - 1] == k]
    ]
    scores = [
        hl.GNNClassifier(random_state=0)
        .fit([graphs[i] for i in train], y[train])
        .score([graphs[i] for i in test], y[test])
        for train, test in StratifiedKFold(10, shuffle=True, random_state=0).split(y, y)
    ]
    header("MUTAG, 10 folds", "Error of the mean")
    row([float(np.mean(scores)), float(np.std(scores) / 3)])


def tracks(_: Path) -> None:
    events = runpy.run_path(str(HERE.parent / "docs" / "tutorials" / "tracks.py"))["simulate"](1000)
    particles = {"features": ["x", "y", "radius"], "coordinates": ["x", "y"]}
    seconds, run = timed(
        lambda: hl.train({"samples": events, "particles": particles, "level": "edge", "label": "track"}, verbose=False)
    )
    header("Edges of tracks, test AUC", "Seconds")
    row([run.metrics["models"]["gnn"]["test"]["auc"], seconds])


if __name__ == "__main__":
    settings = options(__doc__)
    for case in (speed, quark_gluon, cora, mutag, tracks):
        if case.__name__ in (settings.only or [case.__name__]):
            case(settings.data)

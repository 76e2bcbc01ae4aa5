"""Graph networks on the compiled training loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.features import MOST_CATEGORIES
from heplearn.events.graphs import Graph, Graphs, Level, pack
from heplearn.events.inputs import Data
from heplearn.models.base import Classifier, Regressor
from heplearn.models.losses import ClassLoss, RegressionLoss
from heplearn.models.options import AUTO, Auto, Count, settled
from heplearn.models.problem import Part, Problem, Task
from heplearn.models.scaling import for_networks
from heplearn.models.structured import Structured, plain_part
from heplearn.program import Program, apply, concat, inputs


@dataclass(eq=False, repr=False, kw_only=True)
class _GNN(Structured):
    level: Level = "graph"
    block: Literal["general", "edgeconv", "convolution", "sets"] | Auto = AUTO
    width: Count = 64
    rounds: Count | Auto = AUTO
    aggregation: Literal["sum", "mean", "max"] | Auto = AUTO
    categories: Sequence[Annotated[int, Field(ge=0)]] = ()

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        validation_mask: ArrayLike | None = None,
    ) -> Self:
        """X is a Graph or a list of them. `y`, weights and masks have a value for each graph, node or edge.

        Only those under `mask` are trained on, and those under `validation_mask` choose the epoch.
        """
        self._held = None if validation_mask is None else np.asarray(validation_mask, bool)
        if mask is not None:
            used = np.asarray(mask, bool) | (False if self._held is None else self._held)
            sample_weight = used * np.asarray(1.0 if sample_weight is None else sample_weight)
        return super().fit(X, y, sample_weight)

    def _as_data(self, X: Any) -> Data:
        graphs, features = pack([X] if isinstance(X, Graph) else list(X))
        return Data(features, graphs)

    def _split(self, events: Part, task: Task, seed: int) -> tuple[Part, Part | None]:
        """Nodes and edges are held out by whole graphs, if there are enough of those."""
        held, graphs = self.__dict__.pop("_held"), self._data.objects
        assert isinstance(graphs, Graphs)
        if held is not None:
            return events[~held[events.rows]], events[held[events.rows]]
        if (units := self._units(self._data)) is None or not self._validation_share():
            return super()._split(events, task, seed)
        is_held = np.random.default_rng(seed).permutation(len(graphs)) < self.validation * len(graphs)
        held = is_held[units[events.rows]]
        return (events[~held], events[held]) if 0 < held.sum() < len(held) else (events, None)

    def _preparation(self, data: Data, events: Array) -> dict[str, Program]:
        graphs, programs = data.objects, super()._preparation(data, events)
        assert isinstance(graphs, Graphs)
        if not graphs.node_counts[events].any() or not graphs.nodes.shape[1]:
            raise InputError("the training events have no nodes, or their nodes no features.")
        if max(self.categories, default=-1) >= graphs.nodes.shape[1]:
            raise InputError(f"`categories` numbers node features from 0, and there are {graphs.nodes.shape[1]}.")
        programs["nodes"] = _scaled(plain_part(graphs.nodes, graphs.elements("node", events)), self.categories)
        if graphs.edges.shape[1] and graphs.edge_counts[events].any():
            programs["edges"] = _scaled(plain_part(graphs.edges, graphs.elements("edge", events)), ())
        return programs

    def _design(self, data: Data, events: Array, problem: Problem) -> tuple[dict[str, Any], dict[str, Any]]:
        graphs = data.objects
        assert isinstance(graphs, Graphs)
        nodes, edges = graphs.node_counts[events].sum(), graphs.edge_counts[events].sum()
        block = settled(self.block, "general" if edges else "sets")
        spec = {
            "inputs": [graphs.nodes.shape[1], graphs.edges.shape[1], data.x.shape[1]],
            "outputs": problem.outputs,
            "kind": block,
            "rounds": settled(self.rounds, 2 if block in ("convolution", "sets") else 3),
            "aggregation": settled(self.aggregation, "sum" if block == "general" else "mean"),
            "typical": [float(max(edges / nodes, 1)), float(max(nodes / len(events), 1))],
        } | {name: getattr(self, name) for name in ("level", "width", "activation")}
        epochs = max(20 * min(10_000 / len(events), 1) ** 0.5, 4)
        defaults = {
            "steps": lambda each: max(epochs * each, min(1500, 200 * each)),
            "learning_rate": 0.004,
            "averaging": 0.1,
        }
        defaults["batch_size"] = int(np.clip(min(8000 * len(events) / max(nodes, edges), len(events) / 4), 1, 128))
        # With more features than labels, as on one large graph, a net needs far more restraint.
        if graphs.nodes.shape[1] > len(problem.train):
            return spec, defaults | {"dropout": 0.85, "weight_decay": 0.3}
        return spec, defaults | {"weight_decay": 0.05}


def _scaled(elements: Part, categories: Sequence[int]) -> Program:
    """Scale numbers, keep 0/1 columns as they are, and give each category a 0/1 column."""
    x, some = inputs(elements.table.shape[1]), elements.sample().x
    is_flag = np.asarray(np.isin(some, (0, 1)).all(axis=0))
    is_flag[list(categories)] = False
    numbers = np.setdiff1d(np.flatnonzero(~is_flag), categories)
    parts = [x.take(np.flatnonzero(is_flag)).filled(0.0).clip(-1.0, 2.0)] if is_flag.any() else []
    if len(numbers):
        parts.append(for_networks(x.take(numbers), plain_part(elements.table[:, numbers], elements.rows)))
    for column in categories:
        values = elements.table[elements.rows, column]
        values = np.unique(values[np.isfinite(values)])
        if not 0 < len(values) <= MOST_CATEGORIES:
            raise InputError(f"a category must have 1 to {MOST_CATEGORIES} values, and one has {len(values)}.")
        parts.append(apply("where", apply("equal", x.take([column] * len(values)), values), 1.0, 0.0))
    return Program.of(concat(parts))


@dataclass(eq=False, repr=False, kw_only=True)
class GNNClassifier(ClassLoss, _GNN, Classifier):
    """A graph network that classifies graphs, nodes or edges. docs/graphs.md lists the options."""


@dataclass(eq=False, repr=False, kw_only=True)
class GNNRegressor(RegressionLoss, _GNN, Regressor):
    """A graph network that predicts numbers for graphs, nodes or edges. docs/graphs.md lists the options."""

"""What estimators for images and graphs share.

Their network gives raw outputs, and their programs are the last steps, from those outputs to scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from heplearn.arrays import Array
from heplearn.errors import InputError
from heplearn.events.graphs import Graphs, Level
from heplearn.events.inputs import Data
from heplearn.models.calibration import calibrated
from heplearn.models.network import Activation, Network
from heplearn.models.network_signs import learn_signs_by_network
from heplearn.models.options import AUTO, Auto, Rate
from heplearn.models.problem import Part, Problem
from heplearn.models.scaling import for_networks
from heplearn.models.trained_net import TrainedNet, build, prepared
from heplearn.models.weights import Cancellation, pose
from heplearn.program import Node, Program, inputs

FEWEST_GRAPHS_TO_SPLIT = 20


@dataclass(eq=False, repr=False, kw_only=True)
class Structured(Network):
    activation: Activation = "relu"
    dropout: Rate | Auto = AUTO

    @property
    def _level(self) -> Level:
        return getattr(self, "level", "graph")

    def _as_data(self, X: Any) -> Data:
        raise NotImplementedError

    def _preparation(self, data: Data, events: Array) -> dict[str, Program]:
        """Return programs for the features that the network takes, fitted on the given events."""
        if not data.x.shape[1]:
            return {}
        return {"features": Program.of(for_networks(inputs(data.x.shape[1]), plain_part(data.x, events)))}

    def _design(self, data: Data, events: Array, problem: Problem) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the network's layout, and the defaults of training, with its `batch_size`."""
        raise NotImplementedError

    def _augmentation(self) -> Callable[[Any, np.random.Generator], Any] | None:
        return None

    def _learn(self, problem: Problem, x: Node) -> Node:
        import jax

        from heplearn.learn.structured import structured_source

        raw, rng = problem.data, np.random.default_rng(self._seed())
        assert raw is not None
        if self.pca is not None:
            raise InputError("`pca` is for tabular models.")
        self._input_shape = input_shape(raw)
        problem = problem if self.patience else replace(problem, validation=None)
        events = owners_of(raw, self._level, problem.train.rows)
        programs = self._preparation(raw, events)
        data = prepared(raw, programs)
        spec, defaults = self._design(data, events, problem)
        size = self._batch_size(len(events), defaults.pop("batch_size"))
        source = structured_source(
            data, self._level, problem.train.rows, problem.train.y, problem.train.w, size, self._augmentation()
        )
        held = problem.validation
        validation = structured_source(data, self._level, held.rows, held.y, held.w, size) if held else None
        defaults["epochs"] = max(round(defaults.pop("steps")(source.steps) / source.steps), 1)
        net, self.curve_ = self._train(
            build(spec, rng), (source, validation), self._settings(problem, **defaults), rng, problem
        )
        self.network_ = TrainedNet(spec, jax.tree.leaves(net), programs)
        outputs = inputs(problem.outputs)
        if not (held and self.has_usual_loss):
            return outputs
        return calibrated(outputs, replace(problem, validation=self._as_table(problem, held)))

    def _as_table(self, problem: Problem, events: Part) -> Part:
        assert problem.data is not None
        return replace(events, table=outputs_for(self.network_, problem.data, events.rows), rows=np.arange(len(events)))

    def _validate(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        """Return a table with a row for each thing that is labelled. Only splits and negative weights use it."""
        data = self._data = self._as_data(X)
        table = element_table(data, self._level)
        targets = (
            np.concatenate([np.asarray(own) for own in y])
            if self._level != "graph" and isinstance(y, list) and np.ndim(y[0])
            else np.asarray(y)
        )
        if len(targets) != len(table):
            raise InputError(
                f"There are {len(targets)} targets for {len(table)} "
                f"{'image' if not hasattr(self, 'level') else self._level}s."
            )
        if targets.dtype.kind == "f" and not np.isfinite(targets).all():
            raise InputError("Targets must be finite. To leave some out, give them any value and the weight 0.")
        return table, targets

    def weighing(self, data: Data | None) -> dict[str, Any]:
        assert data is not None
        return {"sign_learner": partial(learn_signs_by_network, self, data)}

    def _pose(self, *args: Any, **options: Any) -> tuple[Problem, Cancellation | None]:
        data = self.__dict__.pop("_data")
        options |= self.weighing(data) | {"units": self._units(data)}
        problem, cancellation = pose(*args, **options)
        return replace(problem, data=data), cancellation

    def _units(self, data: Data) -> Array | None:
        """Return the graph of each node or edge, if there are enough graphs to count as the independent events."""
        if self._level == "graph" or not isinstance(data.objects, Graphs) or len(data) < FEWEST_GRAPHS_TO_SPLIT:
            return None
        return data.objects.owners(self._level)

    def _outputs(self, X: ArrayLike, program: str) -> Array:
        check_is_fitted(self, "program_")
        return getattr(self, program).run(self.network_.run(self._checked(X)))

    def _checked(self, X: Any) -> Data:
        data = self._as_data(X)
        found, wanted = input_shape(data), self._input_shape
        if found != wanted:
            raise InputError(f"The model was fitted to inputs of shape {wanted}, and these have {found}.")
        return data

    def embed(self, X: Any) -> Array:
        """Return the learnt representation: the activations that the outputs are read from."""
        check_is_fitted(self, "program_")
        return self.network_.run(self._checked(X), representation=True)


def input_shape(data: Data) -> tuple[int, ...]:
    """Return that of an image, or the numbers of features of nodes, edges and events."""
    objects = data.objects
    assert objects is not None
    return (
        (objects.nodes.shape[1], objects.edges.shape[1], data.x.shape[1])
        if isinstance(objects, Graphs)
        else objects.shape
    )


def plain_part(table: Array, rows: Array) -> Part:
    return Part(table, rows, rows, np.ones(len(rows)))


def owners_of(data: Data, level: Level, rows: Array) -> Array:
    """Return the events that the given events, nodes or edges belong to."""
    return (
        np.unique(data.objects.owners(level)[rows]) if isinstance(data.objects, Graphs) and level != "graph" else rows
    )


def element_table(data: Data, level: Level) -> Array:
    """Return some numbers for each event, node or edge."""
    objects = data.objects
    assert objects is not None
    if level == "graph" or not isinstance(objects, Graphs):
        return np.column_stack([data.x, objects.summaries()])
    return objects.nodes if level == "node" else np.column_stack([objects.edges, *objects.nodes[objects.ends.T]])


def outputs_for(network: TrainedNet, data: Data, rows: Array) -> Array:
    """Return the outputs for the given events, nodes or edges."""
    events = owners_of(data, network.level, rows)
    outputs = network.run(data, events)
    if network.level == "graph" or not isinstance(data.objects, Graphs):
        return outputs
    return outputs[np.searchsorted(data.objects.elements(network.level, events), rows)]

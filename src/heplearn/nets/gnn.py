"""The graph network of arXiv:1806.01261, with EdgeConv, graph convolution and deep sets as settings."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np

from heplearn.nets.backend import Jax
from heplearn.nets.layers import Dense, Noise, activate


class GraphBatch(NamedTuple):
    """The nodes and edges of all events, end to end. Padding belongs to a last event of its own."""

    nodes: Any
    edges: Any
    features: Any
    senders: Any
    receivers: Any
    owners: Any


class Block(eqx.Module):
    """The layers of one round. A setting leaves out those that it does not use."""

    sender: Dense | None = None
    receiver: Dense | None = None
    edge: Dense | None = None
    message: Dense | None = None
    node: tuple[Dense, Dense] | None = None
    event: tuple[Dense, Dense] | None = None


class GNN(eqx.Module):
    encoder: Dense | None
    event_encoder: Dense | None
    blocks: list[Block]
    head: list[Dense]
    kind: str = eqx.field(static=True)
    level: str = eqx.field(static=True)
    aggregation: str = eqx.field(static=True)
    activation: str = eqx.field(static=True)
    has_features: bool = eqx.field(static=True)
    typical: tuple[float, float] = eqx.field(static=True)

    def __init__(
        self,
        *,
        inputs: tuple[int, int, int],
        outputs: int,
        kind: str,
        level: str,
        width: int,
        rounds: int,
        aggregation: str,
        activation: str,
        typical: tuple[float, float],
        rng: np.random.Generator,
    ) -> None:
        """`inputs` counts the features of nodes, edges and events. Sums are divided by their `typical` length."""

        def dense(size: int, gain: float = 1.0) -> Dense:
            return Dense(size, width, rng, gain)

        nodes, edges, features = inputs
        self.kind, self.level, self.aggregation, self.activation = kind, level, aggregation, activation
        self.has_features, self.typical = features > 0, (typical[0], typical[1])
        self.encoder = dense(nodes + features, 1.4) if kind in ("general", "sets") else None
        self.event_encoder = dense(features + 1) if kind == "general" else None
        self.blocks = []
        for i in range(rounds):
            size, is_last = width if i or self.encoder else nodes + features, i == rounds - 1
            if kind == "general":
                edge = dense(width if i else edges) if i or edges else None
                node = None if is_last and level == "edge" else (dense(3 * width), dense(width, 0.5))
                event = None if is_last and level != "graph" else (dense(2 * width), dense(width, 0.5))
                self.blocks.append(Block(dense(width, 0.7), dense(width, 0.7), edge, dense(width, 1.4), node, event))
            elif kind == "edgeconv":
                self.blocks.append(Block(dense(size), dense(size), message=dense(width, 1.4)))
            elif kind == "convolution":
                self.blocks.append(Block(dense(size)))
            else:
                self.blocks.append(Block(node=(dense(width, 1.4), dense(width, 0.5))))
        size = {"graph": 2 * width + features + width * (kind == "general"), "node": width, "edge": 2 * width + edges}[
            level
        ]
        size = width if (kind, level) == ("general", "edge") else size
        is_linear = size == width and kind == "convolution"
        self.head = [*([] if is_linear else [dense(size, 1.4)]), Dense(width, outputs, rng, 0.1)]

    def __call__(self, batch: GraphBatch, noise: Noise | None = None) -> Any:
        return self.forward(batch, Jax(noise))[0]

    def forward(self, batch: GraphBatch, ops: Any) -> tuple[Any, Any]:
        """Return the outputs, and the representation that they are read from."""

        def act(x: Any) -> Any:
            return activate(self.activation, x, ops.apply)

        def gathered(values: Any, owners: Any, like: Any, how: str, typical: float) -> Any:
            if how == "max":
                return ops.segment_max(values, owners, like)
            total = ops.segment_sum(values, owners, like)
            return total / (
                typical if how == "sum" else ops.apply("maximum", ops.segment_sum(ops.ones(values), owners, like), 1.0)
            )

        def updated(old: Any, layers: tuple[Dense, Dense], *others: Any) -> Any:
            return old + layers[1](ops.dropout(act(layers[0](ops.concat([old, *others])))))

        features, edges, (degree, size) = batch.features, batch.edges, self.typical
        h = ops.concat([batch.nodes, ops.gather(features, batch.owners)]) if self.has_features else batch.nodes
        h = act(self.encoder(h)) if self.encoder else h
        event = self.event_encoder and self.event_encoder(
            ops.concat([features] * self.has_features + [ops.ones(features)])
        )
        for block in self.blocks:
            if self.kind == "convolution" and block.sender:
                norm = 1 / ops.apply("sqrt", ops.segment_sum(ops.ones(batch.senders), batch.receivers, h) + 1.0)
                own = (ops.dropout(h) @ block.sender.weight) * norm
                h = (
                    own + ops.segment_sum(ops.gather(own, batch.senders), batch.receivers, h)
                ) * norm + block.sender.bias
                h = h if block is self.blocks[-1] and self.level == "node" else act(h)  # a linear head follows
            elif block.sender and block.receiver and block.message:
                # W·[a, b] = W₁a + W₂b, so the first layer of the edge network runs on nodes, which are far fewer.
                sent, received = h @ block.sender.weight, block.receiver(h)
                received = received - sent if event is None else received + ops.gather(event, batch.owners)
                mixed = ops.gather(sent, batch.senders) + ops.gather(received, batch.receivers)
                messages = act(block.message(act(mixed + edges @ block.edge.weight if block.edge else mixed)))
                arrived = gathered(messages, batch.receivers, h, self.aggregation, degree)
                if event is None:  # EdgeConv; the node's own term keeps one without neighbours alive
                    h = arrived + act(received + sent)
                else:
                    edges = messages
                    h = updated(h, block.node, arrived, ops.gather(event, batch.owners)) if block.node else h
                    event = (
                        updated(event, block.event, gathered(h, batch.owners, features, self.aggregation, size))
                        if block.event
                        else event
                    )
            elif block.node:
                h = updated(h, block.node)
        x = h
        if self.level == "graph":
            pooled = [
                gathered(h, batch.owners, features, how, size)
                for how in ("sum", "max" if self.aggregation == "max" else "mean")
            ]
            x = ops.concat(pooled + [features] * self.has_features + ([] if event is None else [event]))
        elif self.level == "edge":
            x = (
                edges
                if event is not None
                else ops.concat([ops.gather(h, batch.senders), ops.gather(h, batch.receivers), edges])
            )
        for layer in self.head[:-1]:
            x = act(layer(x))
        return self.head[-1](ops.dropout(x) if len(self.head) > 1 and self.level != "edge" else x), x

"""The network's layers, written once for training and for export. Only the risk sees the limit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from edge_agent.pipeline.predictors.builtin.features.features import GAIN
from edge_agent.pipeline.predictors.builtin.network import AHEAD, WITHIN
from edge_agent.training.graph import Graph, Tensor, concat

Weights = dict[str, Any]
WIDE, DEEP, NARROW = 128, 96, 48
FARTHEST = 6.5  # of a squashed change, about 100 scales: a signal that has never moved has no scale to speak of
TYPICAL = 0.6  # the quantile of the time to the limit that is stated


def shapes(signal: int, limit: int) -> dict[str, tuple[int, int]]:
    trunk = {"first": (signal, WIDE), "second": (WIDE, DEEP), "third": (DEEP, DEEP), "fourth": (DEEP, DEEP)}
    heads = {"path": (DEEP, 3 * len(AHEAD)), "near": (DEEP + limit, DEEP), "nearer": (DEEP, NARROW)}
    return trunk | heads | {"hazard": (NARROW, len(WITHIN))}


def layers(weights: Weights, signal: Any, limit: Any, silu: Callable[[Any], Any], join: Any) -> tuple[Any, Any]:
    """The median change and, before a softplus, the two halves of its band; the log odds of each time's hazard."""

    def layer(name: str, x: Any) -> Any:
        return x @ weights[name][0] + weights[name][1]

    hidden = silu(layer("second", silu(layer("first", signal))))
    hidden = hidden + layer("fourth", silu(layer("third", hidden)))
    near = silu(layer("nearer", silu(layer("near", join([hidden, limit], axis=-1)))))
    return layer("path", hidden), layer("hazard", near)


def export(weights: Weights) -> onnx.ModelProto:
    graph, points = Graph(0, 0), len(AHEAD)
    graph.shapes = {"signal": (len(weights["first"][0]),), "limit": (len(weights["near"][0]) - DEEP,)}
    inputs = Tensor(graph, "signal"), Tensor(graph, "limit")
    path, hazard = layers(weights, *inputs, lambda x: x * x.op("Sigmoid"), concat)
    value, halves = path.cut(0, points), path.cut(points).op("Softplus")
    change = concat([value, value - halves.cut(0, points), value + halves.cut(points)])
    change = change.op("Clip", -FARTHEST, FARTHEST).op("Sinh") / GAIN
    sums = -np.triu(np.ones((len(WITHIN), len(WITHIN))))
    risk = 1 - (hazard.op("Softplus") @ sums).op("Exp")
    before = risk @ np.eye(len(WITHIN), k=1)
    passed = ((risk.cut(-1) * TYPICAL - before) / (risk - before + 1e-12)).op("Clip", 0.0, 1.0)
    steps_left = passed @ np.diff(WITHIN, prepend=0)[:, None]
    outputs = {"change": (change.reshape(3, points), (3, points)), "risk": (risk, (len(WITHIN),))}
    return graph.build(outputs | {"steps_left": (steps_left, (1,))})

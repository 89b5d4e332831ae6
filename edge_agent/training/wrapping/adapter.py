"""Puts nodes around a foreign graph, so that the daemon runs it like any other.

The graph becomes the body of a Scan over the streams. It thus always sees a batch of one, which every export allows.
"""

import copy
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from edge_agent.core.arrays import Floats
from edge_agent.core.manifest import Column, Manifest
from edge_agent.inference.runner import VALUE, WINDOW
from edge_agent.training.graph import STREAMS, Graph, Tensor, ints
from edge_agent.training.wrapping.ports import TensorPort, Usage

PREFIX = "own/"


def adapt(
    model: onnx.ModelProto, inputs: list[TensorPort], output: TensorPort, usage: Usage, manifest: Manifest
) -> onnx.ModelProto:
    """The names in `usage` are the manifest's."""
    model = copy.deepcopy(model)
    _prefix(model.graph)
    graph = Graph(len(manifest.columns), manifest.window)
    stream, answer = Tensor(graph, "stream"), Tensor(graph, PREFIX + output.name, output.dtype)
    feeds = [_rename(_feed(stream, port, usage, manifest), PREFIX + port.name) for port in inputs]
    before = len(graph.nodes)
    value = _value(answer, stream, output, usage, manifest)
    window_shape, width = graph.shapes[WINDOW], len(manifest.targets) * max(manifest.steps, 1)
    body = helper.make_graph(
        [*graph.nodes[:before], *feeds, *model.graph.node, *graph.nodes[before:]],
        "one stream",
        [_port(stream.name, window_shape)],
        [_port(value.name, [width])],
    )
    outer = helper.make_graph(
        [helper.make_node("Scan", [WINDOW], [VALUE], body=body, num_scan_inputs=1)],
        "edge-agent",
        [_port(WINDOW, [STREAMS, *window_shape])],
        [_port(VALUE, [STREAMS, width])],
    )
    body = outer.node[0].attribute[0].g
    body.initializer.extend([*graph.constants.values(), *model.graph.initializer])
    body.sparse_initializer.extend(model.graph.sparse_initializer)
    model.graph.CopyFrom(outer)
    return model


def _prefix(graph: onnx.GraphProto) -> None:
    """Keeps its names apart from ours. `onnx.compose.add_prefix` loses the weights that a branch or loop reads."""
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    for named in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse):
        named.name = PREFIX + named.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and PREFIX + name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _prefix(attribute.g)


def _feed(stream: Tensor, port: TensorPort, usage: Usage, manifest: Manifest) -> Tensor:
    names = [column.name for column in manifest.columns]
    rows = [names.index(usage.reads[place]) for place in port.reads]
    centre, size = _scaling(usage, [manifest.columns[row] for row in rows])
    recent = stream.take(rows, 0).take(range(manifest.window - port.layout.length, manifest.window), 1)
    recent = (recent - centre) / size
    recent = recent.op("Transpose") if port.layout.time_first else recent
    return recent.op("Reshape", ints(*port.layout.shape)).cast(port.dtype)


def _value(answer: Tensor, stream: Tensor, port: TensorPort, usage: Usage, manifest: Manifest) -> Tensor:
    targets, answer = len(manifest.targets), answer.cast(np.float32)
    if port.layout.time_first:
        answer = answer.op("Reshape", ints(-1, targets)).op("Transpose")
    centre, size = _scaling(usage, manifest.targets)
    base = stream.take(range(targets), 0).take([manifest.window - 1], 1) if usage.change else centre
    return (answer.op("Reshape", ints(targets, -1)) * size + base).op("Reshape", ints(-1))


def _scaling(usage: Usage, columns: Sequence[Column]) -> tuple[Floats, Floats]:
    pairs = np.array([usage.scale.get(column.name, (0, 1)) for column in columns], float)
    return pairs[:, :1], pairs[:, 1:]


def _rename(tensor: Tensor, name: str) -> onnx.NodeProto:
    return helper.make_node("Identity", [tensor.name], [name])


def _port(name: str, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

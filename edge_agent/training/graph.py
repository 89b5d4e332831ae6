"""Builds ONNX graphs from expressions: `(x @ weights + bias).op("Tanh")`. The first axis is always the stream."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge_agent.inference.runner import NEXT, WINDOW

OPSETS, IR_VERSION = {"": 17, "ai.onnx.ml": 3}, 10
STREAMS = "streams"


class Tensor:
    """A value in a graph. The other operand may be an array or a number, which becomes a constant."""

    __array_ufunc__ = None  # so that `array * tensor` comes here

    def __init__(self, graph: Graph, name: str, dtype: Any = np.float32) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.graph.op(kind, self, *operands, **attributes)

    def __add__(self, other: Any) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.op("MatMul", other)

    __radd__, __rmul__ = __add__, __mul__

    def cut(self, start: int, stop: int | None = None, axis: int = -1) -> Tensor:
        return self.op("Slice", ints(start), ints(2**31 if stop is None else stop), ints(axis))

    def take(self, indices: Any, axis: int = -1) -> Tensor:
        return self.op("Gather", Integers(indices), axis=axis)

    def reshape(self, *shape: int) -> Tensor:
        """The shape of one stream's part."""
        return self.op("Reshape", ints(0, *shape))

    def cast(self, dtype: Any) -> Tensor:
        return Tensor(self.graph, self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).name, dtype)


class Integers:
    """A constant that stays an integer."""

    def __init__(self, values: Any) -> None:
        self.values = np.asarray(values, np.int64)


def ints(*values: int) -> Integers:
    return Integers(values)


def concat(parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


class Affine:
    """A sum of tensors times matrices, plus a bias. A node costs more than its arithmetic, so all of it becomes one."""

    def __init__(self, terms: Sequence[tuple[Tensor, Any]], bias: Any = 0) -> None:
        self.terms = [(tensor, np.asarray(matrix, float)) for tensor, matrix in terms]
        self.bias = np.zeros(self.terms[0][1].shape[1]) + bias

    def __add__(self, other: Any) -> Affine:
        if isinstance(other, Affine):
            return Affine([*self.terms, *other.terms], self.bias + other.bias)
        return Affine(self.terms, self.bias + other)

    def __mul__(self, factors: Any) -> Affine:
        return Affine([(tensor, matrix * factors) for tensor, matrix in self.terms], self.bias * factors)

    def __matmul__(self, right: Any) -> Affine:
        return Affine([(tensor, matrix @ right) for tensor, matrix in self.terms], self.bias @ right)

    @staticmethod
    def side_by_side(parts: Sequence[Affine]) -> Affine:
        """Of parts that are all as wide."""
        places = np.split(np.eye(len(parts) * len(parts[0].bias)), len(parts))
        return reduce(operator.add, map(operator.matmul, parts, places, strict=True))

    def tensor(self) -> Tensor:
        tensors = {tensor.name: tensor for tensor, _ in self.terms}
        matrices = [sum(matrix for tensor, matrix in self.terms if tensor.name == name) for name in tensors]
        return concat(list(tensors.values())) @ np.vstack(matrices) + self.bias


class Graph:
    def __init__(self, columns: int, window: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, TensorProto] = {}
        self.shapes: dict[str, tuple[int, ...]] = {WINDOW: (columns + 1, window)}  # of the inputs
        self.updates: dict[str, Tensor] = {}
        self.window = Tensor(self, WINDOW)
        self._known: dict[bytes, str] = {}

    def op(self, kind: str, *operands: Any, domain: str = "", **attributes: Any) -> Tensor:
        """An expression that was built before is reused, so parts of a blend share their features."""
        dtype = next(operand.dtype for operand in operands if isinstance(operand, Tensor))
        names = [self._name(operand, dtype) for operand in operands]
        node = helper.make_node(kind, names, [], domain=domain, **attributes)
        if (key := node.SerializeToString()) not in self._known:
            self._known[key] = f"{kind}_{len(self.nodes)}"
            node.output.append(self._known[key])
            self.nodes.append(node)
        return Tensor(self, self._known[key], dtype)

    def state(self, *shape: int) -> Tensor:
        """Memory of each stream, zero after a restart. Say with `carry` what it is at the next step."""
        name = f"state_{len(self.shapes)}"
        self.shapes[name] = shape
        return Tensor(self, name)

    def carry(self, state: Tensor, following: Tensor) -> None:
        self.updates[NEXT + state.name] = following

    def build(self, outputs: Mapping[str, tuple[Tensor, Sequence[int | None]]]) -> onnx.ModelProto:
        """A model of just what these outputs, each with its shape for one stream, depend on."""
        nodes = [helper.make_node("Identity", [tensor.name], [name]) for name, (tensor, _) in outputs.items()]
        needed = {tensor.name for tensor, _ in outputs.values()}
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.insert(0, node)
        graph = helper.make_graph(
            nodes,
            "edge-agent",
            [_port(name, shape) for name, shape in self.shapes.items() if name in needed],
            [_port(name, shape) for name, (_, shape) in outputs.items()],
            [constant for name, constant in self.constants.items() if name in needed],
        )
        opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="edge-agent")

    def _name(self, operand: Any, dtype: Any) -> str:
        if isinstance(operand, Tensor):
            return operand.name
        constant = numpy_helper.from_array(
            operand.values if isinstance(operand, Integers) else np.asarray(operand, dtype)
        )
        constant.name = self._known.setdefault(constant.SerializeToString(), f"constant_{len(self.constants)}")
        self.constants[constant.name] = constant
        return constant.name


def _port(name: str, shape: Sequence[int | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [STREAMS, *shape])

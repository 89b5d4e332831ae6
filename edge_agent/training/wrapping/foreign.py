"""Opens someone else's ONNX file, and says in their terms why it cannot serve."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from edge_agent.core.errors import UserError
from edge_agent.inference.session import open_session
from edge_agent.training.graph import IR_VERSION, OPSETS

LARGEST = 200_000_000  # bytes of weights
OLDEST_OPSET = 9  # the first with Scan, which the adapter needs
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
AS_OPSET = f"Export with opset {OPSETS['']}: opset_version in PyTorch and Keras, target_opset in skl2onnx"
EXPORT = "Export it with torch.onnx.export, Keras's model.export(format='onnx') or skl2onnx.to_onnx"


class ForeignNetwork:
    def __init__(self, file: Path) -> None:
        self.file, self.model = file, _load(file)
        # Exporters stamp the newest version of the container, whatever they put in it.
        self.model.ir_version = IR_VERSION
        self._settle_opset()
        try:
            self._session = open_session(self.model.SerializeToString())
        except UserError as error:
            raise self._explain(error.cause) from None
        self.inputs, self.outputs = self._session.get_inputs(), self._session.get_outputs()

    def run(self, feeds: dict[str, NDArray[Any]]) -> dict[str, Any]:
        try:
            return dict(zip((port.name for port in self.outputs), self._session.run(None, feeds), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no other base
            shapes = ", ".join(str(list(array.shape)) for array in feeds.values())
            raise self._explain(f"it fails on an input of shape {shapes} ({' '.join(str(error).split())})") from None

    def _settle_opset(self) -> None:
        main = [entry for entry in self.model.opset_import if entry.domain in ("", "ai.onnx")]
        self.opset = max((entry.version for entry in main), default=0)
        if not any(node.domain in ("", "ai.onnx") for node in self.model.graph.node) and not self.model.functions:
            self.opset = OPSETS[""]  # a lone tree ensemble, say
        if self.opset < OLDEST_OPSET:
            raise UserError(self.file, f"it has opset {self.opset}, and {OLDEST_OPSET} is the oldest usable", AS_OPSET)
        for entry in main:
            self.model.opset_import.remove(entry)
        self.model.opset_import.add(domain="", version=self.opset)

    def _explain(self, cause: str) -> UserError:
        cure = "Check --inputs, --window and --layout against the example input of the export"
        if re.search("(?i)opset", cause):
            opsets = ", ".join(f"{entry.domain} {entry.version}".strip() for entry in self.model.opset_import)
            cause, cure = f"its opset ({opsets}) is newer than this ONNX Runtime knows", AS_OPSET
        elif found := re.search(r"(\S+?)(\(-?\d+\))? is not a registered function|No Op registered for (\w+)", cause):
            cause = f"it uses the operator {found[1] or found[3]}, which ONNX Runtime does not have"
            cure = "Replace that layer with standard ones, and export again"
        elif re.search("(?i)not.implemented|does not support double|Type Error", cause):
            cure = "Export it in float32: model.float() in PyTorch, an example of X.astype('float32') in skl2onnx"
        elif "input of shape" not in cause:
            cure = "Export it again, and try it with onnxruntime where you export it"
        return UserError(self.file, cause, cure)


def _load(file: Path) -> onnx.ModelProto:
    try:
        _check_size(file, file.stat().st_size)
        model = onnx.load_model_from_string(file.read_bytes())
    except OSError as error:
        raise UserError(file, f"it cannot be read ({error.strerror})", "Give the .onnx file") from None
    except DecodeError:
        raise UserError(file, "it is not an ONNX file, or it is cut short", EXPORT) from None
    if not model.graph.node:
        raise UserError(file, "it holds no ONNX graph", EXPORT)
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    beside = {file.parent / entry.value for entry in entries if entry.key == "location"}
    if missing := sorted(path.name for path in beside if not path.is_file()):
        raise UserError(file, f"its weights are in {missing[0]}, which is not beside it", "Copy that file too")
    _check_size(file, sum(path.stat().st_size for path in beside))
    try:
        onnx.load_external_data_for_model(model, str(file.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise UserError(file, f"its weights cannot be read ({error})", "Copy the whole export again") from None
    return model


def _check_size(file: Path, size: int) -> None:
    if size > LARGEST:
        cause = f"it holds {size / 1e6:.0f} MB, and a gateway's model may hold {LARGEST / 1e6:.0f}"
        raise UserError(file, cause, "Train a smaller one")

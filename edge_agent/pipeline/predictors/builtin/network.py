"""The pretrained network, run for all rows at once on buffers that are made once."""

import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edge_agent.pipeline.predictors.builtin.features.trends import STEPS

if TYPE_CHECKING:
    from edge_agent.inference.session import OnnxSession

FILE = Path(__file__).with_name("network.onnx")
CHECKSUM = FILE.with_suffix(".sha256")
AHEAD = np.arange(3, STEPS + 1, 3)  # the points of the path, in steps
WITHIN = np.array([2, 4, 6, 9, 12, 16, 20, 24, 32, 48])  # the times, in steps, for which it gives the risk


@cache
def _session() -> OnnxSession:
    from edge_agent.inference.session import open_session, release_scraps

    content = FILE.read_bytes()
    if hashlib.sha256(content).hexdigest() != CHECKSUM.read_text().strip():
        raise ValueError(f"{FILE} is damaged. Install edge-agent again")
    session = open_session(content)
    release_scraps()
    return session


class Network:
    """Fill `signal` and `limit` with features, and `run`."""

    def __init__(self, rows: int) -> None:
        self._session = session = _session()
        self._binding, buffers = session.io_binding(), {}
        for ports, bind in (
            (session.get_inputs(), self._binding.bind_input),
            (session.get_outputs(), self._binding.bind_output),
        ):
            for port in ports:
                buffer = buffers[port.name] = np.zeros((rows, *port.shape[1:]), np.float32)
                bind(port.name, "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
        self.signal, self.limit = buffers["signal"], buffers["limit"]
        self.change = buffers["change"]  # in scales: the median, then the low and high edge, at each point
        self.risk = buffers["risk"]
        self.steps_left = buffers["steps_left"]  # the median, if the limit is reached at all

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)

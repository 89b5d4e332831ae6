"""Runs one model folder for a batch of streams, on buffers that are bound once.

Every network takes `window` [streams, columns + 1, window], oldest sample first, in engineering units. It gives
`value` [streams, targets * steps], and may give `spread` (same shape), `embedding` [streams, any] and `members`
[streams, any, targets * steps]. Any other input is carried state: zero after a restart, and then whatever the output
`next_<name>` last was.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.core.manifest import AHEAD_FILE, MODEL_FILE, Manifest
from edge_agent.inference.session import OnnxSession, broken, open_session
from edge_agent.inference.window import RESTART, filler

WINDOW, VALUE, SPREAD, EMBEDDING, MEMBERS, NEXT = "window", "value", "spread", "embedding", "members", "next_"


class Runner:
    """At each step: fill `newest`, `bridge` any gap, `run`, read the outputs, and `advance` when there is time."""

    run: Callable[[], None]

    def __init__(self, folder: Path, manifest: Manifest, streams: int) -> None:
        self.window = np.zeros((streams, len(manifest.columns) + 1, manifest.window), np.float32)
        self.newest = self.window[:, :, -1]
        self.value = np.zeros((streams, len(manifest.targets) * max(manifest.steps, 1)), np.float32)
        self._buffers = {WINDOW: self.window, VALUE: self.value}
        model = open_session(folder / MODEL_FILE)
        ahead = open_session(folder / AHEAD_FILE) if (folder / AHEAD_FILE).exists() else None
        try:
            self.run = self._bind(model)
            self.work_ahead = self._bind(ahead) if ahead else None
            self._carried = [
                (self._buffers[name.removeprefix(NEXT)], buffer)
                for name, buffer in self._buffers.items()
                if name.startswith(NEXT)
            ]
            # One move for all rows of the window: what spills lands where the next sample goes.
            flat = self.window.reshape(-1)
            moves = [(flat[:-1], flat[1:]), *self._carried]
            self._moves = [(to.reshape(-1).data, source.reshape(-1).data) for to, source in moves]
            self.run()  # some networks load, and fail only when run
            self.advance()
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise broken(folder, error) from None
        if VALUE not in (output.name for output in model.get_outputs()):
            raise broken(folder, f'it has no output "{VALUE}"')
        for port in model.get_inputs():
            if port.name != WINDOW and NEXT + port.name not in self._buffers:
                raise broken(folder, f'nothing updates its "{port.name}"; {AHEAD_FILE} is missing or is not its own')
        self.spread = self._buffers.get(SPREAD, np.ones_like(self.value))
        self.embedding = self._buffers.get(EMBEDDING, np.zeros((streams, 0), np.float32))
        self.members = self._buffers.get(MEMBERS, self.value[:, None])

    def bridge(self, stream: int, steps: int) -> None:
        """Fill the gap before a stream's newest sample."""
        window = self.window[stream]
        past = window[:, :-1]
        if past.size:
            inserted = filler(past[:, -1], window[:, -1], steps, window.shape[1])
            past[:] = np.hstack((past, inserted.T))[:, -past.shape[1] :]
        if steps == RESTART:
            for state, _ in self._carried:
                state[stream] = 0

    def advance(self, only: Sequence[int] | None = None) -> None:
        """Do all of the next step's work that does not depend on its sample. Streams not in `only` stand still."""
        if self.work_ahead:
            self.work_ahead()
        if only is None:
            for to, source in self._moves:
                to[:] = source
            return
        for stream in only:
            self.window[stream, :, :-1] = self.window[stream, :, 1:]
            for state, following in self._carried:
                state[stream] = following[stream]

    def memory(self, stream: int) -> list[Singles]:
        """Views of all that a stream carries from step to step."""
        return [self.window[stream], *(state[stream] for state, _ in self._carried)]

    def _bind(self, session: OnnxSession) -> Callable[[], None]:
        binding = session.io_binding()
        for ports, bind in ((session.get_inputs(), binding.bind_input), (session.get_outputs(), binding.bind_output)):
            for port in ports:
                if port.name not in self._buffers:
                    self._buffers[port.name] = np.zeros((len(self.window), *port.shape[1:]), np.float32)
                buffer = self._buffers[port.name]
                bind(port.name, "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
        return partial(session.run_with_iobinding, binding)

"""For recordings: the stretches of a signal in which no check could find anything, and so need not look.

The checks remember only the last few dozen samples. They get the samples before anything of note as they would
live, so their verdicts are the same.
"""

from collections.abc import Mapping

import numpy as np

from edge_agent.config.settings import Config
from edge_agent.core.arrays import Floats
from edge_agent.pipeline.signals.channels import Channel
from edge_agent.pipeline.signals.conditioning import SignalInput
from edge_agent.pipeline.signals.probes import JUMP_DEGREES, FreezeCheck

RUN_UP = 256  # samples


class QuietStretches:
    def __init__(self, config: Config, inputs: Mapping[str, SignalInput]) -> None:
        self._states = {name: entry.state for name, entry in inputs.items() if entry.state}
        self._calculated_state = not self._states.keys().isdisjoint(config.formulas)
        # Something else reads these at every sample.
        read = {name for formula in config.formulas.values() for name in formula.inputs}
        read.update(name for entry in inputs.values() if entry.limits for name in entry.limits.references)
        dated = {device.name for device in config.device if any(signal.sampled_at for signal in device.signal)}
        self._inputs = {
            name: entry
            for name, entry in inputs.items()
            if not (name in read or entry.state or entry.channel.listeners or config.device_of(name).name in dated)
        }

    def take(self, ahead: Mapping[str, Floats], samples: int) -> dict[str, Channel]:
        """The signals whose next `samples` values are not to be fed, but put straight on these channels.

        `ahead` holds those values, and the `RUN_UP` that follow.
        """
        states = ((ahead[name], state.value) for name, state in self._states.items() if name in ahead)
        if self._calculated_state or not all((values == present).all() for values, present in states):
            return {}
        taken = {}
        for name, values in ahead.items():
            if (entry := self._inputs.get(name)) and len(values) >= samples + RUN_UP and _is_uneventful(entry, values):
                taken[name] = entry.channel
                if entry.jump:
                    entry.jump.value = float(values[samples - 1])
        return taken


def _largest_step(before: float, values: Floats) -> float:
    return float(np.abs(np.diff(values, prepend=before)).max())


def _is_uneventful(entry: SignalInput, values: Floats) -> bool:
    lowest, highest = float(values.min()), float(values.max())  # NaN if any is
    return (
        entry.settled
        and entry.low <= lowest <= highest <= entry.high
        and highest - lowest < np.inf
        and (entry.limits is None or entry.limits.is_calm(lowest, highest))
        and (entry.jump is None or _largest_step(entry.jump.value, values) <= JUMP_DEGREES)
        and (entry.freeze is None or _keeps_moving(entry.freeze, values))
    )


def _keeps_moving(freeze: FreezeCheck, values: Floats) -> bool:
    """Often enough that the check would neither suspect it nor learn to be more patient."""
    changes = np.flatnonzero(np.diff(values, prepend=freeze.value))
    return 4 * int(np.diff(changes, prepend=-1 - freeze.run, append=len(values)).max()) <= freeze.patience

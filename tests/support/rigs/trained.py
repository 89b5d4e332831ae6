"""A trained model on a handed-in clock, with two machines to serve."""

from datetime import UTC, datetime, timedelta

import msgspec

from edge_agent.core.commands import LabValue
from edge_agent.core.events import Condition
from edge_agent.pipeline.predictors.trained.load import load_models
from edge_agent.pipeline.signals.channels import Channels
from tests.support.configs import config_from

TIME = datetime(2030, 1, 1, tzinfo=UTC)
DEVICE = """
[[device]]
name = "{name}"
bus = "line"
poll = "{poll}"
signal = [
    {{ name = "heat", address = 0, units = "{units}" }},
    {{ name = "load", address = 1 }},
    {{ name = "shots", address = 2 }},
]
"""
USE = '[[model]]\npath = "m"\nsignals = {{ heat = "{0}.heat", load = "{0}.load" }}\n'
LAB = '[[device]]\nname = "lab"\nsignal = [{ name = "heat", topic = "lab/heat" }]\n'
ON_A, ON_B = USE.format("a"), USE.format("b")


class TrainedRig:
    def __init__(self, folder, models=ON_A, poll="10s", units="degC"):
        devices = "".join(DEVICE.format(name=name, poll=poll, units=units) for name in "ab")
        self.channels, self._settings = Channels(), (models, poll, units)
        config = config_from(f'[[bus]]\nname = "line"\ntcp = "localhost:502"\n{devices}{models}', folder)
        (self.model,) = load_models(config, self.channels)
        self.conditions = []

    def put(self, at, **values):
        """Feed a_heat=..., None or a text being a fault, and return what the model then says."""
        for name, value in values.items():
            channel = self.channels[name.replace("_", ".")]
            channel.put(value, at) if not isinstance(value, str | None) else channel.fail(value or "no reply")
        results = self.model.step(at, TIME + timedelta(seconds=at)) if at >= self.model.due else []
        self.conditions += [each for each in results if isinstance(each, Condition)]
        return [each for each in results if not isinstance(each, Condition)]

    def lab(self, value, sampled_at, at, confirm=False):
        lab = LabValue(signal="m.heat", value=value, time=TIME + timedelta(seconds=sampled_at), confirm=confirm)
        return self.model.command(lab, at, TIME + timedelta(seconds=at))

    def restarted(self, folder, at, downtime_s):
        saved, rig = msgspec.msgpack.encode(self.model.snapshot(at)), TrainedRig(folder, *self._settings)
        rig.model.restore(msgspec.msgpack.decode(saved), 0, downtime_s)
        return rig

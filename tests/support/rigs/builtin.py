"""Simple thermal signals, and a pipeline that watches any number of them."""

import math
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from edge_agent.core.events import Alarm, Forecast, Reading
from edge_agent.pipeline.pipeline import Pipeline
from tests.support.configs import config_from

START = datetime(2026, 3, 2, 8, tzinfo=UTC)


def lag(target, tau, start=None):
    """A first-order response to `target`; `tau` is in samples."""
    level, keep, path = target[0] if start is None else start, math.exp(-1 / tau), []
    for aim in np.asarray(target, float).tolist():
        path.append(level)
        level = aim + keep * (level - aim)
    return np.array(path)


def sensed(truth, resolution=0.1, noise=0.06, seed=0):
    noisy = truth + np.random.default_rng(seed).normal(0, noise, len(truth))
    return (np.round(noisy / resolution) * resolution).round(6)


def device(signals, period=1, more=""):
    """The TOML of a device "m". `signals` maps each name to its further keys."""
    text = f'[[bus]]\nname = "b"\ntcp = "127.0.0.1:502"\n[[device]]\nname = "m"\nbus = "b"\npoll = "{period}s"\n'
    for address, (name, keys) in enumerate(signals.items()):
        text += f'[[device.signal]]\nname = "{name}"\naddress = {address}\n{keys}\n'
    return text + more


class BuiltinRig:
    def __init__(self, signals, period=1, more="", models_fail=False):
        self.models_fail = models_fail
        self.text, self.period = device(signals, period, more), period
        self.pipeline = Pipeline(config_from(self.text))
        self.at, self.events = 0.0, []

    @property
    def time(self):
        return START + timedelta(seconds=self.at)

    def play(self, **columns):
        """One row a period. NaN is a fault."""
        for row in np.column_stack(list(columns.values())).tolist():
            values = {name: None if math.isnan(value) else value for name, value in zip(columns, row, strict=True)}
            faults = {name: "probe open" for name, value in values.items() if value is None}
            self.events += self.pipeline.feed(Reading("m", self.time, True, 0, values, faults), self.at)
            self._tick()
            self.at += self.period
        assert self.models_fail or not [
            alarm.message for alarm in self.alarms("model") if "has failed" in alarm.message
        ]
        return self

    def idle(self, seconds):
        """Let the clock run as the daemon does between polls."""
        end = self.at + seconds
        while (due := max(self.pipeline.due, self.at)) < end:
            self.at = due
            self._tick()
        self.at = end
        return self

    def restart(self, downtime_s, text=None):
        saved = msgspec.msgpack.encode(self.pipeline.snapshot(self.at))
        alarms, self.pipeline = self.pipeline.alarms, Pipeline(config_from(text or self.text))
        self.at += min(downtime_s, 86400)
        self.pipeline.restore(msgspec.msgpack.decode(saved), self.at, downtime_s)
        self.events += self.pipeline.resume(alarms, self.time)
        return self

    def forecasts(self, name):
        return [event for event in self.events if isinstance(event, Forecast) and event.signal == f"m.{name}"]

    def alarms(self, kind, name=None):
        found = [event for event in self.events if isinstance(event, Alarm) and event.kind == kind]
        return [alarm for alarm in found if name is None or alarm.signal == f"m.{name}"]

    def raised(self, kind, name):
        return [seconds(alarm) for alarm in self.alarms(kind, name) if alarm.change == "raised"]

    def health(self, name):
        return next(figures for figures in self.pipeline.health() if figures.signal == f"m.{name}")

    def _tick(self):
        if self.at >= self.pipeline.due:
            self.events += self.pipeline.tick(self.at, self.time)


def seconds(event):
    return (event.time - START).total_seconds()

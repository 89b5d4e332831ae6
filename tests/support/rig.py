from datetime import UTC, datetime, timedelta

from edge_agent.core.events import Alarm, Forecast, Reading
from edge_agent.pipeline.pipeline import Pipeline
from tests.support.configs import config_from

START = datetime(2026, 3, 2, 8, tzinfo=UTC)


def head(bearing="", more="", units="°C"):
    """One device, "head", with the signals bearing, ambient and running."""
    return f"""
[[bus]]
name = "chain"
tcp = "127.0.0.1:502"
[[device]]
name = "head"
bus = "chain"
[[device.signal]]
name = "ambient"
address = 1
[[device.signal]]
name = "running"
address = 2
[[device.signal]]
name = "bearing"
address = 0
{f'units = "{units}"' if units else ""}
{bearing}
{more}
"""


class Rig:
    """A pipeline on a handed-in clock, polled once a second. A text in place of a value is a fault."""

    def __init__(self, text):
        self.pipeline = Pipeline(config_from(text))
        self.at, self.clock_error, self.events, self.readings = 0.0, timedelta(), [], []

    @property
    def time(self):
        return START + timedelta(seconds=self.at) + self.clock_error

    def play(self, bearings, period=1, **others):
        for bearing in bearings:
            self.at += period
            given = {"ambient": 20, "running": 1, "bearing": bearing} | others
            faults = {name: value for name, value in given.items() if isinstance(value, str)}
            reading = Reading("head", self.time, True, len(self.readings), given | dict.fromkeys(faults), faults)
            self.readings.append(reading)
            self.events += self.pipeline.feed(reading, self.at)
            if self.at >= self.pipeline.due:
                self.events += self.pipeline.tick(self.at, self.time)
        return self

    def command(self, command):
        reply, events = self.pipeline.command(command, self.at, self.time)
        self.events += events
        return reply

    def alarms(self, kind):
        return [event for event in self.events if isinstance(event, Alarm) and event.kind == kind]

    def story(self, kind):
        """Each transition as (second, change)."""
        return [(round((alarm.time - START).total_seconds()), alarm.change) for alarm in self.alarms(kind)]

    @property
    def forecasts(self):
        return [event for event in self.events if isinstance(event, Forecast)]

from datetime import UTC, datetime, timedelta

import msgspec

from edge_agent.core.events import Alarm, Forecast, Reading
from edge_agent.core.faults import JUMP
from edge_agent.pipeline.alarms.book import AlarmBook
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


class PipelineRig:
    """A pipeline on a handed-in clock, polled once a second. A text in place of a value is a fault.

    A jump is read again at once, as on a bus. A list in place of a value gives each of those reads in turn.
    """

    def __init__(self, text):
        self.text, self.pipeline = text, Pipeline(config_from(text))
        self.at, self.clock_error, self.events, self.readings = 0.0, timedelta(), [], []

    @property
    def time(self):
        return START + timedelta(seconds=self.at) + self.clock_error

    def play(self, bearings, period=1, **others):
        for bearing in bearings:
            self.at += period
            given = {"ambient": 20, "running": 1, "bearing": bearing} | others
            reads = bearing if isinstance(bearing, list) else [bearing]
            for read in (*reads, reads[-1], reads[-1]):
                if JUMP not in self.feed("head", given | {"bearing": read}).faults.values():
                    break
            self.wait(0)
        return self

    def feed(self, device, given):
        faults = {name: value for name, value in given.items() if isinstance(value, str)}
        reading = Reading(device, self.time, True, len(self.readings), given | dict.fromkeys(faults), faults)
        self.readings.append(reading)
        self.events += self.pipeline.feed(reading, self.at)
        return reading

    def wait(self, seconds):
        """Let time pass with no reading."""
        end = self.at + seconds
        while self.pipeline.due <= end:
            self.at = max(self.at, self.pipeline.due)
            self.events += self.pipeline.tick(self.at, self.time)
            if self.at == end:
                break
            self.at = min(self.at + 0.001, end)
        self.at = end
        return self

    def restarted(self, text=None, downtime_s=0, state=None):
        """The next run, with the stored alarms. `state` is what was last saved; by default, that of this moment."""
        fresh, book = PipelineRig(text or self.text), AlarmBook(f"run{len(self.events)}-{self.at}")
        fresh.at, fresh.clock_error = self.at + downtime_s, self.clock_error
        saved_at, saved = state or self.saved()
        fresh.pipeline.restore(msgspec.msgpack.decode(saved), fresh.at, fresh.at - saved_at)
        book.restore(self.pipeline.alarms.standing(), fresh.at, fresh.time)
        fresh.events += fresh.pipeline.resume(book, fresh.time)
        return fresh

    def saved(self):
        return self.at, msgspec.msgpack.encode(self.pipeline.snapshot(self.at))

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

"""A stretch of the history as plain values, for `review` and `suggest`. It only reads, a batch at a time."""

import math
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

import numpy as np

from edge_agent.config.settings import Config
from edge_agent.core.arrays import Floats
from edge_agent.core.events import Alarm, Forecast, SignalState
from edge_agent.store.formats.codec import EPOCH, MICROSECOND, microseconds
from edge_agent.store.reading.extremes import read_extremes
from edge_agent.store.reading.history import HistoryReader

MOST_CELLS = 6_000_000  # steps times signals; each takes 16 bytes
STORED_WITHIN = timedelta(seconds=1)


def stored_span(history: HistoryReader) -> tuple[datetime, datetime] | None:
    """The part of the history's span in which anything was stored."""
    batches = (batch for kind in ("readings", "events") for batch in history.batches(kind))
    edges = [edge for batch in batches for edge in (batch.start, batch.end)]
    if not edges:
        return None
    start, end = max(min(edges), history.start), min(max(edges), history.end)
    return EPOCH + start * MICROSECOND, EPOCH + end * MICROSECOND


def read_steps(
    history: HistoryReader, config: Config, names: Collection[str], most_steps: int
) -> tuple[Floats, dict[str, tuple[Floats, Floats]]]:
    """When each step ended, in Unix seconds, and each signal's lowest and highest reading in it.

    A step is one poll where the limits on their number allow it.
    """
    devices = [device for device in config.device if any(name.startswith(f"{device.name}.") for name in names)]
    polls = (history.end - history.start) / 1e6 / min((device.poll for device in devices), default=1)
    width = max(sum(len(device.signal) for device in devices), 1)
    padded = HistoryReader(history.folder, EPOCH + history.start * MICROSECOND, EPOCH + (history.end + 1) * MICROSECOND)
    extremes = read_extremes(padded, names, max(min(math.floor(polls), most_steps, MOST_CELLS // width), 1))
    ends = (extremes.start + extremes.step * np.arange(1.0, extremes.steps + 1)) / 1e6
    return ends, {name: both for name, both in extremes.by_name().items() if name in names}


def read_events(history: HistoryReader) -> Iterator[Alarm | SignalState]:
    """All up to the end of the history's span, as an alarm or a recipe may have stood since long before it."""
    whole = HistoryReader(history.folder)
    return (
        event
        for events in (whole.states(), whole.alarms())
        for event in events
        if microseconds(event.time) <= history.end
    )


def read_forecast(history: HistoryReader, signal: str, time: datetime) -> Forecast | None:
    """The one that was made at that very time, if it is still stored."""
    nearby = HistoryReader(history.folder, time - STORED_WITHIN, time + STORED_WITHIN).forecasts(signal)
    return next((forecast for forecast in nearby if forecast.time == time), None)

"""A user's data file as a recording to play, and a simulated recording as a data file."""

import csv
import itertools
import re
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import TextIO

import numpy as np

from edge_agent.config.values import LONGEST_NAME
from edge_agent.core.errors import UserError
from edge_agent.core.text.durations import parse_duration
from edge_agent.simulator.recording import Instrument, Recording
from edge_agent.tables.table import Table, format_times

DEVICE = "recording"
MOST_UNITS = 247
_GAP_ROWS = 3  # rows further apart than this have a dropout between them


def from_table(table: Table) -> Recording:
    """Columns named `device.signal` keep their device. Values are served as floats, just as they were recorded."""
    instruments: dict[tuple[str, str], Instrument] = {}
    for header, column in zip(table.names, table.values.T, strict=True):
        device, stem = map(_usable, header.split(".") if re.fullmatch(r"[^.]+\.[^.]+", header) else (DEVICE, header))
        spellings = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(name for name in spellings if (device, name) not in instruments)
        wide = (np.abs(column) >= 2**24).any()  # beyond this, float32 skips whole numbers
        instruments[device, name] = Instrument(
            device, name, table.units.get(header), type="float64" if wide else "float32"
        )
    if len({device for device, _ in instruments}) > MOST_UNITS:
        raise UserError(table.source, f"its columns name over {MOST_UNITS} devices", "Play fewer columns")
    start, period_s = float(table.times[0]), table.period_s
    seconds = table.times - start
    return Recording(tuple(instruments.values()), seconds, period_s, table.values, {}, start, _GAP_ROWS * period_s)


def _usable(name: str) -> str:
    """Without what a config refuses in a name, and with room for a number."""
    kept = "".join(char if char.isprintable() and char not in "/+#." else "_" for char in name)
    return kept[: LONGEST_NAME - 6].strip() or "_"


def locate(recording: Recording, text: str, zone: tzinfo = UTC) -> float:
    """Seconds into the recording of a time of day (the first such), a date and time, or a duration from its start."""
    first, last = (datetime.fromtimestamp(recording.start + seconds, zone) for seconds in recording.seconds[[0, -1]])
    try:
        if re.match(r"\d{4}-", text):
            wanted = datetime.fromisoformat(text)
            seconds = wanted.replace(tzinfo=wanted.tzinfo or zone).timestamp() - recording.start
        elif ":" in text:
            clock = time.fromisoformat(re.sub(r"^(?=\d:)", "0", text))
            wanted = datetime.combine(first.astimezone(clock.tzinfo or zone).date(), clock, clock.tzinfo or zone)
            seconds = (wanted + timedelta(days=wanted < first)).timestamp() - recording.start
        else:
            seconds = parse_duration(text)
    except ValueError:
        raise UserError("--from", f'"{text}" is not a time', 'Write 13:45, "2024-03-01 13:45" or 90m') from None
    if not 0 <= seconds <= recording.seconds[-1]:
        span = f"{first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S %Z}"
        raise UserError("--from", f"{text} is outside the recording, which runs from {span}", "Choose a time within it")
    return seconds


def write_csv(recording: Recording, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["time", *recording.names])
    for start in range(0, len(recording.seconds), 10_000):
        rows = slice(start, start + 10_000)
        times, values = format_times(recording.start + recording.seconds[rows]), recording.values[rows]
        cells = values.astype(object)
        cells[np.isnan(values)] = None
        writer.writerows(zip(times, *cells.T.tolist(), strict=True))

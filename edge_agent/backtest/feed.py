"""Drives a pipeline over a table, as the daemon would have over the same samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import count, repeat
from pathlib import Path
from typing import Any

import numpy as np

from edge_agent.config.load import build_config
from edge_agent.config.settings import Config
from edge_agent.core import faults
from edge_agent.core.arrays import Floats
from edge_agent.core.events import Event, Reading
from edge_agent.core.jump_confirmation import patience
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.signals.shortcut import RUN_UP
from edge_agent.tables.table import Table

DEVICE = "file"
BETWEEN_RUNS_S = 30 * 86400.0
CHUNK = 256  # rows

RecordedPoll = tuple[str, dict[str, float | None], dict[str, str]]  # a device, its values and its faults
OnShareDone = Callable[[float], None]  # takes the share that is done


def row_clock(table: Table) -> Floats:
    """Each row's `at`. A long pause goes before each run, so that nothing takes one for the sequel of another."""
    run = np.searchsorted(table.run_starts, np.arange(len(table.times)), side="right") - 1
    return table.times - table.times[0] + run * BETWEEN_RUNS_S


def offline_config(signals: Sequence[Mapping[str, Any]], poll_s: float, source: str, **tables: Any) -> Config:
    """A plant with the one device `DEVICE`, whose bus is never opened."""
    addressed = [{"address": address, **signal} for address, signal in enumerate(signals)]
    document = {
        "gateway": {"name": "offline"},
        "bus": [{"name": "none", "tcp": "localhost:502"}],
        "device": [{"name": DEVICE, "bus": "none", "poll": f"{poll_s:f}s", "signal": addressed}],
    }
    return build_config(document | tables, Path(source))


def feed(
    pipeline: Pipeline,
    table: Table,
    columns: Mapping[str, Floats],
    progress: OnShareDone | None = None,
    every_row: bool = True,
) -> Iterator[tuple[int, float, datetime, list[Event]]]:
    """Yield each row's number, `at`, time and events. `columns` holds the values of each "device.signal".

    Without `every_row`, rows at which nothing can have happened are left out.
    """
    clock, shortcut, due = row_clock(table), pipeline.shortcut(), -np.inf
    for start in range(0, len(clock), CHUNK):
        if progress:
            progress(start / len(clock))
        rows, times = slice(start, start + CHUNK), table.times[start : start + CHUNK].tolist()
        taken = shortcut.take({name: each[start : start + CHUNK + RUN_UP] for name, each in columns.items()}, CHUNK)
        direct, put = [(channel.put_all, columns[name][rows].tolist()) for name, channel in taken.items()], 0
        polls = _polls({name: column[rows] for name, column in columns.items() if name not in taken})
        for row, at, stamp, of_row in zip(count(start), clock[rows].tolist(), times, polls):
            ends_chunk = row + 1 == start + CHUNK
            if at < due and not (of_row or every_row or ends_chunk):
                continue
            time = datetime.fromtimestamp(stamp, UTC)
            events: list[Event] = []
            for device, values, missing in of_row:
                if alarms := pipeline.feed(Reading(device, time, True, row, values, missing), at):
                    events += alarms
                if missing and faults.JUMP in missing.values() and _is_last_word(clock, row):
                    again: dict[str, float | None] = {
                        name: float(columns[f"{device}.{name}"][row]) for name in _jumps(missing)
                    }
                    events += pipeline.feed(Reading(device, time, True, row, again, {}), at)
            if at >= (due := pipeline.due) or ends_chunk:
                first, put = put, row + 1 - start
                for put_all, own in direct:
                    put_all(own[first:put], at)
            if at >= due:
                events += pipeline.tick(at, time)
            yield row, at, time, events


def _jumps(reasons: dict[str, str]) -> list[str]:
    return [name for name, reason in reasons.items() if reason == faults.JUMP]


def _is_last_word(clock: Floats, row: int) -> bool:
    """Whether a jump in this row is believed, as a topic's is when no further message comes in time."""
    gap_s = clock[row + 1] - clock[row] if row + 1 < len(clock) else np.inf
    return bool(gap_s > patience(gap_s))


def _polls(columns: Mapping[str, Floats]) -> Iterator[tuple[RecordedPoll, ...]]:
    """For each row, a poll of each device."""
    devices: dict[str, dict[str, Floats]] = {}
    for name, column in columns.items():
        device, _, signal = name.partition(".")
        devices.setdefault(device, {})[signal] = column
    return zip(*map(_polls_of, devices, devices.values(), strict=True), strict=True) if devices else repeat(())


def _polls_of(device: str, columns: Mapping[str, Floats]) -> Iterator[RecordedPoll]:
    signals, block = list(columns), np.column_stack(list(columns.values()))
    values: list[dict[str, float | None]] = list(map(dict, map(zip, repeat(signals), block.tolist())))
    missing: list[dict[str, str]] = [{} for _ in values]
    for row, column in np.argwhere(~np.isfinite(block)).tolist():
        values[row][signals[column]], missing[row][signals[column]] = None, faults.NOT_A_NUMBER
    return zip(repeat(device), values, missing)

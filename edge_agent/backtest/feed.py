"""Drives a pipeline over a table, as the daemon would have over the same samples."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from edge_agent.core import faults
from edge_agent.core.events import Event, Reading
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.tables.table import Table

BETWEEN_RUNS_S = 30 * 86400.0
_CHUNK = 4096


def row_clock(table: Table) -> NDArray[np.float64]:
    """Each row's `at`. A long pause goes before each run, so that nothing takes one for the sequel of another."""
    run = np.searchsorted(table.run_starts, np.arange(len(table.times)), side="right") - 1
    return table.times - table.times[0] + run * BETWEEN_RUNS_S


def feed(
    pipeline: Pipeline, table: Table, columns: Mapping[str, NDArray[np.float64]]
) -> Iterator[tuple[int, float, datetime, list[Event]]]:
    """Yield each row's number, `at`, time and events. `columns` holds the values of each "device.signal"."""
    devices: dict[str, list[str]] = {}
    for name in columns:
        device, _, signal = name.partition(".")
        devices.setdefault(device, []).append(signal)
    clock = row_clock(table)
    for start in range(0, len(clock), _CHUNK):
        rows = slice(start, start + _CHUNK)
        blocks = []
        for device, signals in devices.items():
            block = np.column_stack([columns[f"{device}.{signal}"][rows] for signal in signals])
            blocks.append((device, signals, block.tolist(), np.isfinite(block.sum(axis=1)).tolist()))
        for offset, (at, stamp) in enumerate(zip(clock[rows].tolist(), table.times[rows].tolist(), strict=True)):
            time = datetime.fromtimestamp(stamp, UTC)
            events: list[Event] = []
            for device, signals, samples, whole in blocks:
                values: dict[str, float | None] = dict(zip(signals, samples[offset], strict=True))
                missing = {}
                if not whole[offset]:
                    pairs = zip(signals, samples[offset], strict=True)
                    missing = {signal: faults.NOT_A_NUMBER for signal, value in pairs if not math.isfinite(value)}
                    values.update(dict.fromkeys(missing))
                events += pipeline.feed(Reading(device, time, True, start + offset, values, missing), at)
            if at >= pipeline.due:
                events += pipeline.tick(at, time)
            yield start + offset, at, time, events

"""Readings of many devices, each on its own schedule, laid side by side as the rows of one table.

A row ends when one of its devices reports again, so every reading gets a row and the fastest device sets the pace.
"""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edge_agent.config.settings import Config
from edge_agent.core.series import last_known
from edge_agent.store.formats.codec import ReadingBlock, microseconds

SECOND = 1_000_000
LATE = 60 * SECOND  # a value that arrives this long after its own time is a lab result
MOST_PROMPT = 1000  # after so many prompt values it is no lab's, and they need not be kept
HOLD_POLLS = 1.5
LAB_PLACES = 3  # periods of the table within which a lab value needs a row

TimedRows = tuple[NDArray[np.int64], NDArray[np.float64]]  # times in microseconds; values with NaN for none


@dataclass
class SignalColumn:
    name: str
    hold: float  # microseconds for which a value fills the rows after it
    first: int  # the time of its first reading
    stamped: bool = False  # the config says that it is a lab value
    huge: bool = False  # it has integers that a float would round
    lateness: int = 0  # values that arrived late, less those that did not
    latest: int | None = None
    samples: dict[int, float] = field(default_factory=dict)  # values by their own time

    @property
    def is_lab(self) -> bool:
        return self.stamped or self.lateness > 0

    def note(self, arrived: int, sampled: int, value: float) -> None:
        if sampled != self.latest and not math.isnan(value):
            # A stream from a sender whose clock is slow seems late too, but no lab samples that often.
            rare = self.latest is None or abs(sampled - self.latest) > LATE
            # The very first reading may only repeat a value that arrived before the export begins.
            if arrived > self.first:
                self.lateness += 1 if rare and arrived - sampled > LATE else -1
            elif arrived - sampled > LATE + self.hold:
                self.lateness += 1
            if self.stamped or self.lateness > -MOST_PROMPT:
                self.samples[sampled] = value
            self.latest = sampled


def survey(batches: Iterable[list[ReadingBlock]], config: Config) -> list[SignalColumn]:
    """The stored signals, in the config's order and then those that it no longer has."""
    columns: dict[str, SignalColumn] = {}
    known: set[tuple[str, tuple[str, ...]]] = set()
    stamps = {name: signal.sampled_at for name, signal in config.signals.items() if signal.sampled_at}
    stamped = {name.partition(".")[0] for name in stamps}
    for block in (block for blocks in batches for block in blocks):
        if (block.device, block.names) not in known or block.device not in config.devices:
            known.add((block.device, block.names))
            for name in (f"{block.device}.{signal}" for signal in block.names):
                column = columns.setdefault(name, SignalColumn(name, 0, block.start, stamped=name in stamps))
                column.hold = _hold(config, name) or HOLD_POLLS * block.period or column.hold
        for index in {column for _, column, _ in block.huge}:
            columns[f"{block.device}.{block.names[index]}"].huge = True
        if block.sampled or block.device in stamped:
            _note_lab_values(block, columns, stamps)
    order = {name: index for index, name in enumerate(config.signals)}
    return sorted(columns.values(), key=lambda column: order.get(column.name, math.inf))


def _hold(config: Config, name: str) -> float | None:
    if (signal := config.signals.get(name)) is None:
        return None
    return SECOND * (signal.max_age if signal.topic else HOLD_POLLS * config.device_of(name).poll)


def _note_lab_values(block: ReadingBlock, columns: dict[str, SignalColumn], stamps: dict[str, str]) -> None:
    times, values = block.times(), block.values()
    for index, signal in enumerate(block.names):
        column = columns[f"{block.device}.{signal}"]
        if (stamp := stamps.get(column.name)) in block.names:
            seconds = values[:, block.names.index(stamp)]
            own = [(row, int(seconds[row] * SECOND)) for row in np.flatnonzero(np.isfinite(seconds)).tolist()]
        else:
            own = [(row, microseconds(sampled[signal])) for row, sampled in block.sampled.items() if signal in sampled]
        for row, sampled_at in own:
            column.note(int(times[row]), sampled_at, values[row, index])


class RowMaker:
    def __init__(
        self,
        columns: list[SignalColumn],
        period_s: float,
        cells_of: Callable[[ReadingBlock], NDArray[np.float64]] = ReadingBlock.values,
    ) -> None:
        self._cells_of = cells_of
        self._index = {column.name: index for index, column in enumerate(columns)}
        self._holds = np.array([column.hold for column in columns])
        self._period = period_s * SECOND
        self._labs = {index: sorted(column.samples.items()) for index, column in enumerate(columns) if column.is_lab}
        # The row that is still open: who is in it, when it began, its values, and when each was read.
        self._devices: set[str] = set()
        self._began = -(2**62)
        self._values = np.full(len(columns), np.nan)
        self._read_at = np.full(len(columns), -np.inf)

    def rows(self, batches: Iterable[list[ReadingBlock]]) -> Iterator[TimedRows]:
        for blocks in batches:
            wanted = [block for block in blocks if any(f"{block.device}.{name}" in self._index for name in block.names)]
            if wanted:
                yield self._with_labs(*self._add(wanted))
        if self._devices:
            yield self._with_labs(np.array([self._began]), self._values[None])

    def _add(self, blocks: list[ReadingBlock]) -> TimedRows:
        first = 0 if self._devices else 1
        times = [block.times() for block in blocks]
        row_of, row_times = self._assign(np.concatenate(times), [b.device for b in blocks for _ in range(b.count)])
        values = np.full((len(row_times), len(self._index)), np.nan)
        read_at = np.full(values.shape, -np.inf)
        values[0], read_at[0] = self._values, self._read_at
        for block, own, rows in zip(
            blocks, times, np.split(row_of, np.cumsum([b.count for b in blocks])), strict=False
        ):
            columns = np.array([self._index.get(f"{block.device}.{name}", -1) for name in block.names])
            cells = np.ix_(rows, columns[columns >= 0])
            values[cells], read_at[cells] = self._cells_of(block)[:, columns >= 0], own[:, None]
        source = last_known(read_at > -np.inf)
        values, read_at = np.take_along_axis(values, source, 0), np.take_along_axis(read_at, source, 0)
        fresh = np.abs(row_times[:, None] - read_at) <= np.maximum(self._holds, self._period)
        values[~fresh] = np.nan
        self._values, self._read_at = values[-1], read_at[-1]
        return row_times[first:-1], values[first:-1]

    def _assign(self, times: NDArray[np.int64], devices: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each reading's row, and each row's time. Row 0 is the one left open before."""
        order = np.argsort(times, kind="stable")
        rows, row_times, present = [], [self._began], self._devices
        for reading, time in zip(order.tolist(), times[order].tolist(), strict=True):
            if devices[reading] in present or not 0 <= time - row_times[-1] < self._period:
                present.clear()
                row_times.append(time)
            present.add(devices[reading])
            rows.append(len(row_times) - 1)
        self._began = row_times[-1]
        row_of = np.empty_like(order)
        row_of[order] = rows
        return row_of, np.array(row_times)

    def _with_labs(self, times: NDArray[np.int64], values: NDArray[np.float64]) -> TimedRows:
        """A lab value belongs once, in the row of the moment when its sample was taken."""
        for index, samples in self._labs.items() if len(times) else ():
            values[:, index] = np.nan
            low = bisect.bisect_left(samples, (times[0] - LAB_PLACES * self._period,))
            high = bisect.bisect_right(samples, (times[-1] + self._period / 2,))
            for sampled_at, value in samples[low:high]:
                row = np.abs(times - sampled_at).argmin()
                if abs(times[row] - sampled_at) <= LAB_PLACES * self._period:
                    values[row, index] = value
            del samples[low:high]
        return times, values

"""The lowest and highest stored value of each signal in each step of a span, so that a chart keeps every peak."""

import contextlib
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats
from edge_agent.store.formats.batches import payloads_of
from edge_agent.store.formats.codec import DamagedBatch, microseconds, unpack
from edge_agent.store.formats.database import Batch, RecordKind
from edge_agent.store.reading.history import HistoryReader


class Ranges(NamedTuple):
    """Rows by signals, with NaN for none. A plain sample is its own `low` and `high`."""

    names: tuple[str, ...]
    times: NDArray[np.int64]  # microseconds since 1970
    low: Floats
    high: Floats


class Extremes:
    """Taking in the same values twice changes nothing."""

    def __init__(self, start: int, step: int, steps: int) -> None:
        self.start, self.step, self.steps = start, step, steps
        self._tables: dict[tuple[str, ...], Floats] = {}

    def add(self, ranges: Ranges) -> None:
        rows = (ranges.times - self.start) // self.step
        firsts = np.flatnonzero(np.concatenate(([True], rows[1:] != rows[:-1])))
        rows = rows[firsts]
        inside = (rows >= 0) & (rows < self.steps)
        if ranges.names not in self._tables:
            self._tables[ranges.names] = np.full((2, self.steps, len(ranges.names)), np.nan)
        low, high = self._tables[ranges.names]
        np.fmin.at(low, rows[inside], np.fmin.reduceat(ranges.low, firsts)[inside])
        np.fmax.at(high, rows[inside], np.fmax.reduceat(ranges.high, firsts)[inside])

    def by_name(self) -> dict[str, tuple[Floats, Floats]]:
        """The lows and highs of each signal that was met."""
        found: dict[str, tuple[Floats, Floats]] = {}
        for names, table in self._tables.items():
            for name, (low, high) in zip(names, table.transpose(2, 0, 1), strict=True):
                before = found.get(name)
                found[name] = (np.fmin(low, before[0]), np.fmax(high, before[1])) if before else (low, high)
        return found


def read_extremes(history: HistoryReader, names: Collection[str], steps: int, estimates: bool = False) -> Extremes:
    """Over the history's span, from every stored value. `estimates` says that some of the names are estimates."""
    extremes = Extremes(history.start, -((history.start - history.end) // steps), steps)
    for kind in kinds_with_values(estimates):
        for batch in history.batches(kind):
            for ranges in ranges_in(kind, batch, names):
                extremes.add(ranges)
    return extremes


def kinds_with_values(estimates: bool) -> tuple[RecordKind, ...]:
    return ("readings", "predictions") if estimates else ("readings",)


class _Prediction(msgspec.Struct, gc=False):
    time: datetime
    model: str = ""
    value: float | list[float] | None = None  # only an estimate has one number
    target: str = ""


_read_prediction = msgspec.json.Decoder(_Prediction).decode


def ranges_in(kind: RecordKind, batch: Batch, wanted: Collection[str] | None = None) -> Iterator[Ranges]:
    """The values in one batch. A damaged batch has none."""
    if kind == "readings":
        with contextlib.suppress(DamagedBatch):
            for block in unpack(batch.data):
                names = tuple(f"{block.device}.{name}" for name in block.names)
                if wanted is None or any(name in wanted for name in names):
                    yield Ranges(names, block.times(), values := block.values(), values)
        return
    estimates: dict[str, list[tuple[int, float]]] = {}
    for payload in payloads_of(batch):
        if b'"target":' in payload and isinstance((one := _read_prediction(payload)).value, float):
            estimates.setdefault(f"{one.model}.{one.target}", []).append((microseconds(one.time), one.value))
    for name, rows in estimates.items():
        times, numbers = zip(*rows, strict=True)
        yield Ranges((name,), np.array(times), values := np.array(numbers)[:, None], values)

"""The recent past that the live charts show: the lowest and highest value of each signal in each step."""

import math
from collections import deque
from collections.abc import Iterable

import msgspec

from edge_agent.core.events import Reading
from edge_agent.outputs.live import LiveState

ROWS = 360

Cell = float | tuple[float, float] | None


def cell(low: float, high: float) -> Cell:
    return low if low == high else (low, high) if low < high else None


class Trend:
    def __init__(self, live: LiveState, names: list[str], span_s: float) -> None:
        self._live, self._names = live, names
        self.step_s = max(span_s / ROWS, 1.0)
        self._rows: deque[tuple[float, msgspec.Raw]] = deque(maxlen=ROWS + 2)
        self._columns: dict[str, list[tuple[str, int]]] = {}
        for column, name in enumerate(names):
            self._columns.setdefault(live.points[name].owner, []).append((live.points[name].label, column))
        self._lows, self._highs = [math.inf] * len(names), [-math.inf] * len(names)
        self._row_due = 0.0

    def add(self, reading: Reading) -> None:
        for label, column in self._columns.get(reading.device, ()):
            self._widen(column, reading.values.get(label))

    def beat(self, at: float) -> None:
        if at + 0.5 < self._row_due:  # beats come about once a second, so the nearest one serves
            return
        self._row_due = max(self._row_due, at - 0.5) + self.step_s
        for column, name in enumerate(self._names):
            self._widen(column, self._live.value(name, at).value)
        self._rows.append(_row(at, self.unfinished()))
        self._lows, self._highs = [math.inf] * len(self._names), [-math.inf] * len(self._names)

    def unfinished(self) -> list[Cell]:
        return list(map(cell, self._lows, self._highs, strict=True))

    def after(self, at: float) -> list[msgspec.Raw]:
        return [row for row_at, row in self._rows if row_at > at]

    def prepend(self, first_at: float, step_s: float, stored: dict[str, list[Cell]]) -> None:
        """Put the history before the live rows, so that a restart does not empty the charts."""
        steps = max(map(len, stored.values()), default=0)
        table = zip(*(stored.get(name, [None] * steps) for name in self._names), strict=True)
        rows = [_row(first_at + index * step_s, cells) for index, cells in enumerate(table) if set(cells) != {None}]
        live_from = self._rows[0][0] if self._rows else self._live.clock()
        self._rows = deque([*(row for row in rows if row[0] < live_from), *self._rows], self._rows.maxlen)

    def _widen(self, column: int, value: float | None) -> None:
        if value is not None:
            if value < self._lows[column]:
                self._lows[column] = value
            if value > self._highs[column]:
                self._highs[column] = value


def _row(at: float, cells: Iterable[Cell]) -> tuple[float, msgspec.Raw]:
    at = round(at, 2)
    return at, msgspec.Raw(msgspec.json.encode([at, *cells]))

"""Where a value lies on a chart, from 0 to 1, and the labels that say so."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.scoring.spans import runs_of
from edge_agent.core.arrays import Floats

MOST_TICKS = 6  # what a phone has room for
DAY = 86400
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY, 2 * DAY)


class Tick(NamedTuple):
    place: float
    label: str
    below: str = ""


class NumberAxis:
    def __init__(self, series: Iterable[ArrayLike], label: str = "") -> None:
        values = np.concatenate([np.empty(0), *map(np.ravel, series)])
        values = values[np.isfinite(values)]
        least, most = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        pad = 0.04 * (most - least) if most - least > 1e-9 * abs(most) else max(1, 1e-6 * abs(most))
        self._least, self._most, self.label = least - pad, most + pad, label
        self.cuts: list[float] = []

    def places(self, values: ArrayLike) -> Floats:
        return (np.asarray(values, float) - self._least) / (self._most - self._least)

    def ticks(self) -> list[Tick]:
        values = _multiples(_round_up((self._most - self._least) / MOST_TICKS), self._least, self._most)
        return [Tick(float(self.places(value)), f"{value:.12g}") for value in values]


class TimeAxis:
    """Where stops would squeeze the readings into slivers, they are cut short. `cuts` says where."""

    def __init__(self, at: Floats, local: LocalTime) -> None:
        self._local, self.label = local, local.name
        steps = np.diff(at) if len(at) > 1 else np.ones(1)
        runs = runs_of(at, 200 * float(np.median(steps)))
        filled_s = max(float(np.diff(runs).sum()), 1e-3)
        if at[-1] - at[0] < 2 * filled_s:
            runs, filled_s = at[None, [0, -1]], max(float(at[-1] - at[0]), 1e-3)
        cut_s = filled_s * min(0.02, 0.25 / len(runs))
        lengths = np.column_stack([np.full(len(runs), cut_s), np.diff(runs)[:, 0]]).ravel()
        self._runs, self._span_s = runs, filled_s + cut_s * (len(runs) - 1)
        self._ends = (np.cumsum(lengths) - cut_s) / self._span_s
        self.cuts = self._ends[1:-1].reshape(-1, 2).mean(axis=1).tolist()

    def places(self, values: ArrayLike) -> Floats:
        return np.interp(np.asarray(values, float), self._runs.ravel(), self._ends)

    def ticks(self) -> list[Tick]:
        wanted = self._span_s / MOST_TICKS
        step = next((step for step in _CLOCK_STEPS if step >= wanted), DAY * _round_up(wanted / DAY))
        room = 1 / (MOST_TICKS if step >= 60 else 4)  # seconds make a label wider
        ticks, day = [Tick(-1, "")], ""
        for at in self._round_times(step):
            if (place := float(self.places(at))) - ticks[-1].place > 0.99 * room:
                label, date = self._words(at, step)
                ticks.append(Tick(place, label, date * (date != day)))
                day = date
        return ticks[1:]

    def _round_times(self, step: float) -> Iterator[float]:
        """Or the start of a run that holds none."""
        for start, end in self._runs.tolist():
            shift = self._local.seconds(start) + self._local.offset_s(start) - start
            found = [local - shift for local in _multiples(step, start + shift, end + shift)]
            yield from found or [start]

    def _words(self, at: float, step: float) -> tuple[str, str]:
        if self._local.zone is None:
            return self._local.text(at)[: None if step < 60 else -3], ""
        time = datetime.fromtimestamp(round(self._local.seconds(at) + self._local.offset_s(at)), UTC)
        date = f"{time.day} {time:%b}"
        return (date, str(time.year)) if step >= DAY else (f"{time:%H:%M:%S}"[: None if step < 60 else -3], date)


def _multiples(step: float, least: float, most: float) -> list[float]:
    return [step * index for index in range(math.ceil(least / step), math.floor(most / step) + 1)]


def _round_up(step: float) -> float:
    power = 10.0 ** math.floor(math.log10(step))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= step)

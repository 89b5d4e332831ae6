"""A recording's signals, and what each is good for."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.backtest.replay.recording import columns_of, good_values, held, require_times
from edge_agent.config.sections.limits import Limits
from edge_agent.config.settings import Config
from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.tables.names import split_unit
from edge_agent.tables.table import Table

UNNAMED_DEVICE = "machine"
LEAST_READINGS, MOST_STATES = 100, 4
PARTS, REPEATS = 12, 3  # a level is usual if so many parts of the recording reached it; one fault or spike is not
JUMP = 0.25  # of the usual range in one row; heat does not move so, but a load does
_AMBIENT = re.compile(r"ambient|room|outside|outdoor|environment|(?<![a-z])amb(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class RecordedSignal:
    name: str
    units: str | None
    values: Floats
    limited: bool = False  # the user has given it a limit already

    @property
    def is_heat(self) -> bool:
        return Limits(units=self.units).is_temperature or (not self.units and "temp" in self.name.lower())

    @property
    def is_ambient(self) -> bool:
        return bool(_AMBIENT.search(self.name)) and (self.is_heat or not self.units)

    @cached_property
    def usual(self) -> tuple[float, float]:
        """The lowest and the highest usual level."""
        parts = np.array_split(self.values[np.isfinite(self.values)], PARTS)
        lows, highs = np.sort([np.percentile(part, [0.1, 99.9], method="nearest") for part in parts], axis=0).T
        return float(lows[REPEATS - 1]), float(highs[-REPEATS])


def series_of(table: Table, config: Config | None) -> list[RecordedSignal]:
    """The config's signals that the table holds, or without a config all its columns."""
    require_times(table)
    if config is None:
        device = "" if all("." in name for name in table.names) else f"{UNNAMED_DEVICE}."
        bare = {name: split_unit(name)[0] for name in table.names}
        shown = bare if len(set(bare.values())) == len(bare) else {}
        return [
            RecordedSignal(device + shown.get(name, name), table.units.get(name), held(values, table))
            for name, values in zip(table.names, table.values.T, strict=True)
        ]
    if not (columns := columns_of(config, table)):
        raise UserError(table.source, "no column is named after a signal", "Rename the columns, or leave out --config")
    return [
        RecordedSignal(
            name,
            config.signals[name].units,
            held(good_values(values, config.signals[name]), table),
            name in config.limited,
        )
        for name, values in columns.items()
    ]


def why_useless(series: RecordedSignal) -> str | None:
    """Why it is fit neither for a limit nor as a driver."""
    values = series.values[np.isfinite(series.values)]
    if len(values) < LEAST_READINGS:
        return f"it has under {LEAST_READINGS} readings"
    if series.usual[0] == series.usual[1] and not series.is_heat:
        return "it hardly ever changed"
    return "it only ever rose, like a counter" if (np.diff(values) >= 0).all() and not series.is_heat else None


def why_no_limit(series: RecordedSignal, at: Floats, period_s: float) -> str | None:
    if series.limited:
        return None
    if series.is_ambient:
        return "it seems to be the ambient temperature"
    if series.is_heat:
        return None
    if len(np.unique(series.values[np.isfinite(series.values)])) <= MOST_STATES:
        return "it takes only a few values, like a machine state"
    if np.mean(series.values == 0) > 0.01:
        return "it rests at zero, like a load or a speed"
    moves = np.abs(changes_over(series.values, at, period_s, 1))
    moves, (low, high) = moves[moves > 0], series.usual
    # However rare the jumps, they make up most of the squared movement of a signal that has them.
    jumps = np.square(moves[moves > JUMP * (high - low)]).sum() > 0.5 * np.square(moves).sum()
    return "it jumps, like a load or a speed, so it cannot be forecast" if jumps else None


def changes_over(values: Floats, at: Floats, period_s: float, rows: int) -> Floats:
    """Over so many rows, but never across a gap."""
    rows = max(rows, 1)
    changes = (values[rows:] - values[:-rows])[at[rows:] - at[:-rows] < 1.5 * rows * period_s]
    return changes[np.isfinite(changes)]

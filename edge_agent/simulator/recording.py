"""What a plant's instruments showed, row by row. Simulated plants make one; so does a user's file."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.tables.table import Table

SIMULATED_START = 1767592800  # the date given to simulated rows: a Monday at six in the morning, UTC


@dataclass(frozen=True)
class Instrument:
    """One column of a recording, and the slave that serves it."""

    device: str
    name: str
    units: str | None = None
    resolution: float = 1  # the worth of one count
    noise: float = 0  # standard deviation
    high: float | None = None
    jumps: bool = False  # each row is another piece of steel, so a temperature that leaps and returns is no fault
    lab_delay_s: float | None = None  # of a lab value: how long after its sample it is known
    type: Literal["int16", "float32", "float64"] = "int16"

    def measure(self, truth: Floats, random: np.random.Generator) -> Floats:
        noisy = truth + random.normal(0, self.noise, len(truth)) if self.noise else truth
        return np.round(np.round(noisy / self.resolution) * self.resolution, 6) + 0.0  # adding zero drops "-0"


@dataclass(frozen=True)
class Recording:
    instruments: tuple[Instrument, ...]
    seconds: Floats  # from the start, rising
    period_s: float
    values: Floats  # rows x instruments; NaN where there was no reading
    truth: dict[str, Floats] = field(default_factory=dict)  # of a simulated plant: the values before measurement
    start: float = SIMULATED_START  # Unix seconds
    hold_s: float = np.inf  # how long a row stands when no other follows it

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(instrument.name for instrument in self.instruments)

    @property
    def length_s(self) -> float:
        return float(self.seconds[-1]) + self.period_s

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def table(self) -> Table:
        units = {instrument.name: instrument.units for instrument in self.instruments if instrument.units}
        times = self.start + self.seconds
        return Table(self.names, self.values, times, self.period_s, units=units, source="the simulator")


def measure(
    instruments: tuple[Instrument, ...], seconds: Floats, truth: dict[str, Floats], random: np.random.Generator
) -> Recording:
    values = np.column_stack([instrument.measure(truth[instrument.name], random) for instrument in instruments])
    period_s = float(np.median(np.diff(seconds[:1000]))) if len(seconds) > 1 else 1.0
    return Recording(instruments, seconds, period_s, values, truth)

"""What a plant's instruments showed, row by row. Simulated plants make one; so does a user's file."""

from dataclasses import dataclass, field

import numpy as np

from edge_agent.tables.table import Floats, Table

_START = 1767592800  # the date given to simulated rows: a Monday at six in the morning, UTC


@dataclass(frozen=True)
class Instrument:
    """One column of a recording, and the slave that serves it."""

    device: str
    name: str
    units: str | None = None
    resolution: float | None = None  # the worth of one count in an integer register; none: served as a float
    noise: float = 0  # standard deviation
    high: float | None = None
    lab_delay_s: float | None = None  # of a lab value: how long after its sample it is known

    def measure(self, truth: Floats, random: np.random.Generator) -> Floats:
        assert self.resolution
        noisy = truth + random.normal(0, self.noise, len(truth)) if self.noise else truth
        return np.round(np.round(noisy / self.resolution) * self.resolution, 6) + 0.0  # adding zero drops "-0"


@dataclass(frozen=True)
class Recording:
    instruments: tuple[Instrument, ...]
    seconds: Floats  # from the start, rising
    period_s: float
    values: Floats  # rows x instruments; NaN where there was no reading
    truth: dict[str, Floats] = field(default_factory=dict)  # of a simulated plant: the values before measurement

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(instrument.name for instrument in self.instruments)

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def table(self) -> Table:
        units = {instrument.name: instrument.units for instrument in self.instruments if instrument.units}
        return Table(self.names, self.values, _START + self.seconds, self.period_s, units=units, source="the simulator")


def measure(
    instruments: tuple[Instrument, ...], seconds: Floats, truth: dict[str, Floats], random: np.random.Generator
) -> Recording:
    values = np.column_stack([instrument.measure(truth[instrument.name], random) for instrument in instruments])
    period_s = float(np.median(np.diff(seconds[:1000]))) if len(seconds) > 1 else 1.0
    return Recording(instruments, seconds, period_s, values, truth)

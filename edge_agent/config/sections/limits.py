"""Alarm settings, the same for a measured signal and an estimate."""

import itertools
import math

from edge_agent.config.values import Duration, TomlTable


class Rise(TomlTable, frozen=True, kw_only=True):
    """A limit on how far a signal may stand above another, such as ambient."""

    over: str
    high: float


class When(TomlTable, frozen=True, kw_only=True):
    """A state of the machine, as one signal tells it."""

    signal: str
    equals: float | None = None
    below: float | None = None
    above: float | None = None

    def __post_init__(self) -> None:
        if (self.equals, self.below, self.above).count(None) != 2:
            raise ValueError("the machine state is unclear. Give exactly one of equals, below and above")

    def holds(self, value: float) -> bool:
        if self.below is not None:
            return value < self.below
        return value == self.equals if self.above is None else value > self.above


class Limits(TomlTable, frozen=True, kw_only=True):
    units: str | None = None
    high: float | None = None
    high_high: float | None = None
    low: float | None = None
    low_low: float | None = None
    rise: Rise | None = None
    deadband: float | None = None
    on_delay: Duration = Duration(0)
    off_delay: Duration = Duration(0)
    suppress_when: When | None = None
    off_when: When | None = None

    def __post_init__(self) -> None:
        for (lower, below), (upper, above) in itertools.pairwise(self.levels.items()):
            if below >= above:
                raise ValueError(f"{lower} = {below:g} is not below {upper} = {above:g}. Correct one of them")
        if self.deadband is not None and self.deadband < 0:
            raise ValueError("deadband is negative. Give the distance from the limit at which the alarm clears")

    @property
    def levels(self) -> dict[str, float]:
        """The limits that are set, lowest first."""
        keys = ("low_low", "low", "high", "high_high")
        return {key: limit for key in keys if (limit := getattr(self, key)) is not None}

    @property
    def floor(self) -> float:
        """The first limit that a falling value meets."""
        return self.low if self.low is not None else -math.inf if self.low_low is None else self.low_low

    @property
    def ceiling(self) -> float:
        """The first limit that a rising value meets."""
        return self.high if self.high is not None else math.inf if self.high_high is None else self.high_high

    @property
    def is_temperature(self) -> bool:
        units = (self.units or "").upper().replace("DEGREES", "").replace("DEG", "").strip(" °º˚._")
        return units in {"C", "F", "K", "℃", "℉", "CELSIUS", "FAHRENHEIT", "KELVIN"}

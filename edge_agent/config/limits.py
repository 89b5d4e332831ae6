"""Alarm settings, the same for a measured signal and an estimate."""

import itertools

from edge_agent.config.values import Duration, Table


class Rise(Table, frozen=True, kw_only=True):
    """A limit on how far a signal may stand above another, such as ambient."""

    over: str
    high: float


class Suppress(Table, frozen=True, kw_only=True):
    """The machine state in which a signal's limit alarms and warnings stay quiet."""

    signal: str
    equals: float | None = None
    below: float | None = None
    above: float | None = None

    def __post_init__(self) -> None:
        if (self.equals, self.below, self.above).count(None) != 2:
            raise ValueError("the machine state is unclear. Give exactly one of equals, below and above")


class Limits(Table, frozen=True, kw_only=True):
    units: str | None = None
    high: float | None = None
    high_high: float | None = None
    low: float | None = None
    low_low: float | None = None
    rise: Rise | None = None
    deadband: float | None = None
    on_delay: Duration = Duration(0)
    off_delay: Duration = Duration(0)
    suppress_when: Suppress | None = None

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
    def is_temperature(self) -> bool:
        return (self.units or "").upper().replace("DEG", "").strip(" °º") in {"C", "F", "K", "℃", "℉"}

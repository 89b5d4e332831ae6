"""`[warnings]`, and the keys by which one signal departs from it."""

from typing import Annotated

from msgspec import Meta

from edge_agent.config.sections.limits import Limits
from edge_agent.config.values import Duration, TomlTable

MOST_DRIVERS = 4
Sensitivity = Annotated[float, Meta(ge=0, le=1)]


class Warnings(TomlTable, frozen=True, kw_only=True):
    horizon: Duration = Duration(600)
    sensitivity: Sensitivity = 0.5

    def __post_init__(self) -> None:
        _check_horizon(self.horizon)


class WarningKeys(Limits, frozen=True, kw_only=True):
    drivers: tuple[str, ...] = ()
    advise: str | None = None  # the driver that a warning says how to set
    horizon: Duration | None = None
    sensitivity: Sensitivity | None = None
    probe_checks: bool = True  # look for a frozen or spiking probe

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_horizon(self.horizon)
        if len(self.drivers) > MOST_DRIVERS:
            raise ValueError(f"there are over {MOST_DRIVERS} drivers. Keep those that make most heat, and ambient")
        if len(set(self.drivers)) < len(self.drivers):
            raise ValueError("a driver is named twice. Remove one")
        if self.advise is not None and self.advise not in self.drivers:
            raise ValueError(f'advise names "{self.advise}", which is none of its drivers. Add it to drivers')


def _check_horizon(horizon: Duration | None) -> None:
    if horizon is not None and horizon <= 0:
        raise ValueError('horizon is zero. Give how far to look ahead, such as "10m"')

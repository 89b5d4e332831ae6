"""`[warnings]`, and the keys by which one signal departs from it."""

from typing import Annotated

from msgspec import Meta

from edge_agent.config.limits import Limits
from edge_agent.config.values import Duration, Table

Sensitivity = Annotated[float, Meta(ge=0, le=1)]


class Warnings(Table, frozen=True, kw_only=True):
    horizon: Duration = Duration(600)
    sensitivity: Sensitivity = 0.5


class Watched(Limits, frozen=True, kw_only=True):
    drivers: tuple[str, ...] = ()
    horizon: Duration | None = None
    sensitivity: Sensitivity | None = None
    probe_checks: bool = True  # look for a frozen or spiking probe

"""What the gateway tells the world. Each struct is also its own JSON payload.

`time` is the wall clock in UTC, for people. Logic runs on monotonic seconds, always called `at`.
"""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from edge_agent.core.health import Health

Outlook = Literal["safe", "reaching-limit", "unknown"]
Change = Literal["raised", "cleared", "acknowledged", "shelved", "unshelved", "suppressed", "removed"]


class Reading(Struct, gc=False):
    """One poll of one device. A bad value is null, with its reason in `faults`."""

    device: str
    time: datetime
    clock_synced: bool
    seq: int
    values: dict[str, float | None]
    faults: dict[str, str]
    sampled: dict[str, datetime] | UnsetType = UNSET  # values that carry a time of their own, such as a lab result


class Forecast(Struct, kw_only=True):
    """A signal's path with its 90% band. The arrays are empty, and `reason` says why, when there is none."""

    signal: str
    time: datetime
    model: str
    horizon_s: list[float]
    value: list[float]
    low: list[float]
    high: list[float]
    outlook: Outlook
    time_to_limit_s: float | None
    risk: float | None = None  # 0 to 1; the outlook turns when it passes 1 - sensitivity
    limit: float | None = None
    reason: str | None = None
    out_of_range: tuple[str, ...] = ()  # inputs far outside what the model was trained on


class Estimate(Struct, kw_only=True):
    """A soft sensor's value now, with its 90% band. Null, and `reason` says why, when there is none."""

    time: datetime
    model: str
    target: str
    value: float | None
    low: float | None
    high: float | None
    reason: str | None = None
    out_of_range: tuple[str, ...] = ()

    @property
    def signal(self) -> str:
        return f"{self.model}.{self.target}"


class Alarm(Struct, kw_only=True):
    """One transition of one alarm, and the alarm's whole state after it."""

    id: str
    time: datetime
    signal: str  # the source: a signal, an estimate, a model, a bus or "gateway"
    kind: str
    change: Change
    occurrence: str  # the id of the transition that raised it
    active: bool
    acknowledged: bool
    message: str
    shelved_until: datetime | None = None


Event = Reading | Forecast | Estimate | Alarm | Health


class Condition(Struct, frozen=True):
    """A part's verdict on something that it watches. The pipeline turns a change of verdict into an `Alarm`."""

    source: str
    kind: str
    active: bool
    message: str

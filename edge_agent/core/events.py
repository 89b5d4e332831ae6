"""What the gateway tells the world. Each struct is also its own JSON payload.

`time` is the wall clock in UTC, for people. Logic runs on monotonic seconds, always called `at`.
"""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from edge_agent.core.health import Health

Outlook = Literal["safe", "watch", "reaching-limit", "unknown"]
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


class Advice(Struct, frozen=True):
    """What would avoid the limit: hold `driver` at `value` or less."""

    driver: str
    value: float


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
    risk: float | None = None  # the probability of reaching the limit within the horizon
    limit: float | None = None
    reason: str | None = None
    out_of_range: tuple[str, ...] = ()  # inputs far outside what the model was trained on
    advice: Advice | None = None  # only with `advise`, and only while the outlook is "reaching-limit"
    cause: str | None = None  # during a warning: which driver changed, or that none explains the rise


class HeldLabValue(Struct, frozen=True):
    """A lab value that is too far from the estimate to be used before someone confirms it."""

    value: float
    time: datetime  # when its sample was taken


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
    quality: Literal["good", "uncertain", "fault"] = "good"
    caution: str | None = None  # why the value is uncertain, and its band wider than usual
    held_lab_value: HeldLabValue | None = None

    def __post_init__(self) -> None:
        self.quality = "fault" if self.value is None else "uncertain" if self.caution else "good"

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
    by: str | None = None  # who caused this transition with a command, if they said
    note: str | None = None


class SignalState(Struct, kw_only=True):
    """What holds for a signal or estimate with a recipe, `off_when` or `suppress_when`: at the start, and on change."""

    signal: str
    time: datetime
    limits: dict[str, float]  # those now in force, by setting: high, low and so on
    recipe: str | None
    off: bool
    suppressed: bool


Event = Reading | Forecast | Estimate | Alarm | SignalState | Health


class Condition(Struct, frozen=True):
    """A part's verdict on something that it watches. The pipeline turns a change of verdict into an `Alarm`."""

    source: str
    kind: str
    active: bool
    message: str

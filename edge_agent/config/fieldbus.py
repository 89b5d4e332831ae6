"""`[[bus]]`, `[[device]]` and `[[device.signal]]`."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from edge_agent.config.values import Duration, Endpoint, Table, check_name
from edge_agent.config.warnings import Watched

Address = Annotated[int, Meta(ge=0, le=65535)]
RegisterTable = Literal["holding", "input", "coil", "discrete"]
ValueType = Literal["bool", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


class Bus(Table, frozen=True, kw_only=True):
    name: str
    serial: Path | None = None
    tcp: Endpoint | None = None
    baud: Annotated[int, Meta(ge=300, le=4_000_000)] = 19200
    timeout: Duration = Duration(0.2)

    def __post_init__(self) -> None:
        check_name(self.name)
        if (self.serial is None) == (self.tcp is None):
            raise ValueError('a bus has one link. Give either serial = "/dev/..." or tcp = "host:502"')


class Signal(Watched, frozen=True, kw_only=True):
    name: str
    valid: tuple[float, float] | None = None  # the pipeline applies it, so that replays see it too
    scale: float = 1
    offset: float = 0

    # From a register.
    address: Address | None = None
    table: RegisterTable = "holding"
    type: ValueType = "int16"
    fault_words: tuple[int, ...] = ()

    # From an MQTT topic, on a device that has no bus.
    topic: str | None = None
    field: str | None = None
    time_field: str = "time"
    max_age: Duration = Duration(60)

    # A lab value in a register: the signal of the same device that holds its sampling time, in Unix seconds.
    sampled_at: str | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        super().__post_init__()
        if self.valid and self.valid[0] >= self.valid[1]:
            raise ValueError("valid is not a range. Write the lowest value first, as in valid = [-40, 200]")
        for key, limit in self.levels.items():
            if self.valid and not self.valid[0] <= limit <= self.valid[1]:
                raise ValueError(f"{key} = {limit:g} lies outside valid, so it could never alarm. Widen valid")


class Device(Table, frozen=True, kw_only=True):
    name: str
    bus: str | None = None  # none: its signals come from MQTT topics
    unit: Annotated[int, Meta(ge=0, le=255)] = 1
    poll: Duration = Duration(1)
    signal: tuple[Signal, ...] = ()

    def __post_init__(self) -> None:
        check_name(self.name)

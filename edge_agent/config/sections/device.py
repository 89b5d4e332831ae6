"""`[[device]]` and `[[device.signal]]`, whatever the protocol."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from edge_agent.config.formulas import Formula
from edge_agent.config.sections.controls import parse_node
from edge_agent.config.sections.limits import When
from edge_agent.config.sections.registers import (
    BIT_TABLES,
    Bit,
    Order,
    Register,
    RegisterTable,
    Status,
    ValueType,
    locate,
    words_in,
)
from edge_agent.config.sections.warnings import WarningKeys
from edge_agent.config.values import Duration, TomlTable, check_between, check_name, refuse_keys

_REGISTER_KEYS = ("table", "type", "order", "decimals", "exponent", "status", "sampled_at")
_TOPIC_KEYS = ("field", "where", "quality_field", "time_field", "max_age")
_RAW_KEYS = ("scale", "offset", "states", "fault_words", "named_faults", "bit", "bits", "range", "fahrenheit")


class Signal(WarningKeys, frozen=True, kw_only=True):
    name: str
    valid: tuple[float, float] | None = None  # the pipeline applies it, so that replays see it too
    scale: float = 1
    offset: float = 0
    states: dict[str, float] = msgspec.field(default_factory=dict)  # text -> number; "*" is any other text

    # From a register.
    address: Annotated[int, Meta(ge=0)] | None = None
    reference: Annotated[int, Meta(ge=0)] | None = None
    table: RegisterTable | None = None
    type: ValueType = "int16"
    order: Order = "ABCD"
    status: Status | None = None
    decimals: Register | None = None  # divide by ten to the power in that register
    exponent: Register | None = None  # multiply by ten to the signed power in that register

    # From a raw number to a value, whatever the source.
    fault_words: tuple[int | float, ...] = ()
    named_faults: dict[str, int | float] = msgspec.field(default_factory=dict)  # reason -> fault word
    bit: Bit | None = None
    bits: tuple[Bit, Bit] | None = None  # the lowest and the highest
    signed: bool = False  # the highest of `bits` is the sign
    raw_range: tuple[float, float] | None = None
    range: tuple[float, float] | None = None
    live_zero: bool = False  # raw_range is 4 to 20 mA
    fahrenheit: bool = False  # the device gives °F; the signal is in °C

    # From an MQTT topic, on a device that has no bus.
    topic: str | None = None
    field: str | None = None
    where: dict[str, str | int | float | bool] = msgspec.field(default_factory=dict)  # picks an element of a list
    quality_field: str | None = None
    time_field: str = "time"
    max_age: Duration = Duration(60)

    # From a control.
    item: Annotated[str, Meta(min_length=1)] | None = None  # an MTConnect data item's name or id
    node: str | None = None  # an OPC UA node id
    index: Annotated[int, Meta(ge=0)] | None = None  # an element of an array, or an axis of a position

    formula: str | None = None  # from other signals, on a device that has no bus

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
        if self.scale == 0:
            raise ValueError("scale = 0 would make every reading the same. Give the worth of one count, such as 0.1")
        if self.item is None and self.node is None:
            refuse_keys(self, ("index",), "without item or node")
        if self.topic is not None:
            self._check_topic(self.topic)
        elif self.address is not None or self.reference is not None:
            self._check_register()
        elif self.item is not None or self.node is not None:
            self._check_control()
        elif self.formula is not None:
            refuse_keys(
                self, (*_REGISTER_KEYS, *_RAW_KEYS, "field", "where", "quality_field", "time_field"), "beside a formula"
            )
            Formula(self.formula)
        self._check_conversion()

    @property
    def location(self) -> tuple[RegisterTable, int]:
        return locate(self.address, self.reference, self.table)

    def _check_topic(self, topic: str) -> None:
        refuse_keys(self, _REGISTER_KEYS, "for a signal from a topic")
        if not 0 < len(topic.encode()) <= 1024 or "+" in topic or "#" in topic or not topic.isprintable():
            raise ValueError("topic is empty, over 1024 bytes or holds a wildcard. Name the one topic in full")
        if topic.count("/") >= 200:  # Mosquitto hangs up on such a subscription
            raise ValueError("topic has over 200 levels, which a broker refuses. Publish on a shorter one")
        if topic.startswith(("$share/", "$queue/")):
            raise ValueError("topic is a shared subscription, which gets only some messages. Name the topic itself")
        if topic.startswith("spBv1.0/") and not topic.startswith("spBv1.0/STATE/"):
            raise ValueError("a Sparkplug topic carries no JSON. Have the value published as a number or as JSON")
        check_between("max_age", self.max_age, 0.1, 365 * 86400)

    def _check_control(self) -> None:
        foreign = tuple(key for key in (*_REGISTER_KEYS, *_TOPIC_KEYS) if key != "sampled_at")
        refuse_keys(self, foreign, "for a signal from a control")
        if self.node is not None:
            parse_node(self.node)

    def _check_register(self) -> None:
        refuse_keys(self, _TOPIC_KEYS, "for a signal from a register")
        table, address = self.location
        bits = 16 * words_in(self.type)
        if address + bits // 16 > 0x10000:
            raise ValueError(f"a {self.type} at address {address} would end past the last register. Lower address")
        if table in BIT_TABLES and self.type != "bool":
            refuse_keys(self, ("type",), f"in the {table} table, which holds bits")
        if table in BIT_TABLES:
            refuse_keys(self, ("order", "bit", "bits"), f"in the {table} table, which holds bits")
        if self.type.startswith("float"):
            refuse_keys(self, ("bit", "bits"), "in a float")
        elif (highest := max(self.bits or (self.bit or 0,))) >= bits:
            raise ValueError(f"a {self.type} has no bit {highest}. Count from 0, the lowest, to {bits - 1}")
        else:
            for word in (*self.fault_words, *self.named_faults.values()):
                if word % 1 or not -(2 ** (bits - 1)) <= word < 2**bits:
                    raise ValueError(f"a {self.type} never holds the fault word {word}. Give it raw, before scale")
        if self.status:
            self.status.beside(table)
        if self.type.startswith("bcd"):
            refuse_keys(self, ("signed",), "in binary-coded decimal")
        if self.decimals:
            refuse_keys(self, ("exponent",), "beside decimals")
        for key, register in (("decimals", self.decimals), ("exponent", self.exponent)):
            if register and register.beside(table)[0] in BIT_TABLES:
                raise ValueError(f"{key} cannot come from a bit. Name a holding or input register")

    def _check_conversion(self) -> None:
        if self.bits is None:
            refuse_keys(self, ("signed",), "without bits")
        elif self.bits[0] > self.bits[1]:
            raise ValueError(f"bits starts with the lowest bit. Write bits = {sorted(self.bits)}")
        else:
            refuse_keys(self, ("bit",), "beside bits")
        if self.raw_range and self.range:
            if self.raw_range[0] == self.raw_range[1] or self.range[0] == self.range[1]:
                raise ValueError("two-point scaling needs two different points. Correct raw_range and range")
            refuse_keys(self, ("scale", "decimals", "exponent"), "beside raw_range and range")
        elif self.raw_range or self.range or self.live_zero:
            raise ValueError(
                "two-point scaling needs both raw_range and range. "
                "Write them as raw_range = [4000, 20000] and range = [0, 150]; for plausible values, use valid"
            )
        if self.fahrenheit and self.units not in (None, "°C", "C", "degC", "℃"):
            raise ValueError(f'fahrenheit converts the reading to °C, but units is "{self.units}". Write units = "°C"')


class Device(TomlTable, frozen=True, kw_only=True):
    name: str
    bus: str | None = None  # none: its signals come from MQTT topics
    unit: Annotated[int, Meta(ge=0, le=255)] = 1
    machine: str | None = None  # its name or uuid, where an MTConnect agent has several
    poll: Duration = Duration(1)
    timeout: Duration | None = None  # none: the bus's
    pause: Duration = Duration(0)  # extra silence before its requests and after its replies
    max_registers: Annotated[int, Meta(ge=1, le=125)] = 125
    max_gap: Annotated[int, Meta(ge=0, le=123)] = 0  # unwanted registers that one read may cross
    profile: str | None = None  # a shipped profile's name, or a .toml file; its channels are already in `signal`
    channels: tuple[int | str | dict[str, Any], ...] | None = None
    off_when: When | None = None  # for each of its signals that has none of its own
    signal: tuple[Signal, ...] = ()

    def __hash__(self) -> int:
        return hash(self.name)  # the fields include dicts

    def __post_init__(self) -> None:
        check_name(self.name)
        check_between("poll", self.poll, 0.001, 86400)
        check_between("timeout", self.timeout, 0.005, 60)
        check_between("pause", self.pause, 0, 10)
        if self.profile is None:
            refuse_keys(self, ("channels",), "without a profile")
        for signal in self.signal:
            if words_in(signal.type) > self.max_registers:
                raise ValueError(f'signal "{signal.name}" must be read in one request. Raise max_registers')

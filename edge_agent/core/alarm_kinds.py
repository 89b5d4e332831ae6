"""The alarm catalogue: one row for each kind of alarm. The pipeline and every output read it."""

from typing import Literal

from msgspec import Struct

GATEWAY = "gateway"  # the source of the alarms about the gateway itself

# Most urgent first: a limit is passed; trouble is coming; something that watches is broken.
Severity = Literal["alarm", "warning", "fault"]
Scope = Literal["signal", "bus", "model", "gateway", "notify"]  # "notify": a gateway that has [[notify]]


class AlarmKind(Struct, frozen=True):
    severity: Severity
    bit: int  # 0 to 13, in the register map. Kinds may share one, and a released one never moves
    scopes: tuple[Scope, ...]  # every bus, every model and the gateway can raise each kind of their scope
    title: str
    action: str  # what the operator should do
    limit: str | None = None  # the setting that it watches


OVERHEAT, HIGH_HIGH, LOW, LOW_LOW, RISE = "overheat", "high-high", "low", "low-low", "rise"
EARLY_WARNING, HOTTER, SENSOR = "early-warning", "hotter-than-load", "sensor"
BUS, MODEL, DISK, CONFIG, TEST = "bus", "model", "disk", "config", "test"
OUTPUT = "output"
NOTIFY = "notify"

# fmt: off
ALARM_KINDS: dict[str, AlarmKind] = {
    HIGH_HIGH: AlarmKind("alarm", 3, ("signal",), "Far above its limit",
        "Stop the machine or take the load off now.", limit="high_high"),
    OVERHEAT: AlarmKind("alarm", 0, ("signal",), "Above its limit",
        "Reduce the load, and check cooling and lubrication.", limit="high"),
    LOW_LOW: AlarmKind("alarm", 5, ("signal",), "Far below its limit",
        "Stop the machine, and check the supply or the heating.", limit="low_low"),
    LOW: AlarmKind("alarm", 4, ("signal",), "Below its limit",
        "Check the supply or the heating.", limit="low"),
    RISE: AlarmKind("alarm", 6, ("signal",), "Too far above its reference",
        "Reduce the load, and check cooling and lubrication.", limit="rise"),
    EARLY_WARNING: AlarmKind("warning", 1, ("signal",), "Heading for its limit",
        "Act before the stated time: reduce the load or restore the cooling."),
    HOTTER: AlarmKind("warning", 7, ("signal",), "Hotter than its load explains",
        "Plan a check of bearings, lubrication and cooling. After a repair, reset the baseline."),
    TEST: AlarmKind("warning", 11, ("gateway",), "Test alarm",
        "Nothing. It ends by itself."),
    SENSOR: AlarmKind("fault", 2, ("signal",), "Reading cannot be trusted",
        "Check the probe, its cable and its device. Until then this signal is not watched."),
    BUS: AlarmKind("fault", 8, ("bus",), "Bus is down",
        "Check the power, cable and settings of the link. Until then its signals are not watched."),
    MODEL: AlarmKind("fault", 9, ("model", "gateway"), "Model is not working",
        "Retrain or replace the model. The measured limits still alarm."),
    DISK: AlarmKind("fault", 10, ("gateway",), "History is not being saved",
        "Free some space, or replace the card. Alarms still work."),
    CONFIG: AlarmKind("fault", 12, ("gateway",), "Config is not fully in force",
        "Run `edge-agent check`, correct what it names, and reload."),
    OUTPUT: AlarmKind("fault", 13, ("gateway",), "An output is not running",
        "Correct what the message names. The output then starts by itself, and the others work meanwhile."),
    NOTIFY: AlarmKind("fault", 13, ("notify",), "Notifications are not getting through",
        "Check the network, and the URL on the line that it names. Messages wait until then."),
}
# fmt: on

RANKS = {kind: rank for rank, kind in enumerate(ALARM_KINDS)}  # 0 is the most urgent
LIMIT_KINDS = {row.limit: kind for kind, row in ALARM_KINDS.items() if row.limit}  # by setting


def kinds_of(scope: Scope) -> tuple[str, ...]:
    return tuple(kind for kind, row in ALARM_KINDS.items() if scope in row.scopes)

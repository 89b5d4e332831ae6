"""What an operator can ask of the gateway. Each struct is the JSON payload of `command/<verb>`."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct


class Command(Struct, kw_only=True, forbid_unknown_fields=True):
    id: Annotated[str, Meta(max_length=128)] | None = None  # repeated in the reply


class AlarmCommand(Command, kw_only=True):
    signal: str
    kind: str
    by: Annotated[str, Meta(max_length=64)] | None = None  # who answers
    note: Annotated[str, Meta(max_length=500)] | None = None


class Acknowledge(AlarmCommand, kw_only=True):
    occurrence: str


class Shelve(AlarmCommand, kw_only=True):
    """Silence one alarm for a time. Zero ends the shelving."""

    duration_s: Annotated[float, Meta(ge=0, le=7 * 86400)]


class LabValue(Command, kw_only=True):
    """A measured value for the estimate `signal`, sampled at `time`. It replaces one sent for the same time."""

    signal: str
    value: float | None  # null takes back the value of that time
    time: Annotated[datetime, Meta(tz=True)]
    confirm: bool = False  # use it, however far it is from the estimate
    by: Annotated[str, Meta(max_length=64)] | None = None


class RaiseTestAlarm(Command, kw_only=True):
    duration_s: Annotated[float, Meta(gt=0, le=3600)] = 10


class ResetBaseline(Command, kw_only=True):
    """Take the signal's present behaviour as healthy."""

    signal: str


VERBS: dict[str, type[Command]] = {
    "acknowledge": Acknowledge,
    "shelve": Shelve,
    "lab-value": LabValue,
    "test-alarm": RaiseTestAlarm,
    "reset-baseline": ResetBaseline,
}


class CommandRefused(Exception):
    """A well-formed command that cannot be carried out. Its text goes into the reply."""


class LabValueHeld(CommandRefused):
    """A lab value that is not used until it is sent again with `confirm`."""


class Reply(Struct, kw_only=True):
    time: datetime
    verb: str
    id: str | None
    ok: bool
    message: str
    held: bool = False  # refused only until it is confirmed

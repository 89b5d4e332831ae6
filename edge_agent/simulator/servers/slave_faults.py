"""The ways in which a simulated slave can misbehave."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from edge_agent.core.errors import UserError, suggest
from edge_agent.core.text.durations import parse_duration

FAULT_HELP = (
    "make a unit misbehave, as in 2:late=250ms,every=5. Faults: dead, late=TIME, queued, bad_crc, truncate, "
    "garbage, echo, split, duplicate, exception=CODE, holes=ADDRESS+ADDRESS, largest=REGISTERS, busy=TIME, every=N"
)


class SlaveFaults(Struct, frozen=True, kw_only=True):
    dead: bool = False
    late: float = 0.0  # extra seconds before the reply; on a serial line the slave is deaf meanwhile
    queued: bool = False  # a late slave keeps listening, and answers in order
    bad_crc: bool = False  # one data bit is flipped; not on TCP, which has no check to fail
    truncate: bool = False  # the last three bytes are never sent
    garbage: bool = False  # a zero byte comes before the reply
    echo: bool = False  # the master hears its own request; not on TCP
    split: bool = False  # bytes arrive in pieces, as through a USB adapter's latency timer
    duplicate: bool = False  # the reply is sent twice
    exception: Annotated[int, Meta(ge=0, le=255)] = 0  # every read is refused with this code
    holes: frozenset[int] = frozenset()  # addresses refused with exception 2
    largest: Annotated[int, Meta(ge=1)] = 2000  # longer reads are refused with exception 3
    busy: float = 0.0  # for this long after each reply, reads are refused with exception 6
    every: Annotated[int, Meta(ge=1)] = 1  # only every n-th request suffers


def parse_faults(text: str) -> tuple[int, SlaveFaults]:
    """A unit and its faults, from a text such as "2:late=250ms,every=5"."""
    place = f"--fault {text}"
    unit, _, settings = text.partition(":")
    fields: dict[str, Any] = {}
    try:
        for setting in settings.split(","):
            key, _, value = setting.strip().partition("=")
            if key not in SlaveFaults.__struct_fields__:
                raise UserError(place, f'there is no fault "{key}"', suggest(key, SlaveFaults.__struct_fields__))
            fields[key] = (
                parse_duration(value)
                if key in ("late", "busy")
                else value.split("+")
                if key == "holes"
                else value or True
            )
        return int(unit), msgspec.convert(fields, SlaveFaults, strict=False)
    except ValueError:
        raise UserError(place, "this is not a unit and its faults", "Write it as 2:late=250ms,every=5") from None

"""Turns a message on `command/<verb>` into a `Command`, and the outcome into a `Reply`."""

import contextlib
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Annotated

import msgspec
import structlog

from edge_agent.core.commands import VERBS, Command, CommandRefused, LabValueHeld, Reply
from edge_agent.core.errors import suggest

LARGEST_COMMAND = 4096

log = structlog.get_logger()


class _Identified(msgspec.Struct):
    id: Annotated[str, msgspec.Meta(max_length=128)] | None = None


def answer(verb: str, payload: bytes, allowed: Collection[str], carry_out: Callable[[Command], str]) -> Reply:
    verb, payload, id_, held = verb[:64], payload or b"{}", None, False
    try:
        if len(payload) > LARGEST_COMMAND:
            raise CommandRefused(f"The payload is over {LARGEST_COMMAND} bytes. Send only the command's own fields")
        with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):
            id_ = msgspec.json.decode(payload, type=_Identified).id
        ok, message = True, carry_out(_parse(verb, payload, allowed))
    except CommandRefused as refusal:
        ok, message, held = False, str(refusal), isinstance(refusal, LabValueHeld)
    except Exception:
        log.exception("a command failed", verb=verb)
        ok, message = False, "The command failed. See the gateway's log"
    log.info("command carried out" if ok else "command refused", verb=verb, reply=message)
    return Reply(time=datetime.now(UTC), verb=verb, id=id_, ok=ok, message=message, held=held)


def _parse(verb: str, payload: bytes, allowed: Collection[str]) -> Command:
    if verb not in VERBS:
        raise CommandRefused(f'"{verb}" is not a command. {suggest(verb, VERBS)}')
    if verb not in allowed:
        raise CommandRefused(f'This gateway does not allow "{verb}". Add it to commands in [mqtt]')
    try:
        return msgspec.json.decode(payload, type=VERBS[verb])
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        fields = ", ".join(VERBS[verb].__struct_fields__)
        raise CommandRefused(f"{error}. Send a JSON object with these fields: {fields}") from None

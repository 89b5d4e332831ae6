"""Small JSON files in the state folder, for what an output must remember across restarts."""

import asyncio
import os
import threading
from pathlib import Path
from typing import TypeVar

import msgspec
import structlog

T = TypeVar("T")

_writing = threading.Lock()

log = structlog.get_logger()


def load_note(file: Path, kind: type[T]) -> T:
    """An empty one if the file is missing or damaged: a bad disk must not stop an output."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, msgspec.MsgspecError):
        return kind()


async def save_note(file: Path, note: object) -> None:
    try:
        await asyncio.to_thread(_replace, file, msgspec.json.encode(note))
    except OSError as error:
        log.warning("cannot save an output's state", file=str(file), problem=error.strerror)


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_suffix(".new")
    with _writing:
        with draft.open("wb") as out:
            out.write(content)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(file)

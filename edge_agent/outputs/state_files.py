"""Small JSON files in the state folder, for what an output must remember across restarts."""

import asyncio
import functools
import os
from pathlib import Path

import msgspec
import structlog

from edge_agent.core.system.threads import Worker

PATIENCE_S = 1  # for a write. A bad disk must not hold up an output


log = structlog.get_logger()


@functools.cache
def _thread() -> Worker:
    return Worker("state-files")


def load_state_file[T](file: Path, kind: type[T]) -> T:
    """An empty one if the file is missing or damaged."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except OSError, msgspec.MsgspecError, UnicodeError:
        return kind()


async def read_state_file[T](file: Path, kind: type[T]) -> T:
    """As `load_state_file`, off the event loop, and after the writes that are still under way."""
    return await _thread().run(lambda: load_state_file(file, kind))


async def save_state_file(file: Path, state: object) -> None:
    content = msgspec.json.encode(state)
    await asyncio.wait([_thread().run(lambda: _replace(file, content))], timeout=PATIENCE_S)


def _replace(file: Path, content: bytes) -> None:
    draft = file.with_suffix(".new")
    try:
        with draft.open("wb") as out:
            out.write(content)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(file)
    except OSError as error:
        log.warning("cannot save an output's state", file=str(file), problem=error.strerror)

"""URL files, and the way to Apprise. A URL is a secret: it goes to the child's stdin and nowhere else."""

import asyncio
import contextlib
import hashlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

import msgspec

from edge_agent.core.errors import UserError
from edge_agent.outputs.notify.wording import Notification

MOST_URLS, LARGEST_FILE = 50, 2**16
SEND_S = 90
_CHILD = Path(__file__).with_name("apprise_child.py")


class Address(NamedTuple):
    url: str
    place: str  # file and line

    def __repr__(self) -> str:
        return self.place

    @property
    def key(self) -> str:
        """For the state folder. It is too short to give the URL away."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:8]


class Job(msgspec.Struct):
    url: str
    message: Notification | None  # None only checks the URL


class SendResult(msgspec.Struct):
    problem: str | None = None
    service: str = ""
    recipients: int = 1


def read_addresses(file: Path) -> list[Address]:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(LARGEST_FILE + 1)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise UserError(file, f"the URLs cannot be read: {cause}", "Check url_file and who may read it") from None
    lines = enumerate((line.strip() for line in text.splitlines()), 1)
    found = {url: Address(url, f"{file}, line {number}") for number, url in lines if url and not url.startswith("#")}
    if len(found) > MOST_URLS or len(text) > LARGEST_FILE:
        raise UserError(file, f"it is over {MOST_URLS} URLs or 64 KiB", "Send to a mailing list or a group")
    if not found:
        raise UserError(file, "it holds no URL", "Write one Apprise URL a line")
    return list(found.values())


async def send(jobs: Sequence[Job], on_outcome: Callable[[int, SendResult], None]) -> None:
    """All at once, so that a slow service holds up no other. Each job gets exactly one outcome."""
    unanswered, problem = set(range(len(jobs))), "Apprise stopped early"
    try:
        async with asyncio.timeout(SEND_S):
            command = sys.executable, "-P", str(_CHILD)
            child = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
            assert child.stdin and child.stdout
            try:
                child.stdin.write(msgspec.json.encode(jobs))
                child.stdin.close()
                async for line in child.stdout:
                    with contextlib.suppress(msgspec.DecodeError):  # a plugin's own output
                        number, outcome = msgspec.json.decode(line, type=tuple[int, SendResult])
                        unanswered.remove(number)
                        on_outcome(number, outcome)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    child.kill()
                await child.wait()
    except TimeoutError:
        problem = f"no answer in {SEND_S} s"
    except OSError as error:
        problem = f"Apprise cannot be started: {error.strerror}"
    for number in unanswered:
        on_outcome(number, SendResult(problem))

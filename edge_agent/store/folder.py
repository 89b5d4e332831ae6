"""The state folder: who owns it, how another process asks for a flush, and where a corrupt file goes."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from edge_agent.core.errors import UserError
from edge_agent.store.formats.database import FILE, SIDE_FILES

FLUSH_REQUEST = "flush-request"
SET_ASIDE = f"{FILE}.corrupt"


def lock(folder: Path, patience_s: float) -> int:
    """A descriptor that owns the folder until it is closed, or its process ends. It works on a read-only disk."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor, deadline = os.open(folder, os.O_RDONLY | os.O_DIRECTORY), time.monotonic() + patience_s
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() >= deadline:
                os.close(descriptor)
                cure = "Stop it first, or give each gateway a state_dir of its own"
                raise UserError(folder, "another edge-agent is using this state_dir", cure) from None
            time.sleep(0.05)


def request_flush(folder: Path, patience_s: float = 5) -> None:
    """Have a running daemon write what it holds in memory. Without the right to ask, go on with what is there."""
    request, deadline = folder / FLUSH_REQUEST, time.monotonic() + patience_s
    with contextlib.suppress(OSError):
        try:
            if folder.is_dir():
                os.close(lock(folder, 0))
        except UserError:
            request.touch()
            while request.exists() and time.monotonic() < deadline:
                time.sleep(0.02)


def set_aside(folder: Path) -> Path:
    """The first corrupt file is kept, as it holds the most, and so is the latest."""
    target = folder / (f"{SET_ASIDE}-latest" if (folder / SET_ASIDE).exists() else SET_ASIDE)
    for end in (*SIDE_FILES, ""):
        Path(f"{target}{end}").unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            (folder / f"{FILE}{end}").rename(f"{target}{end}")
    return target

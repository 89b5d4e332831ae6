"""How `retrain` hands a model to a running daemon, whichever user or container either runs in."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

RELOAD_REQUEST = "reload-request"


@contextlib.contextmanager
def steady(folder: Path, exclusive: bool = False) -> Iterator[None]:
    """Readers hold this over a model folder, and its replacement waits, so that no reader mixes two models' files."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # the reader itself says what is wrong with the folder
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield


def take_reload_request(state_dir: Path) -> bool:
    try:
        (state_dir / RELOAD_REQUEST).unlink()
    except OSError:
        return False
    return True

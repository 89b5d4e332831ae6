"""Replaces a model folder in one step, and keeps the one before.

A candidate is built in a hidden folder beside the model, and the kernel exchanges the two. The candidate already
records that hidden name as its former model, so a power cut at any moment leaves one whole model and its true record.
"""

import contextlib
import ctypes
import fcntl
import os
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from edge_agent.core.errors import UserError
from edge_agent.core.manifest import MANIFEST_FILE
from edge_agent.core.system.model_handover import steady

RECORD_FILE = "retrained.json"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class VersionRecord(msgspec.Struct, kw_only=True):
    time: datetime
    restored: bool
    former: str  # the name of a folder beside this one
    reason: str


def read_record(folder: Path) -> VersionRecord | None:
    try:
        return msgspec.json.decode((folder / RECORD_FILE).read_bytes(), type=VersionRecord)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(folder / RECORD_FILE, f"it cannot be read ({error})", "Delete it") from None


def former_of(folder: Path) -> Path | None:
    record = read_record(folder)
    return next((path for path in _hidden(folder) if record and path.name == record.former), None)


@contextlib.contextmanager
def working_on(folder: Path) -> Iterator[None]:
    """One `retrain` at a time. What an interrupted one has left is cleared away."""
    try:
        with os.fdopen(os.open(folder.with_name(f".{folder.name}.lock"), os.O_RDONLY | os.O_CREAT, 0o644)) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _tidy(folder)
            try:
                yield
            finally:
                _tidy(folder)
    except BlockingIOError:
        raise UserError(folder, "another retrain is at work on it", "Wait for it, or stop it") from None
    except OSError as error:
        cure = "Check the free space, and that this user may read the model and write to the folder that holds it"
        raise UserError(folder, f"it cannot be replaced ({error.strerror or error})", cure) from None


def draft(folder: Path, source: Path) -> Path:
    """A hidden copy of `source` beside `folder`, with any files of the user's."""
    path = folder.with_name(f".{folder.name}.retrain-{os.urandom(4).hex()}")
    shutil.copytree(source, path, symlinks=True, ignore=shutil.ignore_patterns(RECORD_FILE))
    return path


def promote(candidate: Path, folder: Path, expected_manifest: bytes, reason: str, restored: bool = False) -> None:
    record = VersionRecord(time=datetime.now(UTC), restored=restored, former=candidate.name, reason=reason)
    (candidate / RECORD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
    owner = folder.stat()
    for path in (*candidate.rglob("*"), candidate):
        if os.geteuid() == 0:  # or the daemon's user might not read what root has made
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)
        if not path.is_symlink():
            _sync(path)
    _sync(folder.parent)
    with steady(folder, exclusive=True):
        if (folder / MANIFEST_FILE).read_bytes() != expected_manifest:
            raise UserError(folder, "someone replaced it meanwhile, so it is left as it is", "Run retrain again")
        _exchange(candidate, folder)
    _sync(folder.parent)


def _exchange(one: Path, other: Path) -> None:
    renameat2 = ctypes.CDLL(None, use_errno=True).renameat2
    if renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE):
        cause = f"it cannot be exchanged for the new model ({os.strerror(ctypes.get_errno())})"
        raise UserError(other, cause, "Keep it in a writable folder on a local disk, and not as a mount point")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _hidden(folder: Path) -> list[Path]:
    starts = tuple(f"{dots}{folder.name}.retrain-" for dots in (".", ".."))  # the second is `train`'s scratch
    return [path for path in folder.parent.iterdir() if path.name.startswith(starts)]


def _tidy(folder: Path) -> None:
    former = former_of(folder)
    for path in _hidden(folder):
        if path != former:
            shutil.rmtree(path, ignore_errors=True)

"""Where each second's records go, until the database takes them.

An SQLite commit writes some 14 kB and waits for the disk, however little has changed. An entry here is about as large
as what it holds, and outlives a killed process as soon as it is appended.
"""

import contextlib
import errno
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from edge_agent.store.formats.batches import payloads_of
from edge_agent.store.formats.database import Batch, RecordKind
from edge_agent.store.formats.ledger import Ledger, LedgerV1
from edge_agent.store.log import Records

LARGEST_FILE = 32_000_000
_PATTERN, _JOURNAL_1 = "history.*.journal", "history.recent"


class JournalEntry(Struct, tag_field="version", tag=2):
    ledger: Ledger
    records: dict[RecordKind, Records]


class _JournalEntryV1(Struct, array_like=True):
    """As 0.1.0 wrote it."""

    follows: tuple[int, float]
    ledger: LedgerV1
    readings: list[Batch]


class Journal:
    """A file holds the entries between two commits, as zlib streams end to end, so each has a checksum.

    Files are named by run and part. No two threads or processes then write to one, and none is ever rewritten.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._run = folder, f"history.{os.urandom(4).hex()}-"

    def append(self, part: int, entry: JournalEntry) -> None:
        with (self._folder / f"{self._run}{part}.journal").open("ab", buffering=0) as file:
            if (size := file.tell()) > LARGEST_FILE:
                raise OSError(errno.EFBIG, "the journal is full")
            data = zlib.compress(msgspec.msgpack.encode(entry), 1)
            if file.write(data) < len(data):
                file.truncate(size)  # a torn entry would hide all that follow
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def sync(self) -> None:
        for path in self._folder.glob(f"{self._run}*"):
            with path.open("rb") as file:
                os.fdatasync(file)

    def discard(self, before_part: int) -> None:
        """The database now has the earlier parts of this run, and all that other runs left."""
        for path in journal_files(self._folder):
            if not path.name.startswith(self._run) or int(path.stem.removeprefix(self._run)) < before_part:
                path.unlink(missing_ok=True)

    def left_by_others(self) -> list[JournalEntry]:
        return read_journal(self._folder, but=self._run)


def journal_files(folder: Path) -> list[Path]:
    return [*folder.glob(_JOURNAL_1), *folder.glob(_PATTERN)]


def read_journal(folder: Path, but: str = "/") -> list[JournalEntry]:
    """Each file up to its first entry that is torn or damaged."""
    entries = []
    for path in journal_files(folder):
        with contextlib.suppress(OSError, zlib.error, msgspec.DecodeError):
            if not path.name.startswith(but):
                for number, data in enumerate(_streams(path), 1):
                    entries.append(_upgraded(data, number) if path.name == _JOURNAL_1 else _decode(data))
    return entries


_decode = msgspec.msgpack.Decoder(JournalEntry).decode


def _streams(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        stream, entry, chunk = zlib.decompressobj(), b"", b""
        while chunk := chunk or file.read(8192):
            entry, chunk = entry + stream.decompress(chunk), stream.unused_data
            if stream.eof:
                yield entry
                stream, entry = zlib.decompressobj(), b""


def _upgraded(data: bytes, number: int) -> JournalEntry:
    old = msgspec.msgpack.decode(data, type=_JournalEntryV1)
    readings = [Records(batch.serial, payloads_of(batch)) for batch in old.readings]  # one at most
    return JournalEntry(old.ledger.upgraded(number), {"readings": readings[0]} if readings else {})

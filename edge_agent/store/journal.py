"""Where each second's readings go in a long outage, until the database next takes them.

An SQLite commit writes some 14 kB, however little has changed. An entry here is about as large as what it holds.
"""

import contextlib
import math
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

JOURNAL = "history.recent"
SYNC_EVERY_S = 10  # what a power cut may cost; a kill costs nothing that was appended


class Journal:
    """Entries are zlib streams end to end, so each has a checksum and marks its own end."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        self._synced_at = -math.inf

    def append(self, entry: object, at: float) -> None:
        with self._path.open("ab") as file:
            file.write(zlib.compress(msgspec.msgpack.encode(entry)))
            if at - self._synced_at >= SYNC_EVERY_S:
                file.flush()
                os.fdatasync(file)
                self._synced_at = at

    def entries(self) -> Iterator[bytes]:
        """As MessagePack, up to the first that is torn."""
        with contextlib.suppress(FileNotFoundError, zlib.error):
            rest = self._path.read_bytes()
            while rest:
                stream = zlib.decompressobj()
                entry, rest = stream.decompress(rest), stream.unused_data
                if stream.eof:
                    yield entry

    def clear(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if self._path.stat().st_size:
                os.truncate(self._path, 0)

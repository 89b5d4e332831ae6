"""A store that was begun in an empty mount point, before the disk was mounted over it."""

import contextlib
import os
import sqlite3
from pathlib import Path
from typing import NamedTuple

from edge_agent.store.formats.database import ALL_FILES, KINDS, Database, identity


class StoreUnderMount(NamedTuple):
    database: Database
    lock: int  # on its folder, and now the only way there

    def move_into(self, database: Database) -> None:
        """Its files are then deleted, or the next late start would take them for the store."""
        with contextlib.suppress(OSError, sqlite3.Error), contextlib.closing(self.database.sql):
            for kind in KINDS:
                with database.sql:
                    for batch in self.database.onward(kind, 0):
                        database.put(kind, batch)
            for name in [entry.name for entry in os.scandir(self.lock)]:
                if name in ALL_FILES or name.endswith(".journal"):
                    os.unlink(name, dir_fd=self.lock)
        os.close(self.lock)


def is_covered(lock: int, folder: Path) -> bool:
    """A covered folder lies on the disk of one of its parents. One whose own disk was taken away does not."""
    old = os.fstat(lock)
    return old.st_nlink > 0 and any(place[0] == old.st_dev for place in map(identity, folder.parents) if place)

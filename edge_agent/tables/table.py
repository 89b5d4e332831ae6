"""A recording as clean arrays. This module needs NumPy alone, so a table is cheap to build in code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError, suggest
from edge_agent.tables.names import matches

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]
    values: Floats  # rows x columns; NaN is missing
    times: Floats  # Unix seconds, strictly rising
    period_s: float  # the usual step between rows
    run_starts: tuple[int, ...] = (0,)  # the first row of each file or sheet
    units: Mapping[str, str] = field(default_factory=dict)  # only of the columns that state them
    notes: tuple[str, ...] = ()  # what was assumed or dropped, as sentences for the user
    source: str = "the table"  # the place in a message
    timed: bool = True  # False if neither the file nor the user gave a time: rows are then 1 s apart
    unread: Mapping[str, str] = field(default_factory=dict)  # a column that was left out -> why
    zone: tzinfo = UTC  # in which the file gave its times
    dated: bool = True  # False where the times only count from a start
    moved_s: tuple[float, ...] = ()  # by how much each run was moved later, to follow the one before

    def find(self, name: str) -> int | None:
        """The index of a column, whatever the case of its name and with or without its units."""
        found = matches(name, self.names)
        if len(found) > 1:
            choices = " or ".join(f'"{self.names[index]}"' for index in found)
            raise UserError(self.source, f'"{name}" could be {choices}', "Write the name exactly")
        return found[0] if found else None

    def index(self, name: str) -> int:
        if (index := self.find(name)) is not None:
            return index
        for column, reason in self.unread.items():
            if matches(name, [column]):
                raise UserError(self.source, f'column "{column}" {reason}', "Use a column of numbers")
        raise UserError(self.source, f'there is no column "{name}"', suggest(name, self.names))

    def column(self, name: str) -> Floats:
        return self.values[:, self.index(name)]

    @property
    def runs(self) -> list[slice]:
        """The rows of each run."""
        return list(map(slice, self.run_starts, (*self.run_starts[1:], len(self.times)), strict=True))


def instant(seconds: float) -> datetime:
    """One of a table's times as the UTC instant that the file gave, to the microsecond."""
    whole = int(seconds // 1)
    return _EPOCH + timedelta(seconds=whole, microseconds=round((float(seconds) - whole) * 1e6))


def format_times(times: Floats) -> list[str]:
    """RFC 3339 in UTC, with as many decimals as the times need."""
    whole = np.floor(times)
    micros = whole.astype(np.int64) * 1_000_000 + np.rint((times - whole) * 1e6).astype(np.int64)
    stamps = micros.astype("datetime64[us]")
    if (micros % 1000).any():
        return np.datetime_as_string(stamps, timezone="UTC").tolist()
    return np.datetime_as_string(stamps, "ms" if (micros % 1_000_000).any() else "s", "UTC").tolist()

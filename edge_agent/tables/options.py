"""What a user can say about a file when the file itself does not."""

from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo

MAX_COLUMNS = 5000
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class ReadOptions:
    time_columns: tuple[str, ...] = ()
    time_format: str | None = None
    date_order: DateOrder | None = None
    zone: ZoneInfo | None = None
    period_s: float | None = None
    hold_s: float | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header_line: int | None = None
    sheets: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    states: dict[str, dict[str, float]] = field(default_factory=dict)  # by column: what its texts stand for

"""The pipeline's clock `at`, as the user's own file or wall clock would say it."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np

from edge_agent.backtest.feed import row_clock
from edge_agent.tables.table import Table


@dataclass(frozen=True)
class LocalTime:
    zone: tzinfo | None  # none where a file has no dates, and times count from its start
    run_starts: tuple[float, ...] = (0,)  # as `at`
    run_times: tuple[float, ...] = (0,)  # the same moments in Unix seconds

    @classmethod
    def of(cls, table: Table) -> LocalTime:
        starts = list(table.run_starts)
        times = table.times[starts] - np.array(table.moved_s or 0)
        return cls(table.zone if table.dated else None, tuple(row_clock(table)[starts]), tuple(times))

    @property
    def name(self) -> str:
        return "time since the start" if self.zone is None else str(self.zone)

    def seconds(self, at: float) -> float:
        """Unix seconds, or those since the file's start."""
        run = max(int(np.searchsorted(self.run_starts, at, side="right")) - 1, 0)
        return at - self.run_starts[run] + self.run_times[run]

    def offset_s(self, at: float) -> float:
        offset = self.zone and datetime.fromtimestamp(self.seconds(at), self.zone).utcoffset()
        return offset.total_seconds() if offset else 0

    def text(self, at: float) -> str:
        if self.zone is not None:
            return f"{datetime.fromtimestamp(round(self.seconds(at), 3), self.zone):%Y-%m-%d %H:%M:%S}"
        minutes, seconds = divmod(round(self.seconds(at)), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"

"""What waits for time to pass, and cannot count on another sample to look at it again."""

import math
from collections.abc import Callable
from datetime import datetime

PERIOD_S = 1.0

Recheck = Callable[[float, datetime], bool]  # true while it still waits


class Rechecks:
    """Calls each waiter after a second, and from then on twice a second. While nothing waits, it costs nothing."""

    def __init__(self) -> None:
        self.due = math.inf
        self._waiting: dict[Recheck, float] = {}

    def add(self, recheck: Recheck, at: float) -> None:
        self._waiting.setdefault(recheck, at + PERIOD_S)
        self.due = min(self.due, at + PERIOD_S / 2)

    def run(self, at: float, time: datetime) -> None:
        for recheck in [recheck for recheck, first in self._waiting.items() if first <= at]:
            if not recheck(at, time):
                del self._waiting[recheck]
        self.due = at + PERIOD_S / 2 if self._waiting else math.inf

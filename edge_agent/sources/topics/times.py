"""A message's own time, and whether it came late."""

import contextlib
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

CLOCK_SLACK_S = 60  # how far ahead of ours a sender's clock may be
CLOCK_SET_FROM = datetime(2000, 1, 1, tzinfo=UTC)  # anything earlier is a counter, or a clock that was never set
MOST_SECONDS = 1e11  # the year 5138. A larger number counts milliseconds, microseconds or nanoseconds
SET_BACK_S = 3


def parse_time(raw: Any, now: datetime) -> datetime | None:
    """None for what names no certain moment, such as "14:05" or "03/04/2026"."""
    if raw is None:
        return None
    with contextlib.suppress(TypeError, ValueError, OverflowError, OSError):
        written = _from_text(raw) if isinstance(raw, str) else _from_unix(raw)
        time = written.astimezone(UTC)  # with no zone, it is the gateway's
        if time >= CLOCK_SET_FROM and (written.tzinfo or (time - now).total_seconds() <= CLOCK_SLACK_S):
            return time
    return None


def _from_text(text: str) -> datetime:
    with contextlib.suppress(ValueError):
        return _from_unix(float(text))
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text.strip().replace("/", "-").replace(" UTC", "Z"))
    return parsedate_to_datetime(text)


def _from_unix(count: float) -> datetime:
    per_second = next((unit for unit in (1, 1e3, 1e6) if count / unit < MOST_SECONDS), 1e9)
    return datetime.fromtimestamp(count / per_second, UTC)


class MessageOrder:
    """Tells a message that was held up from one whose sender's clock was set back, which must not blind its signal."""

    def __init__(self) -> None:
        self.newest: datetime | None = None
        self._first_late: tuple[datetime, float] | None = None  # of a run that has kept pace with our clock

    def accept(self, sampled: datetime, at: float, now: datetime) -> bool:
        if self.newest and sampled < self.newest and not self._was_set_back(self.newest, sampled, at, now):
            return False
        self.newest, self._first_late = sampled, None
        return True

    def _was_set_back(self, newest: datetime, sampled: datetime, at: float, now: datetime) -> bool:
        if (sampled - now).total_seconds() <= CLOCK_SLACK_S < (newest - now).total_seconds():
            return True
        if self._first_late:  # a sender empties its buffer much faster than it filled it
            theirs, ours = (sampled - self._first_late[0]).total_seconds(), at - self._first_late[1]
            if abs(theirs - ours) <= max(ours / 4, 1):
                return ours >= SET_BACK_S
        self._first_late = sampled, at
        return False

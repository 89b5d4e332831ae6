"""One topic-fed signal: which messages count, and for how long."""

import math
from datetime import datetime

from edge_agent.config.conversion import Conversion
from edge_agent.config.sections.device import Signal
from edge_agent.core import faults
from edge_agent.core.text.states import to_number
from edge_agent.sources.topics.payloads import Fields, value_paths
from edge_agent.sources.topics.times import CLOCK_SLACK_S, MessageOrder, parse_time

UNDATED = "retained, with no time"
BAD_QUALITY = "bad quality"
OPC_GOOD = range(192, 220)


class TopicInput:
    """`value` is what the sender last said: a number, or the reason why there is none."""

    def __init__(self, device: str, signal: Signal, at: float) -> None:
        self.device, self.signal = device, signal
        self.value: float | str = faults.NO_READING
        self.sampled: datetime | None = None
        self.expires = at + signal.max_age
        self.heard_at, self.gap_s = -math.inf, math.inf
        self.before_outage: float | None = None
        self._paths, self._conversion, self._order = value_paths(signal), Conversion(signal), MessageOrder()

    def take(self, fields: Fields, retained: bool, at: float, now: datetime) -> bool:
        """True if the message has changed what is known."""
        if (value := self._read(fields)) is None:
            return False
        sampled = parse_time(fields.get(self.signal.time_field), now) if self.signal.time_field else None
        expires = at + self.signal.max_age
        if retained:
            if value == self.before_outage and sampled in (None, self.sampled):  # it held all the while
                return self.restore()
            age = (now - sampled).total_seconds() if sampled else 0
            expires -= max(age, 0)
            if sampled is None or not -CLOCK_SLACK_S <= age < self.signal.max_age:
                return not self._has_value and self.fail(faults.EXPIRED if sampled else UNDATED)
            if self._has_value and (sampled <= self.sampled if self.sampled else expires <= self.expires):
                return False
        if sampled and not self._order.accept(sampled, at, now):
            return False
        self.value, self.sampled, self.expires, self.before_outage = value, sampled, expires, None
        self.heard_at, self.gap_s = at, at - self.heard_at
        return True

    def fail(self, reason: str) -> bool:
        changed, self.value, self.before_outage = reason != self.value, reason, None
        return changed

    def expire(self) -> bool:
        self.expires = math.inf
        return self.fail(faults.EXPIRED)

    def lose(self) -> bool:
        if isinstance(self.value, str):
            return False
        self.before_outage, self.value = self.value, faults.BUS_DOWN
        return True

    def restore(self) -> bool:
        """The value from before an outage stands again, for the rest of its life."""
        if self.before_outage is None:
            return False
        self.value, self.before_outage = self.before_outage, None
        return True

    @property
    def _has_value(self) -> bool:
        return not isinstance(self.value, str)

    def _read(self, fields: Fields) -> float | str | None:
        if self.signal.quality_field in fields and not _is_good(fields[self.signal.quality_field]):
            return BAD_QUALITY
        for path in self._paths:
            if path in fields:
                number = to_number(fields[path], self.signal.states)
                if isinstance(number, str) or not self._conversion.needed:
                    return number
                return self._conversion.convert(int(number) if number % 1 == 0 else number)
        return None


def _is_good(quality: object) -> bool:
    if isinstance(quality, str) and quality.casefold().startswith(("good", "ok")):
        return True
    number = to_number(quality, {})
    return number == 1 or number in OPC_GOOD

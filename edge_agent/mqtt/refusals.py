"""What the broker will not take. Some brokers hang up at each refusal, so one bad message could silence all."""

import math

FIRST_REST_S, LONGEST_REST_S = 5.0, 300.0
ALWAYS_FITS = 500  # bytes
SIZE_LIMIT_HOLDS_S = 3600


class Refusals(dict[str, tuple[float, float]]):
    """Refused topics get a rest. Topic -> when its rest ends, and how long that rest is."""

    def note(self, topic: str, at: float) -> None:
        if not self.resting(topic, at):
            until, rest_s = self.get(topic, (at, 0))
            rest_s = min(2 * rest_s, LONGEST_REST_S) if rest_s and at - until < LONGEST_REST_S else FIRST_REST_S
            self[topic] = at + rest_s, rest_s

    def resting(self, topic: str, at: float) -> bool:
        return topic in self and at < self[topic][0]


class SizeLimit:
    """A size limit that the broker does not state: under 3.1.1 it just hangs up on a packet that is too large.

    Once may be chance. Two sessions running that end on a payload larger than any it has taken are its limit.
    """

    def __init__(self) -> None:
        self._taken, self._suspect = ALWAYS_FITS, 0
        self._limit, self._until = 0, -math.inf

    def get(self, at: float) -> int | None:
        return self._limit if at < self._until else None

    def session_ended(self, largest_taken: int, unanswered: int, at: float) -> bool:
        """`unanswered` is the largest payload in flight when the broker hung up. True if that set a limit."""
        self._taken = max(self._taken, largest_taken)
        earlier, self._suspect = self._suspect, unanswered
        if min(earlier, unanswered) <= self._taken:
            return False
        # A margin, since the next message on that topic may be a few bytes shorter.
        self._limit = max(self._taken, min(earlier, unanswered) * 9 // 10)
        self._until = at + SIZE_LIMIT_HOLDS_S
        return True

"""What the broker will not take. Some brokers hang up at each refusal, so one bad message could silence all."""

import math

FIRST_REST_S, LONGEST_REST_S = 5.0, 300.0
ALWAYS_FITS = 500  # bytes
SIZE_LIMIT_HOLDS_S = 3600


class Refusals:
    """A refused topic gets a rest. If two of a branch are refused and none is taken, the whole branch rests.

    A branch, such as `edge/line1/forecast`, is what one missing line in an access list shuts.
    """

    def __init__(self) -> None:
        self._rests: dict[str, tuple[float, float]] = {}  # topic or branch -> when its rest ends, and how long it is
        self._first_refused: dict[str, str] = {}  # by branch
        self._open_branches: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._rests)

    def clear(self) -> None:
        for table in (self._rests, self._first_refused, self._open_branches):
            table.clear()

    def accepted(self, topic: str) -> None:
        self._open_branches.add(_branch(topic))
        self._rests.pop(_branch(topic), None)

    def note(self, topic: str, at: float) -> None:
        self._rest(topic, at)
        branch = _branch(topic)
        several = self._first_refused.setdefault(branch, topic) != topic or branch in self._rests
        if several and branch not in self._open_branches:
            self._rest(branch, at)

    def resting(self, topic: str, at: float) -> bool:
        return any(at < self._rests[key][0] for key in (topic, _branch(topic)) if key in self._rests)

    def _rest(self, key: str, at: float) -> None:
        until, rest_s = self._rests.get(key, (at, 0))
        if at >= until:
            rest_s = min(2 * rest_s, LONGEST_REST_S) if rest_s and at - until < LONGEST_REST_S else FIRST_REST_S
            self._rests[key] = at + rest_s, rest_s


def _branch(topic: str) -> str:
    return "/".join([*topic.split("/", 3)[:3], "#"])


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

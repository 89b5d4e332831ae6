"""Which stored readings the broker is still owed. The readings themselves are in the history."""

import bisect
import math
from collections.abc import Iterable
from operator import itemgetter

from msgspec import Struct

MOST_RANGES = 200
WIDEST_JOIN = 10_000  # far less than the jump in seq at a restart

Receipt = tuple[str, int, int]  # a reading's device, seq, and serial number in the store


class Debt(Struct, array_like=True):
    """One device's unacknowledged readings. None of them lies before the serial number `start`."""

    start: int
    ranges: list[tuple[int, int]]  # of seq, each without its end; sorted and apart

    @property
    def count(self) -> int:
        return sum(end - first for first, end in self.ranges)

    def add(self, first: int, end: int) -> None:
        low = bisect.bisect_left(self.ranges, first, key=itemgetter(1))
        high = bisect.bisect_right(self.ranges, end, key=itemgetter(0))
        if low < high:
            first, end = min(first, self.ranges[low][0]), max(end, self.ranges[high - 1][1])
        self.ranges[low:high] = [(first, end)]
        if len(self.ranges) > MOST_RANGES:
            # A link that takes only every other reading: better to send a few twice than to grow without bound.
            gap, at = min((self.ranges[i + 1][0] - self.ranges[i][1], i) for i in range(len(self.ranges) - 1))
            if gap <= WIDEST_JOIN:
                self.ranges[at : at + 2] = [(self.ranges[at][0], self.ranges[at + 1][1])]

    def remove(self, first: int, end: int) -> int:
        """Returns how many were owed."""
        before = self.count
        pieces = (piece for a, b in self.ranges for piece in ((a, min(b, first)), (max(a, end), b)))
        self.ranges = [(a, b) for a, b in pieces if a < b]
        return before - self.count

    def copy(self) -> "Debt":
        return Debt(self.start, list(self.ranges))


class Outbox:
    def __init__(self) -> None:
        self.debts: dict[str, Debt] = {}
        self.changed = False  # since it was last saved
        self.latest = 0  # the highest serial number that was missed
        self._missed_from: dict[str, int] = {}

    @property
    def count(self) -> int:
        return sum(debt.count for debt in self.debts.values())

    def miss(self, receipt: Receipt) -> None:
        device, seq, serial = receipt
        self.latest = max(self.latest, serial)
        self.merge(device, Debt(serial, [(seq, seq + 1)]))

    def merge(self, device: str, more: Debt) -> None:
        debt = self.debts.setdefault(device, Debt(more.start, []))
        debt.start = min(debt.start, more.start)
        self._missed_from[device] = min(self._missed_from.get(device, more.start), more.start)
        for first, end in more.ranges:
            debt.add(first, end)
        self.changed = True

    def settle(self, device: str, ranges: Iterable[tuple[int, int]]) -> int:
        """These are no longer owed. Returns how many of them were."""
        if (debt := self.debts.get(device)) is None:
            return 0
        count = sum(debt.remove(first, end) for first, end in ranges)
        if not debt.ranges:
            del self.debts[device]
        self.changed |= count > 0
        return count

    def begin_round(self, devices: Iterable[str]) -> dict[str, Debt]:
        self._missed_from.clear()
        return {device: self.debts[device].copy() for device in devices}

    def end_round(self, device: str, serial: int) -> None:
        """All that was owed before `serial` when the round began has been settled."""
        if debt := self.debts.get(device):
            debt.start = max(debt.start, int(min(serial, self._missed_from.get(device, math.inf))))

    def snapshot(self, in_flight: Iterable[Receipt]) -> dict[str, Debt]:
        """What would be owed if the power failed now."""
        twin = Outbox()
        twin.debts = {device: debt.copy() for device, debt in self.debts.items()}
        for receipt in in_flight:
            twin.miss(receipt)
        self.changed = False
        return twin.debts


def runs(seqs: Iterable[int]) -> list[tuple[int, int]]:
    """Rising numbers as ranges."""
    found: list[tuple[int, int]] = []
    for seq in seqs:
        first = found.pop()[0] if found and found[-1][1] == seq else seq
        found.append((first, seq + 1))
    return found

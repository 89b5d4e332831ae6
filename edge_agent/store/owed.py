"""Which readings an output still owes, as ranges of `seq`. The readings themselves are in the log."""

import bisect
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Self

from msgspec import Struct

MOST_RANGES = 200
WIDEST_JOIN = 10_000  # far less than the jump in seq at a restart

Receipt = tuple[str, int, int]  # a reading's device, seq, and serial number in the store


class OwedRanges(Struct, array_like=True):
    """One device's undelivered readings. None of them lies before the serial number `start`."""

    start: int
    ranges: list[tuple[int, int]]  # of seq, each without its end; sorted and apart

    @property
    def count(self) -> int:
        return sum(end - first for first, end in self.ranges)

    def add(self, first: int, end: int) -> None:
        if self.ranges and self.ranges[-1][1] == first:  # as nearly always
            self.ranges[-1] = self.ranges[-1][0], end
            return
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


class OwedReadings(dict[str, OwedRanges]):
    """By device. One that owes nothing has no entry."""

    @property
    def count(self) -> int:
        return sum(debt.count for debt in self.values())

    def miss(self, receipt: Receipt) -> None:
        device, seq, serial = receipt
        self.owe(device, serial, ((seq, seq + 1),))

    def owe(self, device: str, start: int, ranges: Iterable[tuple[int, int]]) -> None:
        for first, end in ranges:
            if (debt := self.get(device)) is None:
                debt = self[device] = OwedRanges(start, [])
            debt.start = min(debt.start, start)
            debt.add(first, end)

    def merge(self, more: Mapping[str, OwedRanges]) -> Self:
        for device, debt in more.items():
            self.owe(device, debt.start, debt.ranges)
        return self

    def settle(self, device: str, ranges: Iterable[tuple[int, int]]) -> int:
        """These are no longer owed. Returns how many of them were."""
        if (debt := self.get(device)) is None:
            return 0
        count = sum(debt.remove(first, end) for first, end in ranges)
        if not debt.ranges:
            del self[device]
        return count


def runs(seqs: Iterable[int]) -> list[tuple[int, int]]:
    """Rising numbers as ranges."""
    found: list[tuple[int, int]] = []
    for seq in seqs:
        first = found.pop()[0] if found and found[-1][1] == seq else seq
        found.append((first, seq + 1))
    return found

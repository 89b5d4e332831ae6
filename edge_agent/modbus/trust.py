"""Whether a reply can only be the answer to the request just sent.

An RTU reply names its unit, function and length, but not its registers. So we keep, for each unit, the requests
that it may still answer. Slaves answer in order, though they may skip. A reply therefore settles the oldest request
that it fits and all before that one; it is trusted only if it fits none of them. A read is held back while a reply of
its shape is owed, and a marker, a small read of another shape, is sent to flush the debt out.
"""

from collections.abc import Sequence
from typing import NamedTuple

from edge_agent.modbus.pdu import EXCEPTION, Read, could_answer

MEMORY = 60.0  # how long a reply is waited out when markers can shorten the wait


class Debt(NamedTuple):
    read: Read | None  # None: a request that we did not see, which any reply fits
    at: float

    def repeats(self, read: Read, since: float) -> bool:
        """An earlier try of the same read in the same poll, whose reply is as good as the retry's."""
        return self.read == read and self.at >= since


class Ledger:
    def __init__(self, quiet: float) -> None:
        self.owed: list[Debt] = []
        self.marker: Read | None = None  # one that the unit is known to answer
        self.lapsed = False  # debts were waited out, though the unit may only have been too busy for the markers
        self._vetted = False  # it has been sent the markers just after it spoke
        self._quiet = quiet  # how long a reply is waited out when there is no marker
        self._shapes: set[bytes] = set()
        self._candidates: Sequence[Read] = ()
        self._untried: list[Read] = []
        self._latest = b""
        self._previous: dict[Read, bytes] = {}

    def expect(self, reads: Sequence[Read], markers: Sequence[Read]) -> None:
        """Take up a new read plan."""
        self._shapes, self._candidates = {read.shape for read in reads}, markers
        if self.marker and self.marker.shape in self._shapes:
            self.marker, self._vetted = None, False
        self._previous = {}
        self.retry_markers()

    def retry_markers(self) -> None:
        self._untried = list(self._candidates)

    def next_marker(self) -> Read | None:
        return self.marker or next(iter(self._untried), None)

    def owe(self, read: Read, at: float) -> None:
        self.owed.append(Debt(read, at))
        self._latest = b""
        if read in self._untried:
            self._untried.remove(read)

    @property
    def unseen(self) -> int:
        return sum(debt.read is None for debt in self.owed)

    def suspect(self, count: int, at: float) -> None:
        """The unit may be working on `count` requests that we know nothing of."""
        self.owed = [debt for debt in self.owed if debt.read] + [Debt(None, at)] * count

    def vet(self, at: float) -> None:
        """The unit has spoken after a lapse, perhaps at last to an old request. Start again, now that it listens."""
        self.lapsed, self._vetted = False, True
        self.suspect(1, at)
        self.retry_markers()

    def blocking(self, read: Read, since: float, at: float) -> Debt | None:
        """The latest debt whose reply would be mistaken for that to `read`."""
        owed = [debt for debt in self.owed if at < self.expiry(debt)]
        self.lapsed |= len(owed) < len(self.owed) and not (self.marker or self._vetted)
        self.owed = owed
        alike = (debt for debt in reversed(owed) if debt.read is None or debt.read.shape == read.shape)
        return next((debt for debt in alike if not debt.repeats(read, since)), None)

    def expiry(self, debt: Debt) -> float:
        return debt.at + (max(MEMORY, self._quiet) if self.marker else self._quiet)

    def settle(self, reply: bytes) -> Debt | None:
        """The old request that `reply` may answer, if any."""
        if not self.marker and not any(could_answer(reply, shape) for shape in self._shapes):
            self.marker = next((read for read in self._candidates if could_answer(reply, read.shape)), None)
        for index, debt in enumerate(self.owed):
            if debt.read is None or could_answer(reply, debt.read.shape):
                del self.owed[: index + 1]
                return debt
        return None

    def only_markers(self, debt: Debt) -> bool:
        """Whether neither `debt` nor any other is for a read of the plan."""
        return all(each.read and each.read.shape not in self._shapes for each in (debt, *self.owed))

    def is_twin(self, read: Read, reply: bytes) -> bool:
        """Whether `reply` equals the unit's last, as if that were sent twice, and is not just `read`'s usual data."""
        twin = reply == self._latest and (reply[0] >= EXCEPTION or reply != self._previous.get(read))
        self._latest = self._previous[read] = reply
        return twin and (self.marker is not None or not self._vetted)  # with no marker, a check would take seconds

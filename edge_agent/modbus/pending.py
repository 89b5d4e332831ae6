"""Whether a reply can only be the answer to the request just sent.

An RTU reply names its unit, function and length, but not its registers. So we keep, for each unit, the requests that
it may still answer. Slaves answer in order, though they may skip. A reply therefore retires the oldest pending request
that it fits and all before that one; it is trusted only if it fits none of them. A read is held back while a request
of its shape is pending. A sync read, which is a small read of another shape, is sent in its place to retire that one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from edge_agent.modbus.pdu import EXCEPTION, Read, could_answer

LONGEST_PENDING = 60.0  # how long a reply is waited out when sync reads can shorten the wait


class PendingRequest(NamedTuple):
    read: Read | None  # None: a request that we did not see, which any reply fits
    at: float

    def repeats(self, read: Read, since: float) -> bool:
        """An earlier try of the same read in the same poll, whose reply is as good as the retry's."""
        return self.read == read and self.at >= since


class PendingRequests:
    def __init__(self, quiet: float) -> None:
        self.requests: list[PendingRequest] = []
        self.sync_read: Read | None = None  # one that the unit is known to answer
        self.lapsed = False  # requests were waited out, though the unit may only have been too busy for sync reads
        self._resynced = False  # it has been sent the sync reads just after it spoke
        self._quiet = quiet  # how long a reply is waited out when there is no sync read
        self._shapes: set[bytes] = set()
        self._candidates: Sequence[Read] = ()
        self._untried: list[Read] = []
        self._latest = b""
        self._previous: dict[Read, bytes] = {}

    def set_plan(self, reads: Sequence[Read], sync_reads: Sequence[Read]) -> None:
        self._shapes, self._candidates = {read.shape for read in reads}, sync_reads
        if self.sync_read and self.sync_read.shape in self._shapes:
            self.sync_read, self._resynced = None, False
        self._previous = {}
        self.retry_sync_reads()

    def retry_sync_reads(self) -> None:
        self._untried = list(self._candidates)

    def next_sync_read(self) -> Read | None:
        return self.sync_read or next(iter(self._untried), None)

    def add(self, read: Read, at: float) -> None:
        self.requests.append(PendingRequest(read, at))
        self._latest = b""
        if read in self._untried:
            self._untried.remove(read)

    @property
    def unseen(self) -> int:
        return sum(request.read is None for request in self.requests)

    def assume_unseen(self, count: int, at: float) -> None:
        """The unit may be working on `count` requests that we know nothing of."""
        self.requests = [request for request in self.requests if request.read] + [PendingRequest(None, at)] * count

    def resync(self, at: float) -> None:
        """The unit has spoken after a lapse, perhaps at last to an old request. Start again, now that it listens."""
        self.lapsed, self._resynced = False, True
        self.assume_unseen(1, at)
        self.retry_sync_reads()

    def blocking(self, read: Read, since: float, at: float) -> PendingRequest | None:
        """The latest request whose reply would be mistaken for that to `read`."""
        left = [request for request in self.requests if at < self.expiry(request)]
        self.lapsed |= len(left) < len(self.requests) and not (self.sync_read or self._resynced)
        self.requests = left
        alike = (request for request in reversed(left) if request.read is None or request.read.shape == read.shape)
        return next((request for request in alike if not request.repeats(read, since)), None)

    def expiry(self, request: PendingRequest) -> float:
        return request.at + (max(LONGEST_PENDING, self._quiet) if self.sync_read else self._quiet)

    def retire(self, reply: bytes) -> PendingRequest | None:
        """The old request that `reply` may answer, if any."""
        if not self.sync_read and not any(could_answer(reply, shape) for shape in self._shapes):
            self.sync_read = next((read for read in self._candidates if could_answer(reply, read.shape)), None)
        for index, request in enumerate(self.requests):
            if request.read is None or could_answer(reply, request.read.shape):
                del self.requests[: index + 1]
                return request
        return None

    def only_sync_reads(self, retired: PendingRequest) -> bool:
        """Whether neither `retired` nor any pending request is a read of the plan."""
        return all(each.read and each.read.shape not in self._shapes for each in (retired, *self.requests))

    def expect_repeat(self) -> None:
        """The same read is about to be sent after a pause, and may well get the same refusal."""
        self._latest = b""

    def is_duplicate(self, read: Read, reply: bytes) -> bool:
        """Whether `reply` equals the unit's last, as if that were sent twice, and is not just `read`'s usual data."""
        twice = reply == self._latest and (reply[0] >= EXCEPTION or reply != self._previous.get(read))
        self._latest = self._previous[read] = reply
        return twice and (self.sync_read is not None or not self._resynced)  # or a check would take seconds

"""A TCP server that closes connections as a matter of routine: after each reply, when idle, or on a dead unit."""

import math

RECONNECT_GRACE = 0.5  # a small device needs a moment before it listens again


class HangUps:
    def __init__(self) -> None:
        self.reopen_at = -math.inf  # the link is not needed before then
        self.expected_until = -math.inf  # nothing is sent before then, since the server is about to hang up
        self.blamed: set[int] = set()  # units on whose requests it has hung up, since the last reply
        self._grace_until = -math.inf
        self._replies = 0  # on this connection
        self._single_use = 0  # connections in a row that it closed after one reply

    def opened(self) -> None:
        self._replies, self.expected_until = 0, -math.inf

    def replied(self, at: float, timeout: float) -> None:
        self._replies += 1
        if self._replies == 1 and self._single_use >= 2:
            self.expected_until = at + timeout

    def hung_up(self) -> None:
        self._single_use = self._single_use + 1 if self._replies == 1 else 0

    def closed(self, at: float) -> None:
        self._grace_until = max(at, self.reopen_at) + RECONNECT_GRACE

    def in_grace(self, at: float) -> bool:
        return at < self._grace_until

"""What the host missed. The readings are in the store; only their `seq` ranges are kept here.

Sparkplug data is QoS 0, so nothing says what arrived. When a session is lost, the account goes back to how it stood
before the link can have died: the host may get a value twice, but misses none.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Iterator

from msgspec import Struct

from edge_agent.core.events import Reading
from edge_agent.outputs.sparkplug.payloads import Metric
from edge_agent.outputs.sparkplug.session import Session
from edge_agent.outputs.sparkplug.tags import Reported
from edge_agent.store.history import History

MOST_GAPS = 100  # for each device; beyond that the oldest two become one
VALUES_PER_MESSAGE, PAUSE_S = 500, 0.05


class Account(Struct):
    gaps: dict[str, list[tuple[int, int]]] = {}  # device -> the first and last missed seq of each
    missing_from: dict[str, int] = {}  # gaps that have not ended


class Backlog:
    def __init__(self, account: Account) -> None:
        self.account = account
        self._first: dict[str, int] = {}
        self._latest: dict[str, int] = {}
        self._checkpoints: deque[tuple[float, Account]] = deque()

    def note(self, device: str, seq: int, sent: bool) -> None:
        self._latest[device] = seq
        self._first.setdefault(device, seq)
        if not sent:
            self.account.missing_from.setdefault(device, seq)

    def session_began(self, at: float, first_seq: Callable[[str], int]) -> None:
        for device, first in self.account.missing_from.items():
            last = self._latest.get(device, first_seq(device)) - 1  # the birth carries the latest reading itself
            if first <= last:
                gaps = self.account.gaps.setdefault(device, [])
                gaps.append((first, last))
                if len(gaps) > MOST_GAPS:
                    gaps[:2] = [(gaps[0][0], gaps[1][1])]
        self.account.missing_from = {}
        self._checkpoints = deque([(at, self._if_ended_now())])

    def checkpoint(self, at: float, doubt_s: float) -> None:
        self._checkpoints.append((at, self._if_ended_now()))
        while at - self._checkpoints[1][0] > doubt_s:
            self._checkpoints.popleft()

    def session_ended(self, cleanly: bool) -> None:
        self.account = self._if_ended_now() if cleanly else self._checkpoints[0][1]
        self.account.missing_from = self._first | self.account.missing_from

    def _if_ended_now(self) -> Account:
        gaps = {device: list(own) for device, own in self.account.gaps.items()}
        return Account(gaps, {device: seq + 1 for device, seq in self._latest.items()})

    async def send(self, history: History, session: Session, clear_to_send: Callable[[], bool]) -> None:
        """Oldest first. A dead device's gaps wait for its next birth."""
        for device, gaps in list(self.account.gaps.items()):
            while gaps and (born := session.devices.get(device)):
                messages = _messages(history.by_seq(device, *gaps[0]), born)
                while message := await asyncio.to_thread(next, messages, None):
                    seq, metrics = message
                    await asyncio.sleep(PAUSE_S * len(metrics) / VALUES_PER_MESSAGE)
                    while not clear_to_send():
                        await asyncio.sleep(PAUSE_S)
                    if device not in session.devices:
                        return
                    if metrics:
                        session.send("DDATA", device, metrics, historical=True)
                    gaps[0] = seq + 1, gaps[0][1]
                del gaps[0]
            if not gaps:
                del self.account.gaps[device]


def _messages(readings: Iterator[Reading], born: Reported) -> Iterator[tuple[int, list[Metric]]]:
    """The changes in a run of readings, with the seq that they reach. Signals no longer configured are left out."""
    told = Reported()
    for first in readings:
        rows = [first, *itertools.islice(readings, VALUES_PER_MESSAGE // max(len(first.values), 1))]
        yield rows[-1].seq, [metric for row in rows for metric in told.changes_in(row) if metric.name in born]

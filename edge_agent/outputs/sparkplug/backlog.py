"""What the host missed. The readings are in the store; only their `seq` ranges are kept here.

Sparkplug data is QoS 0, so nothing says what arrived. When a session is lost, the account goes back to how it stood
before the link can have died: the host may get a value twice, but misses none.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from edge_agent.core.events import Reading
from edge_agent.outputs.sparkplug.payloads import Metric
from edge_agent.outputs.sparkplug.session import Session
from edge_agent.outputs.sparkplug.tags import Reported
from edge_agent.store.codec import Block
from edge_agent.store.history import History

MOST_GAPS = 100  # for each device; beyond that the oldest two become one
METRICS_PER_MESSAGE, PAUSE_S = 250, 0.025
ROWS_PER_MESSAGE = 250
SEARCH_SLACK_S = 60


class Account(Struct):
    gaps: dict[str, list[tuple[int, int]]] = {}  # device -> its first missed seq, and the one after the last
    missing_from: dict[str, int] = {}  # gaps that have not ended
    since: float | None = None  # no missed reading has an earlier Unix time; it only shortens the search


class Backlog:
    def __init__(self, account: Account) -> None:
        self.account = account
        self._latest: dict[str, int] = {}
        self._first: dict[str, int] = {}
        self._checkpoints: deque[tuple[float, Account]] = deque()

    def note(self, device: str, seq: int, sent: bool) -> None:
        self._latest[device] = seq
        self._first.setdefault(device, seq)
        if not sent:
            self.account.since = self._since()
            self.account.missing_from.setdefault(device, seq)

    def session_began(self, at: float, first_seq: Callable[[str], int]) -> None:
        for device, first in self.account.missing_from.items():
            end = self._latest.get(device, first_seq(device))  # the birth carries the latest reading itself
            if first < end:
                gaps = self.account.gaps.setdefault(device, [])
                gaps.append((first, end))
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
        return Account(gaps, {device: seq + 1 for device, seq in self._latest.items()}, self._since())

    def _since(self) -> float:
        account = self.account
        return (
            min(account.since, time.time()) if account.since and (account.gaps or account.missing_from) else time.time()
        )

    async def send(self, folder: Path, session: Session, clear_to_send: Callable[[], bool]) -> None:
        """One pass through the store, for the devices that are born. The others' gaps wait for them."""
        gaps = self.account.gaps
        told = {device: Reported() for device in gaps if device in session.devices}
        since = datetime.fromtimestamp(max((self.account.since or 0) - SEARCH_SLACK_S, 0), UTC)
        batches = History(folder, since).blocks()
        while any(gaps[device] for device in told) and (blocks := await asyncio.to_thread(next, batches, None)):
            for block in blocks:
                device, end = block.device, block.seq + block.count
                if device not in told or not any(a < end and block.seq < b for a, b in gaps[device]):
                    continue
                readings = await asyncio.to_thread(_within, block, gaps[device])
                if await _send_changes(readings, told[device], session, clear_to_send):
                    gaps[device] = [(max(a, end), b) for a, b in gaps[device] if b > end]
                else:
                    del told[device]
        for device in told:
            del gaps[device]  # whatever is left of them is no longer in the store


def _within(block: Block, gaps: list[tuple[int, int]]) -> list[Reading]:
    return [reading for reading in block.readings() if any(a <= reading.seq < b for a, b in gaps)]


async def _send_changes(
    readings: list[Reading], told: Reported, session: Session, clear_to_send: Callable[[], bool]
) -> bool:
    """False if the device died meanwhile."""
    metrics: list[Metric] = []
    for row, reading in enumerate(readings, 1):
        metrics += told.changes_in(reading)
        if len(metrics) < METRICS_PER_MESSAGE and row % ROWS_PER_MESSAGE and row < len(readings):
            continue
        await asyncio.sleep(PAUSE_S * len(metrics) / METRICS_PER_MESSAGE)
        while not clear_to_send():
            await asyncio.sleep(PAUSE_S)
        if (born := session.devices.get(reading.device)) is None:
            return False
        if current := [metric for metric in metrics if metric.name in born]:  # the config may have changed since
            session.send("DDATA", reading.device, current, historical=True)
        metrics = []
    return True

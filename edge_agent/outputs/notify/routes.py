"""Which alarms each address is still owed, and when it may be sent the next. It is handed the time."""

import math
from collections.abc import Sequence
from datetime import datetime

import structlog
from msgspec import Struct

from edge_agent.config.sections.notify import Notify
from edge_agent.core.alarm_kinds import NOTIFY, RANKS
from edge_agent.core.events import Alarm
from edge_agent.outputs.notify.sending import Address, SendResult

MOST_OWED = 1000
GATHER_S = 1  # for the rest of a flood
MOST_SINGLE = 3  # more that are waiting go as one
BURST, REFILL_S = 5, 60  # so many messages may go at once, then one in this time
FIRST_RETRY_S, LONGEST_RETRY_S = 2, 60
LONGEST_GROUP_RETRY_S = 900  # one bad recipient fails a whole URL, and each try reaches the others again
FAILING_FROM = 5  # tries, which take about half a minute


log = structlog.get_logger()


class PendingAlarm(Struct, eq=False):
    alarm: Alarm
    sent_to: set[str] = set()  # the keys of addresses


class RouteState(Struct):
    """What outlasts a restart."""

    latest: dict[str, str] = {}  # "source/kind" -> the last occurrence that became a notice
    owed: list[PendingAlarm] = []


class Recipient:
    """One URL's pace and health."""

    def __init__(self, address: Address) -> None:
        self.address, self.key = address, address.key
        self.checked = self.busy = False
        self.problem: str | None = None
        self.failures = 0
        self.retry_at = -math.inf
        self._refilled_at = -math.inf  # when its whole burst is available again
        self._last_rank = 0

    @property
    def failing(self) -> bool:
        return self.failures >= FAILING_FROM

    def choose(self, notices: list[PendingAlarm], at: float) -> list[PendingAlarm]:
        """What goes in its next message. One that is more urgent than the last message never waits for its turn."""
        notices = sorted(notices, key=lambda notice: RANKS[notice.alarm.kind])
        allowance = BURST - max(self._refilled_at - at, 0) / REFILL_S
        if notices and allowance < 1 and RANKS[notices[0].alarm.kind] >= self._last_rank:
            return []
        return notices[:1] if len(notices) <= min(MOST_SINGLE, allowance) else notices

    def settle(self, notices: Sequence[PendingAlarm], outcome: SendResult, at: float) -> None:
        self.busy, self.problem = False, outcome.problem
        if outcome.problem:
            self.failures = self.failures + 1 if notices else FAILING_FROM  # a bad URL does not get better
            longest_s = LONGEST_GROUP_RETRY_S if outcome.recipients > 1 else LONGEST_RETRY_S
            self.retry_at = at + min(FIRST_RETRY_S * 2 ** min(self.failures - 1, 16), longest_s)
            return
        self.checked, self.failures = True, 0
        if notices:
            self._refilled_at = min(max(self._refilled_at, at) + REFILL_S, at + BURST * REFILL_S)
            self._last_rank = RANKS[notices[0].alarm.kind]
        for notice in notices:
            notice.sent_to.add(self.key)


class Route:
    """The `[[notify]]` tables that share a file and a delay, so that an alarm which two of them choose is sent once."""

    def __init__(self, tables: Sequence[Notify]) -> None:
        self.file, self.after, self.state = tables[0].url_file, float(tables[0].after or 0), RouteState()
        self._tables = tables
        self.recipients: list[Recipient] = []
        self._escalating: dict[str, tuple[float, Alarm]] = {}
        self._gathered_at = -math.inf

    def recall(self, saved: RouteState) -> None:
        """From a slow disk it may come after the first alarms."""
        known = {notice.alarm.occurrence for notice in self.state.owed} | {*self.state.latest.values()}
        self.state.owed[:0] = [notice for notice in saved.owed if notice.alarm.occurrence not in known]
        self.state.latest = saved.latest | self.state.latest

    def readdress(self, addresses: Sequence[Address]) -> None:
        known = {recipient.key: recipient for recipient in self.recipients}
        self.recipients = [known.get(address.key) or Recipient(address) for address in addresses]
        for recipient, address in zip(self.recipients, addresses, strict=True):
            recipient.address = address  # its line may have moved

    def note(self, alarm: Alarm, at: float, now: datetime) -> None:
        """Any transition, or an alarm's state at the start."""
        key = f"{alarm.signal}/{alarm.kind}"
        self._escalating.pop(key, None)
        if not alarm.active or alarm.acknowledged:
            if alarm.kind == NOTIFY or (self.after and alarm.acknowledged):  # it is no longer anybody's business
                self.state.owed = [one for one in self.state.owed if one.alarm.occurrence != alarm.occurrence]
            if not alarm.active:
                self.state.latest.pop(key, None)
        elif self.state.latest.get(key) != alarm.occurrence and any(
            table.chooses(alarm.signal, alarm.kind) for table in self._tables
        ):
            stood_s = max((now - alarm.time).total_seconds(), 0)
            self._escalating[key] = at + self.after - stood_s, alarm
            if not self.after:
                self._owe(key, at)

    def due(self, at: float) -> list[tuple[Recipient, list[PendingAlarm]]]:
        """What to send now; each must be settled. With no notices, a new URL is only checked."""
        for key in [key for key, (due, _) in self._escalating.items() if due <= at]:
            self._owe(key, at)
        self._forget_settled()
        sends = []
        for recipient in self.recipients:
            if not recipient.busy and at >= max(recipient.retry_at, self._gathered_at):
                notices = recipient.choose([one for one in self.state.owed if recipient.key not in one.sent_to], at)
                if notices or not recipient.checked or recipient.failures:
                    recipient.busy = True
                    sends.append((recipient, notices))
        return sends

    def _owe(self, key: str, at: float) -> None:
        _, alarm = self._escalating.pop(key)
        if at - self._gathered_at > GATHER_S:  # a steady stream must not put off the sending for ever
            self._gathered_at = at + GATHER_S
        self.state.latest[key] = alarm.occurrence
        if alarm.kind != NOTIFY:
            self.state.owed.append(PendingAlarm(alarm))
        elif self.recipients:  # a service need not hear of its own outage once it is over
            self.state.owed.append(PendingAlarm(alarm, {one.key for one in self.recipients if one.failing}))

    def _forget_settled(self) -> None:
        keys = {recipient.key for recipient in self.recipients}
        owed = [notice for notice in self.state.owed if not (keys and keys <= notice.sent_to)]
        if len(owed) > MOST_OWED:  # those that someone has had go first, then the least urgent, then the oldest
            log.warning("too many notifications are waiting", file=str(self.file), dropped=len(owed) - MOST_OWED)
            by_worth = sorted(owed, key=lambda notice: (not notice.sent_to, -RANKS[notice.alarm.kind]))
            kept = set(by_worth[-MOST_OWED:])
            owed = [notice for notice in owed if notice in kept]
        self.state.owed = owed

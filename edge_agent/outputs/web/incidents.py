"""Incidents: the alarms on one source that follow closely on each other, such as a warning and then its overheat."""

from collections.abc import Callable, Iterable
from datetime import datetime

from msgspec import Struct

from edge_agent.core.alarm_kinds import ALARM_KINDS, EARLY_WARNING
from edge_agent.core.alarm_occurrences import Occurrence, occurrences
from edge_agent.core.events import Alarm

MOST_OCCURRENCES = 5000


class Incident(Struct, kw_only=True):
    id: str  # of the transition that began it
    signal: str
    kinds: list[str]  # most urgent first
    began: datetime
    ended: datetime | None
    warned: datetime | None  # when its first early warning was raised
    reached: datetime | None  # when its first limit alarm was
    answered_by: list[str]  # "" stands for someone who gave no name
    transitions: list[Alarm]


def standing_between(transitions: Iterable[Alarm], start: datetime, end: datetime) -> tuple[list[Alarm], bool]:
    """The transitions of the latest occurrences that stood in the span, and whether those are all of them."""
    kept: dict[str, list[Alarm]] = {}
    whole = True
    for alarm in transitions:
        if alarm.change == "raised" and alarm.time <= end:
            kept[alarm.occurrence] = []
        if not alarm.active and alarm.time < start:
            kept.pop(alarm.occurrence, None)
        elif alarm.occurrence in kept:
            kept[alarm.occurrence].append(alarm)
        if len(kept) > MOST_OCCURRENCES:
            del kept[next(iter(kept))]
            whole = False
    return [alarm for own in kept.values() for alarm in own], whole


def find_incidents(transitions: Iterable[Alarm], gap_s: Callable[[str], float]) -> list[Incident]:
    """In the order begun. An alarm joins an incident that stands, or that ended at most `gap_s(source)` before."""
    groups: list[list[Occurrence]] = []
    latest: dict[tuple[str, bool], tuple[list[Occurrence], datetime | None]] = {}
    for occurrence in occurrences(alarm for alarm in transitions if alarm.kind in ALARM_KINDS):
        raised, ended = occurrence.raised, occurrence.ended
        key = raised.signal, ALARM_KINDS[raised.kind].severity == "fault"
        group, until = latest.get(key, ([], raised.time))
        if not group or (until and (raised.time - until).total_seconds() > gap_s(raised.signal)):
            groups.append(group := [])
        group.append(occurrence)
        latest[key] = group, until and ended and max(until, ended)
    return [_incident(group) for group in groups]


def _incident(group: list[Occurrence]) -> Incident:
    raised, ends = [one.raised for one in group], [one.ended for one in group]
    transitions = sorted((alarm for one in group for alarm in one.transitions), key=lambda alarm: alarm.time)
    kinds = {alarm.kind for alarm in raised}
    answers = (alarm.by or "" for alarm in transitions if alarm.change in ("acknowledged", "shelved"))
    return Incident(
        id=raised[0].id,
        signal=raised[0].signal,
        kinds=[kind for kind in ALARM_KINDS if kind in kinds],
        began=raised[0].time,
        ended=None if None in ends else max(filter(None, ends)),
        warned=next((alarm.time for alarm in raised if alarm.kind == EARLY_WARNING), None),
        reached=next((alarm.time for alarm in raised if ALARM_KINDS[alarm.kind].limit), None),
        answered_by=list(dict.fromkeys(answers)),
        transitions=transitions,
    )

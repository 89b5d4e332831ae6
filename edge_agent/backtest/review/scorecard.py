"""The figures of a review. `Review` is also its JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct, structs

from edge_agent.backtest.review.period import Period, reviewed_signals
from edge_agent.backtest.scoring.warnings import WarningScore, WarningTotals
from edge_agent.core.alarm_kinds import ALARM_KINDS, BUS, SENSOR
from edge_agent.core.alarm_occurrences import Occurrence, occurrences
from edge_agent.core.events import Alarm


class SignalFigures(WarningTotals):
    signal: str
    overheats: int
    eased: int  # the false warnings after which a load fell
    watched_s: float


class AlarmResponses(Struct):
    """To the alarms of one kind."""

    kind: str
    raised: int
    acknowledged: int
    median_acknowledge_s: float | None
    longest_acknowledge_s: float | None


class Outages(Struct):
    """Of one sensor or bus."""

    source: str
    kind: str
    count: int
    total_s: float
    longest_s: float


class Review(WarningTotals):
    gateway: str
    since: datetime
    until: datetime
    overheats: int
    eased: int
    signals: list[SignalFigures]  # the worst first
    rules: dict[str, WarningTotals]  # with the early warning, on the signals that had a crossing
    alarms: list[AlarmResponses]
    outages: list[Outages]  # the longest first


def make_scorecard(period: Period) -> Review:
    names, signals = reviewed_signals(period.config, period.events), []
    scores, compared = [], defaultdict[str, list[WarningScore]](list)
    for signal in map(period.scored, names):
        score, overheats = signal.score, len(signal.overheats.spans)
        if signal.name in period.config.signals or overheats or len(score.warnings):
            own = SignalFigures(
                **structs.asdict(WarningTotals.of([score])),
                signal=signal.name,
                overheats=overheats,
                eased=period.eased(signal),
                watched_s=round(score.watched_s),
            )
            signals.append(own)
            scores.append(score)
        if signal.rules:
            for method, (_, each) in {"Early warning": ("", score), **signal.rules}.items():
                compared[method].append(each)
    signals.sort(key=lambda each: (each.warned - each.crossings, -each.overheats, -each.false_warnings))
    stood = [
        each
        for each in occurrences(event for event in period.events if isinstance(event, Alarm))
        if (each.ended or period.until) >= period.since
    ]
    return Review(
        **structs.asdict(WarningTotals.of(scores)),
        gateway=period.config.gateway.name,
        since=period.since,
        until=period.until,
        overheats=sum(each.overheats for each in signals),
        eased=sum(each.eased for each in signals),
        signals=signals,
        rules={method: WarningTotals.of(each) for method, each in compared.items()},
        alarms=list(_responses(stood)),
        outages=sorted(_outages(stood, period), key=lambda each: -each.total_s),
    )


def _responses(stood: Sequence[Occurrence]) -> Iterator[AlarmResponses]:
    for kind in ALARM_KINDS:
        if own := [each for each in stood if each.raised.kind == kind]:
            waits = [
                max(round((each.acknowledgement.time - each.raised.time).total_seconds(), 1), 0)
                for each in own
                if each.acknowledgement
            ]
            yield AlarmResponses(
                kind, len(own), len(waits), float(np.median(waits)) if waits else None, max(waits, default=None)
            )


def _outages(stood: Sequence[Occurrence], period: Period) -> Iterator[Outages]:
    lengths = defaultdict[tuple[str, str], list[float]](list)
    for each in stood:
        if each.raised.kind in (SENSOR, BUS):
            length = (each.ended or period.until) - max(each.raised.time, period.since)
            lengths[each.raised.signal, each.raised.kind].append(max(round(length.total_seconds()), 0))
    return (Outages(source, kind, len(own), sum(own), max(own)) for (source, kind), own in lengths.items())

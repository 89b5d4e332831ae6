"""A scorecard in words."""

from collections.abc import Iterator

from edge_agent.backtest.report import warnings
from edge_agent.backtest.report.blocks import Heading, Link, Listing, ReportBlock, Text
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.sources import settings_of
from edge_agent.backtest.report.words import duration, percent
from edge_agent.backtest.review.period import Period
from edge_agent.backtest.review.scorecard import Review

MOST_DETAILED = 12  # signals


def review_report(card: Review, local: LocalTime, period: Period | None = None) -> tuple[str, list[ReportBlock]]:
    """Its title and blocks. With `period`, the worst signals follow in detail, with charts."""
    since, until = card.since.timestamp(), card.until.timestamp()
    eventful = [each.signal for each in card.signals if each.overheats or each.warnings]
    anchors = {name: f"signal-{index}" for index, name in enumerate(eventful[:MOST_DETAILED])}
    eased = f"After {card.eased} of the false ones the load was eased, so they may have prevented an overheat."
    blocks: list[ReportBlock] = [
        Text(f"{duration(until - since)} of history, from {local.text(since)} to {local.text(until)} ({local.name})."),
        warnings.summary(card, card.overheats, [eased] * bool(card.eased)),
    ]
    rows = [
        (
            Link(each.signal, anchors[each.signal]) if each.signal in anchors else each.signal,
            each.overheats,
            *warnings.figures(each)[:4],
            each.eased,
            percent(round(min(each.watched_s / max(until - since, 1), 1), 2)),
        )
        for each in card.signals
    ]
    header = ("Signal", "Overheats", *warnings.SCORE_HEADER[:4], "Load eased", "Watched")
    blocks.append(Listing("The signals, the worst first", header, rows))
    compared = [(method, *warnings.figures(totals)) for method, totals in card.rules.items()]
    title = "Beside two plain rules, on the signals that had a crossing"
    blocks += [Listing(title, ("Method", *warnings.SCORE_HEADER), compared), *_responses(card), *_outages(card)]
    if period:
        for name, anchor in anchors.items():
            blocks += _details(period, name, warnings.Section(anchor, local, plots=True))
    return f"Review of {card.gateway}", [*blocks, Heading("Terms"), warnings.TERMS]


def _responses(card: Review) -> Iterator[ReportBlock]:
    yield Heading("Alarms, and the time to acknowledge them")
    rows = [
        (
            each.kind,
            each.raised,
            each.acknowledged,
            *map(duration, (each.median_acknowledge_s, each.longest_acknowledge_s)),
        )
        for each in card.alarms
    ]
    yield (
        Listing("", ("Kind", "Raised", "Acknowledged", "Median", "Longest"), rows) if rows else Text("No alarm stood.")
    )


def _outages(card: Review) -> Iterator[ReportBlock]:
    yield Heading("Sensor and bus outages")
    rows = [
        (each.source, each.kind, each.count, duration(each.total_s), duration(each.longest_s)) for each in card.outages
    ]
    yield Listing("", ("Source", "Kind", "Times", "In all", "Longest"), rows) if rows else Text("None.")


def _details(period: Period, name: str, section: warnings.Section) -> Iterator[ReportBlock]:
    signal, settings = period.scored(name), period.settings(name)
    in_use = period.config.warnings.sensitivity if settings.sensitivity is None else settings.sensitivity
    sensitivity = f"sensitivity {in_use:g}"
    yield Heading(name, section.anchor)
    yield warnings.verdict(signal, section.local)
    yield Text(f"Settings today: {settings_of(settings, signal.score.horizon_s)}; {sensitivity}.", small=True)
    yield from warnings.evidence(signal, section, sensitivity)

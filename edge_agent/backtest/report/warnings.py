"""How a signal's warnings fared, in the sentences and tables that all reports share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_agent.backtest.report import warning_charts
from edge_agent.backtest.report.blocks import Link, Listing, ReportBlock, Text, Tone, Verdict
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.words import NONE, count, duration, level, percent
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.scoring.spans import overlap_s, runs_of
from edge_agent.backtest.scoring.warnings import LONGEST_LEAD, SHORTEST_LEAD, WarningScore, WarningTotals, longest_gap_s

ENOUGH_CROSSINGS, GOOD_F1 = 5, 0.7
SCORE_HEADER = ("Warned of", "Early", "Median lead", "False", "False a day", "In warning")
TERMS = Text(
    "A crossing is an overheat that could have been foreseen: it came after half a horizon of readings, and a horizon "
    f"after the last one. It is warned of if a warning still stood that was raised {SHORTEST_LEAD:g} to {LONGEST_LEAD} "
    "horizons before, and early from half a horizon. A warning is false if no overheat began within "
    f"{LONGEST_LEAD} horizons, or while it stood. The two plain rules got their best settings with hindsight, on these "
    "very readings; the early warning did not.",
    small=True,
)


class Section(NamedTuple):
    """Where a signal's part of a report stands, and how it tells the time."""

    anchor: str
    local: LocalTime
    plots: bool


def headline(totals: WarningTotals, overheats: int) -> str:
    false = count(totals.false_warnings, "false warning")
    if not totals.crossings:
        none = f"{count(overheats, 'overheat')}, but none could be scored" if overheats else "No overheat"
        return f"{none}; {false}."
    lead = f", with a median lead of {duration(totals.median_lead_s)}" * bool(totals.warned)
    return f"Warned of {totals.warned} of {count(totals.crossings, 'crossing')}{lead}; {false}."


def tone(crossings: int, caught: int, false: int) -> Tone:
    """Green needs evidence."""
    if 2 * caught < crossings:
        return "alarm"
    if 2 * caught < GOOD_F1 * (caught + crossings + false):
        return "warning"
    return "good" if crossings >= ENOUGH_CROSSINGS else "neutral"


def summary(totals: WarningTotals, overheats: int, more: Sequence[str] = ()) -> Verdict:
    """Every overheat and every warning is accounted for."""
    reasons = []
    if unscored := overheats - totals.crossings:
        reasons.append(
            f"Of {count(overheats, 'overheat')}, {unscored} came too soon after the start of the readings, "
            "or after another, to be scored."
        )
    if totals.warnings:
        undecided = totals.warnings - totals.true_warnings - totals.false_warnings
        rest = f", {undecided} too near the end of the readings to tell" * bool(undecided)
        outcomes = f"{totals.true_warnings} with an overheat, {totals.false_warnings} false{rest}"
        reasons.append(f"{count(totals.warnings, 'warning')} in all: {outcomes}.")
    if 0 < totals.crossings < ENOUGH_CROSSINGS:
        reasons.append("So few crossings say little about the next one.")
    return Verdict(
        tone(totals.crossings, totals.warned, totals.false_warnings), headline(totals, overheats), [*reasons, *more]
    )


def verdict(signal: ScoredSignal, local: LocalTime, more: Sequence[str] = ()) -> Verdict:
    if signal.score.caught < signal.score.crossings:
        start, end = signal.overheats.spans[signal.overheats.is_crossing][signal.worst_first[0]]
        peak = level(signal.peak(start, end), signal.units)
        more = [f"The worst miss began at {local.text(start)} and reached {peak}.", *more]
    return summary(WarningTotals.of([signal.score]), len(signal.overheats.spans), more)


def figures(totals: WarningTotals) -> tuple[str, ...]:
    """A row under `SCORE_HEADER`."""
    return (
        f"{totals.warned} of {totals.crossings}" if totals.crossings else NONE,
        str(totals.warned_early) if totals.crossings else NONE,
        duration(totals.median_lead_s),
        str(totals.false_warnings),
        NONE if totals.false_a_day is None else f"{totals.false_a_day:.2f}",
        NONE if totals.in_warning is None else percent(totals.in_warning),
    )


def evidence(signal: ScoredSignal, section: Section, setting: str) -> Iterator[ReportBlock]:
    """`setting` describes the early warning's own."""
    if section.plots:
        yield warning_charts.overview(signal, section.local)
    if signal.rules:
        methods = {"Early warning": (setting, signal.score), **signal.rules}
        rows = [(name, *figures(WarningTotals.of([score])), words) for name, (words, score) in methods.items()]
        yield Listing("Beside two plain rules", ("Method", *SCORE_HEADER, "Setting"), rows)
    if section.plots:
        yield from warning_charts.close_ups(signal, section.local, section.anchor)
    yield _overheats(signal, section)
    yield _false_warnings(signal, section)


def _overheats(signal: ScoredSignal, section: Section) -> Listing:
    overheats, rows = signal.overheats, []
    drawn = signal.worst_first[: warning_charts.MOST_CLOSE_UPS]
    lasted = overlap_s(overheats.spans, runs_of(signal.at, longest_gap_s(signal.at, overheats.horizon_s)))
    for (start, end), lasted_s, crossing in zip(
        overheats.spans, lasted, np.cumsum(overheats.is_crossing) - 1, strict=True
    ):
        began: object = section.local.text(start)
        cells = ["not scored", "", *[""] * len(signal.rules)]
        if start in overheats.crossings:
            began = Link(str(began), f"{section.anchor}-crossing-{crossing}") if crossing in drawn else began
            stated = signal.stated_before(start)
            said = duration(stated.time_to_limit_s) if stated and stated.time_to_limit_s else ""
            rules = (_lead(rule.score, crossing) for rule in signal.rules.values())
            cells = [_lead(signal.score, crossing), said, *rules]
        rows.append((began, duration(lasted_s), level(signal.peak(start, end), signal.units), *cells))
    return Listing("Overheats", ("Began", "Lasted", "Peak", "Early warning", "It said", *signal.rules), rows)


def _false_warnings(signal: ScoredSignal, section: Section) -> Listing:
    score, rows = signal.score, []
    for index, ((start, end), stood_s) in enumerate(
        zip(score.warnings[score.false].tolist(), score.stood_s[score.false].tolist(), strict=True)
    ):
        raised: object = section.local.text(start)
        if index < warning_charts.MOST_CLOSE_UPS:
            raised = Link(str(raised), f"{section.anchor}-false-{index}")
        rows.append((raised, duration(stood_s), level(signal.peak(start, end), signal.units)))
    return Listing("False warnings", ("Raised", "Stood for", "Nearest to the limit"), rows)


def _lead(score: WarningScore, crossing: int) -> str:
    lead_s = float(score.leads_s[crossing])
    if score.in_time[crossing]:
        return f"{duration(lead_s)} ahead"
    return f"too {'early' if lead_s > score.horizon_s else 'late'}: {duration(lead_s)}" if lead_s else "missed"

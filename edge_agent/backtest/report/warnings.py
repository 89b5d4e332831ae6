"""How a signal's warnings fared, in the sentences and tables that all reports share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_agent.backtest.report import warning_charts
from edge_agent.backtest.report.blocks import Block, Link, Listing, Text, Tone, Verdict
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.words import NONE, count, level, percent
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.scoring.warnings import LONGEST_LEAD, SHORTEST_LEAD, WarningScore
from edge_agent.core.durations import format_duration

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


def headline(score: WarningScore) -> str:
    false = count(score.false_count, "false warning")
    if not score.crossings:
        return f"No crossing to warn of; {false}."
    lead = f", with a median lead of {format_duration(score.median_lead_s)}" if score.median_lead_s else ""
    return f"Warned of {score.caught} of {count(score.crossings, 'crossing')}{lead}; {false}."


def tone(crossings: int, caught: int, false: int) -> Tone:
    """Green needs evidence."""
    if 2 * caught < crossings:
        return "alarm"
    if 2 * caught < GOOD_F1 * (caught + crossings + false):
        return "warning"
    return "good" if crossings >= ENOUGH_CROSSINGS else "neutral"


def verdict(signal: ScoredSignal, local: LocalTime, more: Sequence[str] = ()) -> Verdict:
    score, overheats, reasons = signal.score, signal.overheats, []
    if unscored := len(overheats.spans) - score.crossings:
        reasons.append(
            f"Of {count(len(overheats.spans), 'overheat')}, {unscored} came too soon after the start of the readings "
            "or after another to be scored."
        )
    if len(score.warnings):
        reasons.append(outcomes(len(score.warnings), int(score.true.sum()), score.false_count))
    if score.caught < score.crossings:
        worst = signal.worst_first[0]
        peak = level(signal.peak(*overheats.spans[overheats.is_crossing][worst]), signal.units)
        reasons.append(f"The worst miss began at {local.text(overheats.crossings[worst])} and reached {peak}.")
    if 0 < score.crossings < ENOUGH_CROSSINGS:
        reasons.append("So few crossings say little about the next one.")
    return Verdict(tone(score.crossings, score.caught, score.false_count), headline(score), [*reasons, *more])


def outcomes(warnings: int, true: int, false: int) -> str:
    undecided = f", {warnings - true - false} with too few readings after it to tell" * (warnings > true + false)
    return f"{count(warnings, 'warning')} in all: {true} with an overheat, {false} false{undecided}."


def figures(score: WarningScore, watched_s: float) -> tuple[str, ...]:
    """A row under `SCORE_HEADER`."""
    return (
        f"{score.caught} of {score.crossings}" if score.crossings else NONE,
        str(score.caught_early) if score.crossings else NONE,
        format_duration(score.median_lead_s) if score.median_lead_s else NONE,
        str(score.false_count),
        f"{score.false_count * 86400 / watched_s:.2f}" if watched_s else NONE,
        percent(round(float(score.stood_s.sum()) / watched_s, 3)) if watched_s else NONE,
    )


def evidence(signal: ScoredSignal, section: Section, setting: str) -> Iterator[Block]:
    """`setting` describes the early warning's own."""
    if section.plots:
        yield warning_charts.overview(signal, section.local)
    if signal.rules:
        methods = {"Early warning": (setting, signal.score), **signal.rules}
        watched_s = signal.overheats.watched_s
        rows = [(name, *figures(score, watched_s), words) for name, (words, score) in methods.items()]
        yield Listing("Beside two plain rules", ("Method", *SCORE_HEADER, "Setting"), rows)
    yield _overheats(signal, section)
    yield _false_warnings(signal, section)
    if section.plots:
        yield from warning_charts.close_ups(signal, section.local, section.anchor)


def _overheats(signal: ScoredSignal, section: Section) -> Listing:
    overheats, rows = signal.overheats, []
    drawn = signal.worst_first[: warning_charts.MOST_CLOSE_UPS]
    for (start, end), crossing in zip(overheats.spans.tolist(), np.cumsum(overheats.is_crossing) - 1, strict=True):
        began: object = section.local.text(start)
        cells = ["not scored", "", *[""] * len(signal.rules)]
        if start in overheats.crossings:
            began = Link(str(began), f"{section.anchor}-crossing-{crossing}") if crossing in drawn else began
            stated = signal.stated_before(start)
            said = format_duration(stated.time_to_limit_s) if stated and stated.time_to_limit_s else ""
            rules = (_lead(rule.score, crossing) for rule in signal.rules.values())
            cells = [_lead(signal.score, crossing), said, *rules]
        lasted = format_duration(end - start) if end <= signal.at[-1] else "to the end"
        rows.append((began, lasted, level(signal.peak(start, end), signal.units), *cells))
    return Listing("Overheats", ("Began", "Lasted", "Peak", "Early warning", "It said", *signal.rules), rows)


def _false_warnings(signal: ScoredSignal, section: Section) -> Listing:
    score, rows = signal.score, []
    for index, ((start, end), stood_s) in enumerate(
        zip(score.warnings[score.false].tolist(), score.stood_s[score.false].tolist(), strict=True)
    ):
        raised: object = section.local.text(start)
        if index < warning_charts.MOST_CLOSE_UPS:
            raised = Link(str(raised), f"{section.anchor}-false-{index}")
        rows.append((raised, format_duration(stood_s), level(signal.peak(start, end), signal.units)))
    return Listing("False warnings", ("Raised", "Stood for", "Nearest to the limit"), rows)


def _lead(score: WarningScore, crossing: int) -> str:
    lead_s = float(score.leads_s[crossing])
    if score.in_time[crossing]:
        return f"{format_duration(lead_s)} ahead"
    return f"too {'early' if lead_s > score.horizon_s else 'late'}: {format_duration(lead_s)}" if lead_s else "missed"

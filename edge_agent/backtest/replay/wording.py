"""What a replay found, as the sentences and tables that the terminal and the page share."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_agent.backtest.replay.review import Review
from edge_agent.backtest.replay.run import Replay
from edge_agent.backtest.replay.scoring import PATIENCE, Score
from edge_agent.core.durations import format_duration
from edge_agent.tables.table import instant

TERMS = (
    f"A warning is false if the limit is not reached within {PATIENCE} horizons, and counts again for each further "
    f"{PATIENCE} that it stands. A miss counts as no lead. The two rules were tuned on this very recording, to the "
    "best lead with no more false warnings than the early warning gave; the early warning was not."
)


class Listing(NamedTuple):
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def when(replay: Replay, at: float) -> str:
    return f"{instant(float(replay.unix(at))):%Y-%m-%d %H:%M:%S}"


def overview(replay: Replay) -> str:
    span = f"{when(replay, replay.clock[0])} to {when(replay, replay.clock[-1])} UTC"
    return f"{len(replay.clock):,} rows, {format_duration(replay.recorded_s)} of recording, from {span}."


def verdict(replay: Replay, review: Review) -> list[str]:
    ours, crossings = review.ours, len(review.truth.crossings)
    false = _count(ours.false_count, "false warning")
    if crossings:
        lead = f", with a median lead of {format_duration(ours.median_lead_s)}" * bool(ours.median_lead_s)
        lines = [f"Warned of {ours.caught} of {_count(crossings, 'crossing')}{lead}; {false}."]
    else:
        lines = [f"No crossing to warn of; {false}."]
    if unseen := len(review.truth.episodes) - crossings:
        lines.append(f"Not counted: {_count(unseen, 'time')} when it was beyond its limit as the data began.")
    basis = f" (on only {_count(crossings, 'crossing')})" if 0 < crossings < 5 else ""
    if review.suggested != review.sensitivity:
        lines.append(f"Suggested: sensitivity = {review.suggested:g} in place of {review.sensitivity:g}{basis}.")
    elif crossings or ours.false_count:
        lines.append(f"Suggested: keep sensitivity = {review.sensitivity:g}{basis}.")
    for figures in replay.health:
        if figures.signal == review.signal and figures.error is not None:
            errors = f'{figures.error:.3g}; "no change" {figures.no_change_error:.3g}'
            lines.append(f"Recent mean error of {figures.model}: {errors}. Its 90% band held {figures.coverage:.0%}.")
            if figures.baseline_learned is not None and figures.baseline_learned < 1:
                lines.append(f"The healthy baseline was only {figures.baseline_learned:.0%} learned by the end.")
    return lines


def listings(replay: Replay, review: Review) -> list[Listing]:
    """Those that have something to say."""
    methods = {"Early warning": (f"sensitivity {review.sensitivity:g}", review.ours)}
    if len(review.hotter):
        methods["With hotter-than-load"] = "", review.with_hotter
    methods |= review.rivals
    first = replay.traces[review.signal].first
    crossings = []
    for index, at in enumerate(review.truth.crossings.tolist()):
        lead = review.ours.leads_s[index]
        said = next((each.time_to_limit_s for start, each in first.items() if abs(at - lead - start) < 1e-3), None)
        leads = [_lead(score.leads_s[index]) for _, score in methods.values()]
        crossings.append((when(replay, at), leads[0], format_duration(said) if lead and said else "", *leads[1:]))
    false = [
        (when(replay, start), format_duration(min(end, replay.clock[-1]) - start), _peak(replay, review, start, end))
        for start, end in review.ours.warnings[review.ours.false > 0].tolist()
    ]
    figures = ("Missed", "Median lead", "False", "False a day")
    compared = [(name, *_figures(replay, score), setting) for name, (setting, score) in methods.items()]
    sweep = [(f"{each:g}", *_figures(replay, score)) for each, score in review.sweep.items()]
    eventful = bool(crossings) or any(score.false_count for score in review.sweep.values())
    found = [
        Listing("Beside the usual rules", ("Method", *figures, "Setting"), compared if len(methods) > 1 else []),
        Listing("Lead at each crossing", ("Crossing", "Early warning", "It said", *list(methods)[1:]), crossings),
        Listing("False warnings", ("Raised", "Stood for", "Range meanwhile"), false),
        Listing("At each sensitivity", ("Sensitivity", *figures), sweep if eventful else []),
    ]
    return [listing for listing in found if listing.rows]


def alarms(replay: Replay) -> list[Listing]:
    """Sensor faults are only counted: a loose wire would drown the rest."""
    raised = [alarm for alarm in replay.alarms if alarm.change == "raised"]
    rows = [(f"{each.time:%Y-%m-%d %H:%M:%S}", each.kind, each.message) for each in raised if each.kind != "sensor"]
    faults = Counter(alarm.message for alarm in raised if alarm.kind == "sensor")
    found = [
        Listing("Alarms raised", ("Time", "Kind", "Message"), rows),
        Listing("Sensor alarms", ("Times", "Message"), [(str(count), text) for text, count in faults.most_common()]),
    ]
    return [listing for listing in found if listing.rows]


def _figures(replay: Replay, score: Score) -> tuple[str, ...]:
    crossings = len(score.leads_s)
    missed = f"{crossings - score.caught} of {crossings}" if crossings else "-"
    lead = format_duration(score.median_lead_s) if crossings else "-"
    return missed, lead, str(score.false_count), f"{score.false_count * 86400 / replay.recorded_s:.2f}"


def _peak(replay: Replay, review: Review, start: float, end: float) -> str:
    values = review.values[np.searchsorted(replay.clock, start) : np.searchsorted(replay.clock, end) + 1]
    return f"{np.fmin.reduce(values):.5g} to {np.fmax.reduce(values):.5g}"


def _lead(seconds: float) -> str:
    return format_duration(seconds) if seconds else "missed"


def _count(number: int, thing: str) -> str:
    return f"{number or 'no'} {thing}{'s' * (number != 1)}"

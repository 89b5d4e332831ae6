"""Settings for every signal of a recording, tried on that recording and written as TOML."""

import dataclasses
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.backtest.feed import DEVICE, OnShareDone, offline_config, row_clock
from edge_agent.backtest.replay.run import run_replay
from edge_agent.backtest.report.sources import extent_of, source_of
from edge_agent.backtest.report.words import count, duration
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.backtest.suggest.drivers import choose_drivers
from edge_agent.backtest.suggest.limits import propose_horizon, propose_limits
from edge_agent.backtest.suggest.series import RecordedSignal, why_no_limit, why_useless
from edge_agent.config.sections.warnings import MOST_DRIVERS
from edge_agent.core.arrays import Floats
from edge_agent.core.text import toml_writer
from edge_agent.tables.table import Table

CAUTION = (
    "A limit from the maker of the machine comes first: where you have one, use it instead. "
    "These limits only say what is unusual for this machine, not what is safe. They suit a healthy recording that "
    "covers all its usual work. Copy the settings into the signals of your config."
)
SHORT_S = 86400


@dataclass(frozen=True, eq=False)
class Proposal:
    series: RecordedSignal
    limits: dict[str, float]
    horizon_s: int
    drivers: list[str]
    reasons: list[str]


def suggest_settings(table: Table, every: Sequence[RecordedSignal], progress: OnShareDone | None = None) -> str:
    """`every` is named "device.signal", and has a value for each of the table's rows."""
    at, skipped = row_clock(table), {each.name: why_useless(each) for each in every}
    usable = [each for each in every if not skipped[each.name]]
    skipped |= {each.name: why_no_limit(each, at, table.period_s) for each in usable}
    # Another temperature would explain the very heat that a fault makes.
    loads = [each for each in usable if not each.is_heat and (each.units or skipped[each.name])]
    ambient = [each.name for each in usable if each.is_ambient][:1]
    proposals = [_propose(each, loads, ambient, at, table.period_s) for each in usable if not skipped[each.name]]
    trials = _try(proposals, usable, table, progress) if proposals else []
    recorded_s = float(np.minimum(np.diff(at), 3 * table.period_s).sum())
    short = f" It covers only {duration(recorded_s)}; a week is better." * (recorded_s < SHORT_S)
    parts = [_comment(f"Suggested from {source_of(table)}: {extent_of(table)}.{short}") + "#\n" + _comment(CAUTION)]
    parts += _tables(list(zip(proposals, trials, strict=True)))
    parts.append("".join(_comment(f"No limit for {name} is suggested: {why}.") for name, why in skipped.items() if why))
    return "\n".join(filter(None, parts))


def _propose(
    series: RecordedSignal, loads: Sequence[RecordedSignal], ambient: list[str], at: Floats, period_s: float
) -> Proposal:
    limits, why_limits = propose_limits(series)
    horizon_s, why_horizon = propose_horizon(series, at, period_s)
    candidates = {each.name: each.values for each in loads if each is not series and not each.is_ambient}
    gains = choose_drivers(at, series.values, candidates, horizon_s)
    found = [
        f"{name} explains {gain:.0%} of {'what remains' if place else 'its changes'}"
        for place, (name, gain) in enumerate(gains.items())
    ]
    drivers = list(gains)
    if drivers and ambient and ambient != [series.name] and (series.is_heat or not series.units):
        drivers, found = (
            drivers[: MOST_DRIVERS - 1] + ambient,
            [*found[: MOST_DRIVERS - 1], f"{ambient[0]} allows for the weather"],
        )
    why_drivers = "; ".join(found) or "no other signal was shown to explain its changes"
    return Proposal(
        series,
        limits,
        horizon_s,
        drivers,
        [f"Limits: {why_limits}.", f"Horizon: {why_horizon}.", f"Drivers: {why_drivers}."],
    )


def _try(
    proposals: Sequence[Proposal], usable: Sequence[RecordedSignal], table: Table, progress: OnShareDone | None
) -> Iterator[ScoredSignal | None]:
    """Through the daemon's own pipeline. A column's name need not be fit for a signal, so each goes by its place."""
    places = {each.name: f"{DEVICE}.{place}" for place, each in enumerate(usable)}
    signals = {each.name: {"name": str(place), "units": each.units} for place, each in enumerate(usable)}
    settings: dict[str, dict[str, object]] = {
        each.series.name: {
            **each.limits,
            "horizon": f"{each.horizon_s}s",
            "drivers": [places[name] for name in each.drivers],
        }
        for each in proposals
    }
    config = offline_config(
        [keys | settings.get(name, {}) for name, keys in signals.items()], min(table.period_s, 86400), table.source
    )
    values = np.column_stack([each.values for each in usable])
    replay = run_replay(
        config, dataclasses.replace(table, names=tuple(places.values()), values=values, units={}), progress=progress
    )
    return (replay.scored(name) if (name := places[each.series.name]) in replay.risks else None for each in proposals)


def _tables(tried: Sequence[tuple[Proposal, ScoredSignal | None]]) -> Iterator[str]:
    for device in dict.fromkeys(proposal.series.name.partition(".")[0] for proposal, _ in tried):
        yield toml_writer.table("[[device]]", name=device)
        for proposal, trial in tried:
            own_device, _, name = proposal.series.name.partition(".")
            if own_device == device:
                horizon = f"{proposal.horizon_s // 60}m" if proposal.horizon_s % 60 == 0 else f"{proposal.horizon_s}s"
                keys = {
                    "units": proposal.series.units,
                    **proposal.limits,
                    "horizon": horizon,
                    "drivers": proposal.drivers or None,
                }
                reasons = "".join(map(_comment, [*proposal.reasons, _outcome(trial)]))
                yield reasons + toml_writer.table("[[device.signal]]", name=name, **keys)


def _outcome(trial: ScoredSignal | None) -> str:
    if trial is None or not trial.score.watched_s:
        return "It could not be forecast from these readings."
    alarms, warnings, days = len(trial.overheats.spans), len(trial.score.warnings), trial.score.watched_s / 86400
    return (
        f"On this data: {count(alarms, 'limit alarm')} and {count(warnings, 'early warning')}, "
        f"which is {alarms / days:.2f} and {warnings / days:.2f} a day."
    )


def _comment(text: str) -> str:
    """A name with a line break in it must not become a setting."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable, 108))

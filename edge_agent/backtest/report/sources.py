"""Where a report's data came from, and the settings that it was judged by."""

from pathlib import PurePath

from edge_agent.backtest.feed import row_clock
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.words import level
from edge_agent.config.sections.warnings import WarningKeys
from edge_agent.core.text.durations import format_duration
from edge_agent.tables.table import Table

MOST_NAMED = 3


def file_names(table: Table) -> list[str]:
    return [PurePath(path).name for path in table.source.split(", ")]


def source_of(table: Table) -> str:
    names = file_names(table)
    return ", ".join(names) if len(names) <= MOST_NAMED else f"{names[0]} and {len(names) - 1} more files"


def extent_of(table: Table) -> str:
    rows = f"{len(table.times):,} rows"
    if not table.timed:
        return f"{rows}, with no times"
    local, clock = LocalTime.of(table), row_clock(table)
    period = format_duration(table.period_s)
    return f"{rows}, one every {period}, from {local.text(clock[0])} to {local.text(clock[-1])} ({local.name})"


def settings_of(signal: WarningKeys, horizon_s: float) -> str:
    parts = [f"{key} {level(limit, signal.units)}" for key, limit in signal.levels.items()]
    if signal.rise:
        parts.append(f"at most {level(signal.rise.high, signal.units)} above {signal.rise.over}")
    if signal.on_delay:
        parts.append(f"on_delay {format_duration(signal.on_delay)}")
    horizon = f"{horizon_s:g} s" if horizon_s % 60 else format_duration(horizon_s)
    parts += [f"horizon {horizon}", f"drivers {', '.join(signal.drivers) or 'none'}"]
    return "; ".join(parts)

"""Which columns hold the time."""

import re
from dataclasses import replace

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.dates import DAY, Timestamps, parse_dates
from edge_agent.tables.cells.kinds import CellKind
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import fold, split_unit, unit_seconds
from edge_agent.tables.time.numeric import unix_unit

PARTS = (
    "year|yyyy|jahr|年",
    "month|monat|月",
    "day|tag|日",
    "hour|hr|stunde|时|時",
    "minute|min|分",
    "second|sec|sekunde|秒",
)
HEADER_ZONE = re.compile(r"(?<![a-z])(?:utc|gmt)(?![a-z]) ?(?:([-+])(\d\d?):?(\d\d)?)?")


def header_of(grid: Grid, column: int) -> str:
    return f"{grid.names[column]} {grid.layout.units[column]}"


def choose_columns(grid: Grid) -> tuple[int, ...]:
    """Written times before numbers; of several, the one that tells the most rows apart."""
    head = replace(grid, cells=grid.cells.iloc[:: max(1, len(grid.cells) // 200_000)].iloc[:2000])
    written = [column for column in grid.cells if grid.layout.kinds[column] is CellKind.TIME]
    stamps = {column: parse_dates(head.texts(column)) for column in written}
    named = [column for column in grid.cells if column not in written and _names_time(grid, column)]
    numeric = {column: values for column in named if np.isfinite(values := head.numbers(column).values).any()}
    dates = [column for column in written if stamps[column].dated and _is_date_only(stamps[column])]
    dates += [
        column
        for column in numeric
        if vocabulary.DATE.search(fold(grid.names[column])) and _is_date_number(numeric[column])
    ]
    clocks = [column for column in written if not stamps[column].dated or is_dateless(stamps[column])]
    plain = [column for column in named if vocabulary.PLAIN_TIME.fullmatch(fold(split_unit(grid.names[column])[0]))]
    unknown = [column for column in plain if grid.layout.kinds[column] is CellKind.TEXT]
    hours = [c for c in grid.cells if c in plain or re.fullmatch(PARTS[3], fold(grid.names[c]))]
    choices: list[tuple[int, ...]] = [(column,) for column in written if column not in dates + clocks]
    for date in dates:
        near = sorted(clocks, key=lambda column: abs(column - date - 0.5))[:1] or [c for c in hours if c == date + 1]
        split = () if clocks else _parts(grid, PARTS[3:], 2)
        choices.append((date, *(split or near)))
    told_apart = {columns: len(head.cells[list(columns)].dropna().drop_duplicates()) for columns in sorted(choices)}

    def score(columns: tuple[int, ...]) -> tuple[int, bool]:
        has_zone = columns[-1] in stamps and stamps[columns[-1]].zoned.any()
        says_utc = HEADER_ZONE.search(fold(header_of(grid, columns[-1])))
        return round(np.log1p(told_apart[columns])), bool(has_zone or says_utc)

    # A start that every row repeats is no clock, where an elapsed time stands beside it.
    if choices and (max(told_apart.values()) > 1 or not any(map(_advances, numeric.values())) or len(head.cells) < 3):
        return max(told_apart, key=score)
    if parts := _parts(grid, PARTS, 3):
        return parts
    if clocks:
        return (*unknown[:1], clocks[0])
    rising = [
        column for column, values in numeric.items() if _advances(values) and (column in plain or _is_steady(values))
    ]
    if grid.options.period_s:  # "time" may be a row count, which the period then explains
        rising = [c for c in rising if unit_seconds(header_of(grid, c)) or np.nanmedian(numeric[c]) > 25569]
    first = grid.cells.columns[0]
    if not rising and grid.layout.kinds[first] is CellKind.NUMBER and not grid.layout.names[first]:
        values = head.numbers(first).values
        rising = [first] if _advances(values) and unix_unit(values) else []
    rising.sort(key=lambda column: (column in numeric and not unix_unit(numeric[column]), column not in plain))
    return tuple((rising or unknown)[:1])


def _names_time(grid: Grid, column: int) -> bool:
    name, unit = split_unit(grid.names[column])
    is_t = name in ("t", "T") and unit_seconds(unit or grid.layout.units[column]) is not None
    return (
        is_t or (name, unit) == ("t", "") or fold(name) in ("t_s", "t_ms") or bool(vocabulary.TIME.search(fold(name)))
    )


def _advances(values: Floats) -> bool:
    """True of a clock, even one that restarts, and not of a cycle time."""
    steps = np.diff(values[np.isfinite(values)])
    forward, back = (steps > 0).sum(), (steps < 0).sum()
    filled = np.isfinite(values).mean() > 0.5
    return bool(filled and min(forward, back) <= max(forward, back) / 8 and forward + back >= len(steps) / 100)


def _is_steady(values: Floats) -> bool:
    """A temperature may rise all day, but not by the same amount in each row."""
    steps = np.abs(np.diff(values[np.isfinite(values)]))
    steps = steps[steps > 0]
    if not len(steps):
        return True
    uneven = np.abs(steps / np.median(steps) - 1)
    return bool(np.mean(uneven < 0.2) > 0.7 or unix_unit(values))


def _is_date_only(stamps: Timestamps) -> bool:
    return not any((seconds % DAY > 0).any() for seconds in stamps.by_order.values())


def _is_date_number(values: Floats) -> bool:
    middle = np.nanmedian(values)
    return not (values % 1 > 0).any() and bool(25569 < middle < 73051 or 19700101 < middle < 21000101)


def is_dateless(stamps: Timestamps) -> bool:
    """Spreadsheets and Access put a time of day on a day around 1900."""
    return all(not (seconds > -69 * 365 * DAY).any() for seconds in stamps.by_order.values())


def _parts(grid: Grid, parts: tuple[str, ...], least: int) -> tuple[int, ...]:
    """A column for each of the parts, as far as there are any."""
    columns: list[int] = []
    for part in parts:
        found = [column for column in grid.cells if re.fullmatch(part, fold(grid.names[column]))]
        if not found:
            break
        columns.append(found[0])
    return tuple(columns) if len(columns) >= least else ()

"""Which columns hold the time, and what they say."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from edge_agent.core.errors import UserError, suggest
from edge_agent.tables import words
from edge_agent.tables.cells.dates import DAY, Timestamps, civil_days, parse_stamps
from edge_agent.tables.cells.kinds import Kind
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import fold, matches, split_unit
from edge_agent.tables.notes import Notes, quoted
from edge_agent.tables.table import Floats
from edge_agent.tables.time.numeric import numeric_stamps, packed_clock, unit_seconds, unix_unit

FORMAT_CURE = 'Give the spelling with --time-format, as in "%d.%m.%Y %H:%M:%S", or another --time-column'
_PARTS = (
    "year|yyyy|jahr|年",
    "month|monat|月",
    "day|tag|日",
    "hour|hr|stunde|时|時",
    "minute|min|分",
    "second|sec|sekunde|秒",
)
_HEADER_ZONE = re.compile(r"(?<![a-z])(?:utc|gmt)(?![a-z]) ?(?:([-+])(\d\d?):?(\d\d)?)?")
_MILLISECONDS = re.compile(r"ms|msec|millitm|millis|milliseconds?")
_WITH_DAYS = re.compile(r"(\d{1,3})(?: days?,? |d ?|[.: ])(\d\d?):(\d\d):(\d\d(?:\.\d+)?)")


@dataclass(frozen=True)
class TimeColumns:
    columns: tuple[int, ...]
    stamps: Timestamps


def find_time_columns(grid: Grid, notes: Notes) -> TimeColumns | None:
    wanted = grid.options.time_columns
    if [fold(name) for name in wanted] == ["none"]:
        return None
    columns = tuple(_named(grid, name) for name in wanted) or _choose(grid)
    if not columns:
        return None
    names = " and ".join(quoted(grid.names[column]) for column in columns)
    stamps, taken = _read(grid, columns)
    if not stamps.readable.any():
        line, example = next(iter(grid.cells[columns[-1]].dropna().items()), (grid.layout.first_line, ""))
        raise UserError(grid.sheet.at(line), f"{quoted(example)} in column {names} is not a known time", FORMAT_CURE)
    if taken or names != quoted("time"):
        notes.add(f"The time is in {names}{f', read as {taken}' if taken else ''}.")
    if (column := max(columns) + 1) in grid.cells and (size := _fraction_unit(fold(grid.names[column]))):
        fractions = grid.numbers(column).values / size
        if not ((fractions < 0) | (fractions >= 1)).any():
            stamps, columns = _shifted(stamps, np.nan_to_num(fractions)), (*columns, column)
            notes.add(f"Its fractions of a second are in {quoted(grid.names[column])}.")
    return TimeColumns(columns, _with_header_zone(stamps, " ".join(_header(grid, column) for column in columns)))


def _fraction_unit(name: str) -> int | None:
    """How many of a column's units make a second, if its name says that it adds to the time before it."""
    return 1000 if _MILLISECONDS.fullmatch(name) else 1 if name == "sec" else None


def _named(grid: Grid, name: str) -> int:
    if not (found := matches(name, grid.names)):
        raise UserError(grid.sheet.place, f'there is no column "{name}" for --time-column', suggest(name, grid.names))
    return found[0]


def _header(grid: Grid, column: int) -> str:
    return f"{grid.names[column]} {grid.layout.units[column]}"


def _choose(grid: Grid) -> tuple[int, ...]:
    """Written times before numbers; of several, the one that tells the most rows apart."""
    head = replace(grid, cells=grid.cells.iloc[:: max(1, len(grid.cells) // 200_000)].iloc[:2000])
    written = [column for column in grid.cells if grid.layout.kinds[column] is Kind.TIME]
    stamps = {column: parse_stamps(head.texts(column)) for column in written}
    named = [column for column in grid.cells if column not in written and _names_time(grid, column)]
    numeric = {column: values for column in named if np.isfinite(values := head.numbers(column).values).any()}
    dates = [column for column in written if stamps[column].dated and _is_date_only(stamps[column])]
    dates += [
        column for column in numeric if words.DATE.search(fold(grid.names[column])) and _is_date_number(numeric[column])
    ]
    clocks = [column for column in written if not stamps[column].dated or _is_dateless(stamps[column])]
    plain = [column for column in named if words.PLAIN_TIME.fullmatch(fold(split_unit(grid.names[column])[0]))]
    unknown = [column for column in plain if grid.layout.kinds[column] is Kind.TEXT]
    hours = [c for c in grid.cells if c in plain or re.fullmatch(_PARTS[3], fold(grid.names[c]))]
    choices: list[tuple[int, ...]] = [(column,) for column in written if column not in dates + clocks]
    for date in dates:
        near = sorted(clocks, key=lambda column: abs(column - date - 0.5))[:1] or [c for c in hours if c == date + 1]
        split = () if clocks else _parts(grid, _PARTS[3:], 2)
        choices.append((date, *(split or near)))
    told_apart = {columns: len(head.cells[list(columns)].dropna().drop_duplicates()) for columns in sorted(choices)}

    def score(columns: tuple[int, ...]) -> tuple[int, bool]:
        has_zone = columns[-1] in stamps and stamps[columns[-1]].zoned.any()
        says_utc = _HEADER_ZONE.search(fold(_header(grid, columns[-1])))
        return round(np.log1p(told_apart[columns])), bool(has_zone or says_utc)

    # A start that every row repeats is no clock, where an elapsed time stands beside it.
    if choices and (max(told_apart.values()) > 1 or not any(map(_advances, numeric.values())) or len(head.cells) < 3):
        return max(told_apart, key=score)
    if parts := _parts(grid, _PARTS, 3):
        return parts
    if clocks:
        return (*unknown[:1], clocks[0])
    rising = [
        column for column, values in numeric.items() if _advances(values) and (column in plain or _is_steady(values))
    ]
    if grid.options.period_s:  # "time" may be a row count, which the period then explains
        rising = [c for c in rising if unit_seconds(_header(grid, c)) or np.nanmedian(numeric[c]) > 25569]
    first = grid.cells.columns[0]
    if not rising and grid.layout.kinds[first] is Kind.NUMBER and not grid.layout.names[first]:
        values = head.numbers(first).values
        rising = [first] if _advances(values) and unix_unit(values) else []
    rising.sort(key=lambda column: (column in numeric and not unix_unit(numeric[column]), column not in plain))
    return tuple((rising or unknown)[:1])


def _names_time(grid: Grid, column: int) -> bool:
    name, unit = split_unit(grid.names[column])
    is_t = name in ("t", "T") and unit_seconds(unit or grid.layout.units[column]) is not None
    return is_t or (name, unit) == ("t", "") or fold(name) in ("t_s", "t_ms") or bool(words.TIME.search(fold(name)))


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
    return not len(steps) or bool(np.mean(np.abs(steps / np.median(steps) - 1) < 0.2) > 0.7 or unix_unit(values))


def _is_date_only(stamps: Timestamps) -> bool:
    return not any((seconds % DAY > 0).any() for seconds in stamps.by_order.values())


def _is_date_number(values: Floats) -> bool:
    middle = np.nanmedian(values)
    return not (values % 1 > 0).any() and bool(25569 < middle < 73051 or 19700101 < middle < 21000101)


def _is_dateless(stamps: Timestamps) -> bool:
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


def _read(grid: Grid, columns: tuple[int, ...]) -> tuple[Timestamps, str]:
    spelling = grid.options.time_format
    if spelling and "%" in spelling:
        return _by_format(grid, columns, spelling), ""
    if spelling not in (None, "excel") and unit_seconds(spelling or "") is None:
        raise UserError(
            "--time-format", f'"{spelling}" is not known', 'Write s, ms, min, h, excel or the like of "%H:%M"'
        )
    if len(columns) > 2:
        if re.fullmatch(_PARTS[3], fold(grid.names[columns[1]])):
            date, clock = _one_column(grid, columns[0])[0], columns[1:]
        else:
            year, month, day = (grid.numbers(column).values for column in columns[:3])
            days = civil_days(np.where(year < 100, year + 2000, year), month, day)
            date, clock = Timestamps({"": days * DAY}, dated=True), columns[3:]
        for column, size in zip(clock, (3600, 60, 1), strict=False):
            date = _shifted(date, grid.numbers(column).values * size)
        return date, ""
    if len(columns) == 1:
        return _one_column(grid, columns[0])
    # Some loggers write the date only when it changes.
    date, _ = _one_column(replace(grid, cells=grid.cells[[columns[0]]].ffill()), columns[0])
    if grid.layout.kinds[columns[1]] is Kind.NUMBER:
        return _shifted(date, _numeric_time_of_day(grid, columns[1])), ""
    time, _ = _one_column(grid, columns[1])
    if time.dated and not date.dated:
        return _read(grid, columns[::-1])
    seconds = next(iter(time.by_order.values()))
    return replace(_shifted(date, seconds % DAY if time.dated else seconds), zoned=time.zoned), ""


def _one_column(grid: Grid, column: int) -> tuple[Timestamps, str]:
    header = _header(grid, column)
    if grid.layout.kinds[column] is not Kind.TIME and np.isfinite((numbers := grid.numbers(column)).values).any():
        return numeric_stamps(numbers.values, f"{header} {numbers.unit}", grid.place(column), grid.options.time_format)
    minutes_first = bool(re.search(r"(?<!h:)\bm+(in)?:s+", fold(header)))
    texts = grid.texts(column)
    beside = grid.cells[column + 1].head(1) if column + 1 in grid.cells else ()
    if any(fold(str(cell)) in words.MORNING | words.AFTERNOON for cell in beside):
        texts = [f"{time} {half}" for time, half in zip(texts, grid.texts(column + 1), strict=True)]
    if (elapsed := _days_and_clock(texts)) is not None:
        return Timestamps({"": elapsed}, dated=False), "days, hours, minutes and seconds"
    stamps = parse_stamps(texts, minutes_first)
    if not stamps.dated and not minutes_first and re.fullmatch(r"\d+:\d\d", "".join(texts[:1])):
        return stamps, 'hours and minutes (--time-format "%M:%S" reads minutes and seconds)'
    if stamps.dated and _is_dateless(stamps):
        stamps = Timestamps({"": next(iter(stamps.by_order.values())) % DAY}, dated=False, wrap_s=DAY)
    return stamps, "" if stamps.dated else "times with no date"


def _days_and_clock(texts: list[str]) -> Floats | None:
    """Elapsed times such as "1 days 02:00:00", 1.02:00:00 or 1:02:00:00."""
    if not texts or not (example := _WITH_DAYS.fullmatch(texts[-1]) or _WITH_DAYS.fullmatch(texts[len(texts) // 2])):
        return None
    whole = [text if _WITH_DAYS.fullmatch(text) else f"0 {text}" for text in texts]  # the first day may have no count
    parts = pd.Series(whole).str.extract(f"^{_WITH_DAYS.pattern}$").astype(float).to_numpy()
    if example[0].count(":") == 3:  # or else hours, minutes, seconds and hundredths
        days, hours, _, seconds = parts[np.isfinite(parts[:, 0])].T
        if days.min() or hours.max() > 23 or seconds.max() > 59 or not (days.any() or seconds.any()):
            return None
    return parts @ np.array([DAY, 3600, 60, 1.0])


def _numeric_time_of_day(grid: Grid, column: int) -> Floats:
    values = grid.numbers(column).values
    if unit := unit_seconds(grid.options.time_format or _header(grid, column)):
        return values * unit
    if not (values >= 1).any():
        return np.round(values * DAY, 3 if grid.sheet.from_workbook else 0)
    packed = packed_clock(values)
    if (values > DAY).any() and np.isfinite(packed).sum() == np.isfinite(values).sum():
        return packed
    cause = f"{np.nanmax(values):g} could be a time of day in several ways"
    raise UserError(grid.place(column), cause, 'Give --time-format s, min or h, or the like of "%Y-%m-%d %H%M"')


def _by_format(grid: Grid, columns: tuple[int, ...], spelling: str) -> Timestamps:
    texts = [" ".join(map(str.strip, cells)) for cells in zip(*map(grid.texts, columns), strict=True)]
    try:
        parsed = pd.to_datetime(texts, format=spelling, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UserError("--time-format", str(error), "Use the codes of strftime, such as %Y-%m-%d") from None
    seconds = np.where(parsed.isna(), np.nan, parsed.as_unit("us").asi8 / 1e6)
    if not re.search("%[djcx]", spelling):
        return Timestamps(
            {"": np.round(seconds % DAY, 6)}, dated=False, wrap_s=DAY if re.search("%[HIX]", spelling) else 3600
        )
    return Timestamps({"": seconds}, dated=True, zoned=np.array(["%z" in spelling.lower()]))


def _shifted(stamps: Timestamps, seconds: Floats) -> Timestamps:
    return replace(stamps, by_order={order: times + seconds for order, times in stamps.by_order.items()})


def _with_header_zone(stamps: Timestamps, header: str) -> Timestamps:
    """Apply the zone in a name such as "Time, GMT+02:00"."""
    if not stamps.dated or not (match := _HEADER_ZONE.search(fold(header))):
        return stamps
    sign, hours, minutes = match.groups("0")
    east = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
    return replace(_shifted(stamps, np.where(stamps.zoned, 0.0, -east)), zoned=np.ones(1, bool))

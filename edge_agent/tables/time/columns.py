"""What the time columns say."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError, suggest
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.dates import DAY, Timestamps, midnight, parse_dates, unix_seconds
from edge_agent.tables.cells.kinds import CellKind
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import fold, matches, unit_seconds
from edge_agent.tables.notes import Notes, quoted
from edge_agent.tables.time.choose import HEADER_ZONE, PARTS, choose_columns, header_of, is_dateless
from edge_agent.tables.time.numeric import numeric_stamps, packed_clock
from edge_agent.tables.time.timeline import usual_step

FORMAT_CURE = 'Give the spelling with --time-format, as in "%d.%m.%Y %H:%M:%S", or another --time-column'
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
    columns = tuple(_named(grid, name) for name in wanted) or choose_columns(grid)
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
    return TimeColumns(columns, _with_header_zone(stamps, " ".join(header_of(grid, column) for column in columns)))


def _fraction_unit(name: str) -> int | None:
    """How many of a column's units make a second, if its name says that it adds to the time before it."""
    return 1000 if _MILLISECONDS.fullmatch(name) else 1 if name == "sec" else None


def _named(grid: Grid, name: str) -> int:
    if not (found := matches(name, grid.names)):
        raise UserError(grid.sheet.place, f'there is no column "{name}" for --time-column', suggest(name, grid.names))
    return found[0]


def _read(grid: Grid, columns: tuple[int, ...]) -> tuple[Timestamps, str]:
    spelling = grid.options.time_format
    if spelling and "%" in spelling:
        return _by_format(grid, columns, spelling), ""
    if spelling not in (None, "excel") and unit_seconds(spelling or "") is None:
        raise UserError(
            "--time-format", f'"{spelling}" is not known', 'Write s, ms, min, h, excel or the like of "%H:%M"'
        )
    if len(columns) > 2:
        if re.fullmatch(PARTS[3], fold(grid.names[columns[1]])):
            date, clock = _one_column(grid, columns[0])[0], columns[1:]
        else:
            year, month, day = (grid.numbers(column).values for column in columns[:3])
            dates = np.where(year < 100, year + 2000, year) * 10000 + month * 100 + day
            date, clock = Timestamps({"": midnight(dates)}, dated=True), columns[3:]
        for column, size in zip(clock, (3600, 60, 1), strict=False):
            date = _shifted(date, grid.numbers(column).values * size)
        return date, ""
    if len(columns) == 1:
        return _one_column(grid, columns[0])
    # Some loggers write the date only when it changes.
    date, _ = _one_column(replace(grid, cells=grid.cells[[columns[0]]].ffill()), columns[0])
    if grid.layout.kinds[columns[1]] is CellKind.NUMBER:
        return _shifted(date, _numeric_time_of_day(grid, columns[1])), ""
    time, _ = _one_column(grid, columns[1])
    if time.dated and not date.dated:
        return _read(grid, columns[::-1])
    seconds = next(iter(time.by_order.values()))
    return replace(_shifted(date, seconds % DAY if time.dated else seconds), zoned=time.zoned, east_s=time.east_s), ""


def _one_column(grid: Grid, column: int) -> tuple[Timestamps, str]:
    header = header_of(grid, column)
    if grid.layout.kinds[column] is not CellKind.TIME and np.isfinite((numbers := grid.numbers(column)).values).any():
        header = f"{header} {numbers.unit}"
        if not (grid.options.time_format or unit_seconds(header)) and (step := _counted_step(grid, numbers.values)):
            return Timestamps({"": np.round(numbers.values * step[0], 6)}, dated=False), step[1]
        return numeric_stamps(numbers.values, header, grid.place(column), grid.options.time_format)
    minutes_first = bool(re.search(r"(?<!h:)\bm+(in)?:s+", fold(header)))
    texts = grid.texts(column)
    beside = grid.cells[column + 1].head(1) if column + 1 in grid.cells else ()
    if any(fold(str(cell)) in vocabulary.MORNING | vocabulary.AFTERNOON for cell in beside):
        texts = [f"{time} {half}" for time, half in zip(texts, grid.texts(column + 1), strict=True)]
    if (elapsed := _days_and_clock(texts)) is not None:
        return Timestamps({"": elapsed}, dated=False), "days, hours, minutes and seconds"
    stamps = parse_dates(texts, minutes_first)
    if not stamps.dated and not minutes_first and re.fullmatch(r"\d+:\d\d", "".join(texts[:1])):
        return stamps, 'hours and minutes (--time-format "%M:%S" reads minutes and seconds)'
    if stamps.dated and is_dateless(stamps):
        stamps = Timestamps({"": next(iter(stamps.by_order.values())) % DAY}, dated=False, wrap_s=DAY)
    return stamps, "" if stamps.dated else "times with no date"


def _counted_step(grid: Grid, values: Floats) -> tuple[float, str] | None:
    """Seconds to the unit of a time that names none, where it rises by the step in the settings, or counts rows."""
    rise = usual_step(values[np.isfinite(values)])
    for step in grid.layout.settings.steps if np.nanmin(values) < 25569 else ():
        if step.unit and step.seconds and (rise == step.number or (rise == 1 and not (values % 1 > 0).any())):
            return step.seconds / rise, f"elapsed time in steps of {step.seconds:g} s, as {quoted(step.key)} says"
    return None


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
    if unit := unit_seconds(grid.options.time_format or header_of(grid, column)):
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
    seconds = unix_seconds(parsed)
    if not re.search("%[djcx]", spelling):
        return Timestamps(
            {"": np.round(seconds % DAY, 6)}, dated=False, wrap_s=DAY if re.search("%[HIX]", spelling) else 3600
        )
    return Timestamps({"": seconds}, dated=True, zoned=np.array(["%z" in spelling.lower()]))


def _shifted(stamps: Timestamps, seconds: Floats) -> Timestamps:
    return replace(stamps, by_order={order: times + seconds for order, times in stamps.by_order.items()})


def _with_header_zone(stamps: Timestamps, header: str) -> Timestamps:
    """Apply the zone in a name such as "Time, GMT+02:00"."""
    if not stamps.dated or not (match := HEADER_ZONE.search(fold(header))):
        return stamps
    sign, hours, minutes = match.groups("0")
    east = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
    return replace(
        _shifted(stamps, np.where(stamps.zoned, 0.0, -east)), zoned=np.ones(1, bool), east_s=stamps.east_s or east
    )

"""Exports with one tag a row: recognising them, and laying their samples side by side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_agent.tables import words
from edge_agent.tables.cells.kinds import Kind
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import distinct, fold, split_unit
from edge_agent.tables.notes import Notes, counted, quoted
from edge_agent.tables.options import ReadOptions
from edge_agent.tables.table import Floats
from edge_agent.tables.time.timeline import usual_step
from edge_agent.tables.values.run import Run, check_size, empty_values

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Tags:
    columns: tuple[int, ...]  # that name the tag
    rows: dict[str, Rows]  # of each tag, in file order
    values: list[int]  # the column of values, or one for each type; none if every column is a value of each tag


def find_tags(grid: Grid, columns: list[int], times: Floats) -> Tags | None:
    """A column of tags either has such a name, or is what tells apart the rows of one time."""
    headers = {column: fold(split_unit(grid.names[column])[0]) for column in columns}
    named = [column for column in columns if words.TAG.fullmatch(headers[column])]
    texts = [
        column
        for column in columns
        if grid.layout.kinds[column] is Kind.TEXT and not words.QUALITY.search(headers[column])
    ]
    valued = [column for column in columns if words.VALUE.fullmatch(headers[column])]
    numeric = [c for c in columns if grid.layout.kinds[c] is Kind.NUMBER and not words.QUALITY.search(headers[c])]
    machines = [column for column in columns if words.MACHINE.fullmatch(headers[column])]
    labels = [c for c in numeric if re.search(r"(^|[ _.])id$", headers[c]) or c in named + machines]
    found = []
    for column in dict.fromkeys(named + texts + labels):
        others = [other for other in numeric if other != column and other not in labels]
        values = [other for other in valued if other in numeric] or valued or others
        value = values[0] if len(values) == 1 else None
        if column == value:
            continue
        codes, uniques = grid.labels(column)
        by_name = column in named and column not in labels and bool(valued) and (len(uniques) > 1 or len(others) < 2)
        if not by_name and not 1 < len(uniques) <= min(len(codes) / 2, 5000):
            continue
        groups = _groups(codes, len(uniques))
        kept = sum(len(np.unique(times[rows])) for rows in groups)
        separates = kept > 1.4 * len(np.unique(times)) and kept > 0.6 * len(times)
        if value is None:  # machines that each have every column, not the alarms of an event log
            separates &= kept > len(uniques) * len(np.unique(times)) / 3
        overlap = bool(sum(np.ptp(times[rows]) for rows in groups) > 1.2 * np.ptp(times))
        concurrent = overlap and value is not None
        if column in labels:  # a column of numbers called "sensor" is more often a reading
            concurrent &= bool(valued) and headers[column].endswith("id")
        in_turns = bool(valued) and np.count_nonzero(np.diff(codes)) > 0.3 * len(codes)  # a state lasts for a while
        if (
            by_name
            or separates
            or (concurrent and (column in named or in_turns or _mixes_series(grid, value, groups)))
            or (overlap and column in machines and any(_mixes_series(grid, other, groups) for other in others[:8]))
        ):
            own = values if value is not None or (valued and set(others) <= set(valued)) else []
            found.append((kept, Tags((column,), dict(zip(uniques, groups, strict=True)), own)))
    if not found:
        return None
    tags = max(found, key=lambda choice: choice[0])[1]
    for column in dict.fromkeys(named + texts + labels):
        if len(tags.values) == 1 and column not in (*tags.columns, *tags.values):
            tags = _told_apart(grid, tags, column, times, column in named + machines)
    return tags


def _groups(codes: Rows, count: int) -> list[Rows]:
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(count)))[1:]


def _told_apart(grid: Grid, tags: Tags, column: int, times: Floats, by_name: bool) -> Tags:
    """Two machines that both have a "temp": with the column that names the machine, if this is one."""
    codes, labels = grid.labels(column)
    if not 1 < len(labels) <= min(len(codes) / 4, 500) or (codes < 0).any():
        return tags
    parts, mixed = dict[str, Rows](), False
    for tag, rows in tags.rows.items():
        groups = {label: own for label, own in zip(labels, _groups(codes[rows], len(labels)), strict=True) if len(own)}
        parts |= {f"{label}.{tag}": rows[own] for label, own in groups.items()}
        if not mixed and sum(np.ptp(times[rows[own]]) for own in groups.values()) > 1.2 * np.ptp(times[rows]):
            distinct_times = sum(len(np.unique(times[rows[own]])) for own in groups.values())
            mixed = by_name or distinct_times > 1.4 * len(np.unique(times[rows]))
    return Tags((column, *tags.columns), parts, tags.values) if mixed else tags


def _mixes_series(grid: Grid, value: int | None, groups: list[Rows]) -> bool:
    """Unlike states, tags come in blocks, or make the values jump from row to row."""
    if value is None or all((np.diff(rows) == 1).all() for rows in groups):
        return value is not None
    values = grid.numbers(value).values
    within = np.concatenate([np.abs(np.diff(values[rows])) for rows in groups])
    within = within[np.isfinite(within)]
    return bool(len(within) and np.mean(np.abs(np.diff(values)) > 3 * np.quantile(within, 0.9)) > 0.4)


def side_by_side(series: Sequence[Run], options: ReadOptions, notes: Notes) -> Run:
    """One table of runs that each have their own times. A row takes the time of its last sample, so none is early."""
    clocks = [run.times for run in series if run.times is not None]
    times = np.unique(np.concatenate(clocks))
    longest, notes.has_tags = max(map(len, clocks)), True
    if period_s := options.period_s:
        slots = np.ceil(np.round(times / period_s, 6))
        if options.hold_s:
            check_size(int(slots[-1] - slots[0]), sum(len(run.names) for run in series), series[0].place)
            slots = np.arange(slots[0], slots[-1] + 1)
        row_times = np.unique(np.round(slots * period_s, 6))
        row_times = np.union1d(row_times, times[-1:]) if row_times[-1] < times[-1] else row_times
    else:
        row_times = times if len(times) == longest else _scans(clocks, times)
    names = distinct(name for run in series for name in run.names)
    values, start = empty_values(len(row_times), len(names), series[0].place), 0
    for run, clock in zip(series, clocks, strict=True):
        if options.hold_s:  # a bad sample is held too, so it ends the good one before it
            latest = np.searchsorted(clock, row_times, side="right") - 1
            held = (latest >= 0) & (row_times - clock[latest] <= options.hold_s)
            values[held, start : start + len(run.names)] = run.values[latest[held]]
        rows = np.searchsorted(row_times, clock)
        for offset, column in enumerate(run.values.T):
            values[rows[~np.isnan(column)], start + offset] = column[~np.isnan(column)]
        start += len(run.names)
    sparse = [run.names[0] for run, clock in zip(series, clocks, strict=True) if len(clock) < len(row_times) / 2]
    if sparse and not options.hold_s:
        more = f" and {len(sparse) - 1:,} more" if sparse[1:] else ""
        cure = "If tags are logged only on change, --hold 1h keeps each value until the next, for an hour at most."
        notes.add(f"Most rows have no sample of {quoted(sparse[0])}{more}. {cure}")
    if len(row_times) < len(times):
        moved = f"{counted(len(times), 'time')} were gathered into {counted(len(row_times), 'row')}"
        notes.add(f"The tags have times of their own: {moved}, with the last value of each.")
    units = {name: unit for run in series for name, unit in run.units.items()}
    return Run(series[0].place, names, units, values, row_times, series[0].dated)


def _scans(clocks: list[Floats], times: Floats) -> Floats:
    """A row ends before a tag would come twice, at a pause, or when it is as long as the fastest tag's step."""
    longest = max(map(len, clocks))
    step = min(filter(None, (usual_step(clock) for clock in clocks if len(clock) >= longest / 10)), default=0.0)
    previous = np.full(len(times), -np.inf)
    for clock in clocks:
        np.maximum.at(previous, np.searchsorted(times, clock[1:]), clock[:-1])
    ends, start, last = [], times[0], times[0]
    for time, repeat in zip(times[1:].tolist(), previous[1:].tolist(), strict=True):
        if repeat >= start or time - last > step / 2 or time - start >= step:
            ends.append(last)
            start = time
        last = time
    return np.array([*ends, last])


def is_marker(tag: str, notes: Notes) -> bool:
    """WinCC logs its own stops and counters as tags, such as $RT_OFF$."""
    if marker := len(tag) > 2 and tag[0] == tag[-1] == "$":
        notes.add(f"Left out {quoted(tag)}, which marks an event of the logger and is no signal.")
    return marker

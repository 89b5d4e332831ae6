"""Exports with one tag a row: recognising them, and laying their samples side by side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from edge_agent.tables import words
from edge_agent.tables.findings import Findings, counted, quoted
from edge_agent.tables.grid import Grid
from edge_agent.tables.lines import Kind
from edge_agent.tables.names import distinct, fold, split_unit
from edge_agent.tables.run import Run, empty_values
from edge_agent.tables.table import Floats
from edge_agent.tables.timeline import usual_step

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Tags:
    column: int
    rows: dict[str, Rows]  # of each tag, in file order
    value: int | None  # the one column of values; None if each tag has several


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
    labels = [column for column in numeric if re.search(r"(^|[ _.])id$", headers[column]) or column in named]
    found = []
    for column in dict.fromkeys(named + texts + labels):
        others = [other for other in numeric if other != column and other not in labels]
        values = [other for other in valued if other in numeric] or valued or others
        value = values[0] if len(values) == 1 else None
        if column == value:
            continue
        codes, uniques = _labels(grid, column)
        by_name = column in named and column not in labels and bool(valued) and (len(uniques) > 1 or len(others) < 2)
        if not by_name and not 1 < len(uniques) <= min(len(codes) / 2, 5000):
            continue
        order = np.argsort(codes, kind="stable")
        groups = np.split(order, np.searchsorted(codes[order], np.arange(len(uniques))))[1:]
        kept = sum(len(np.unique(times[rows])) for rows in groups)
        separates = kept > 1.4 * len(np.unique(times)) and kept > 0.6 * len(times)
        if value is None:  # machines that each have every column, not the alarms of an event log
            separates &= kept > len(uniques) * len(np.unique(times)) / 3
        concurrent = value is not None and bool(sum(np.ptp(times[rows]) for rows in groups) > 1.2 * np.ptp(times))
        if column in labels:  # a column of numbers called "sensor" is more often a reading
            concurrent &= bool(valued) and headers[column].endswith("id")
        if by_name or separates or (concurrent and (column in named or valued or _mixes_series(grid, value, groups))):
            found.append((kept, Tags(column, dict(zip(uniques, groups, strict=True)), value)))
    return max(found, key=lambda choice: choice[0])[1] if found else None


def _labels(grid: Grid, column: int) -> tuple[Rows, list[str]]:
    """Each row's index into the column's different labels; -1 if it has none."""
    codes, cells = pd.factorize(grid.cells[column].to_numpy(object))
    texts = [f"{cell:.15g}" if isinstance(cell, float) else " ".join(str(cell).split()) or None for cell in cells]
    same, labels = pd.factorize(np.array([*texts, None], object))
    return same[codes], labels.tolist()


def _mixes_series(grid: Grid, value: int | None, groups: list[Rows]) -> bool:
    """Unlike states, tags come in blocks, or make the values jump from row to row."""
    if value is None or all((np.diff(rows) == 1).all() for rows in groups):
        return value is not None
    values = grid.numbers(value).values
    within = np.concatenate([np.abs(np.diff(values[rows])) for rows in groups])
    within = within[np.isfinite(within)]
    return bool(len(within) and np.mean(np.abs(np.diff(values)) > 3 * np.quantile(within, 0.9)) > 0.4)


def is_bad(grid: Grid, column: int) -> NDArray[np.bool_]:
    """The rows that a quality column disowns: OPC's words or codes, or WinCC's validity."""
    codes, uniques = _labels(grid, column)
    marks = [fold(mark) for mark in uniques]
    if "192" in marks:
        bad = [mark.isdigit() and int(mark) & 0xC0 != 0xC0 for mark in marks]
    elif "validity" in fold(grid.names[column]) and all(map(str.isdigit, marks)):
        bad = [mark != "1" for mark in marks]
    else:
        bad = [mark.startswith(("bad", "uncertain", "invalid", "questionable")) for mark in marks]
    return np.array([*bad, False])[codes]


def side_by_side(series: Sequence[Run], period_s: float | None, findings: Findings) -> Run:
    """One table of runs that each have their own times. A row takes the time of its last sample, so none is early."""
    clocks = [run.times for run in series if run.times is not None]
    times = np.unique(np.concatenate(clocks))
    longest = max(map(len, clocks))
    if period_s:
        row_times = np.unique(np.round(np.ceil(np.round(times / period_s, 6)) * period_s, 6))
        row_times = np.union1d(row_times, times[-1:]) if row_times[-1] < times[-1] else row_times
    else:
        row_times = times if len(times) == longest else _scans(clocks, times)
    names = distinct(name for run in series for name in run.names)
    values, start = empty_values(len(row_times), len(names), series[0].place), 0
    for run, clock in zip(series, clocks, strict=True):
        rows = np.searchsorted(row_times, clock)
        for offset, column in enumerate(run.values.T):
            values[rows[~np.isnan(column)], start + offset] = column[~np.isnan(column)]
        start += len(run.names)
    if len(row_times) < len(times):
        moved = f"{counted(len(times), 'time')} were gathered into {counted(len(row_times), 'row')}"
        findings.note(f"The tags have times of their own: {moved}, with the last value of each.")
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


def is_marker(tag: str, findings: Findings) -> bool:
    """WinCC logs its own stops and counters as tags, such as $RT_OFF$."""
    if marker := len(tag) > 2 and tag[0] == tag[-1] == "$":
        findings.note(f"Left out {quoted(tag)}, which marks an event of the logger and is no signal.")
    return marker

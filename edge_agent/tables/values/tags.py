"""Exports in which each row is of one tag or one machine: which columns name it, and which rows are whose."""

import re
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Floats, Indices
from edge_agent.core.series import last_known
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.kinds import CellKind
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import fold, split_unit
from edge_agent.tables.notes import Notes, quoted
from edge_agent.tables.time.timeline import is_irregular


@dataclass(frozen=True)
class Tags:
    columns: tuple[int, ...]  # that name the tag
    rows: dict[str, Indices]  # of each tag, in file order
    values: list[int]  # the column of values, or one for each type; none if every column is a value of each tag


def find_tags(grid: Grid, columns: list[int], times: Floats) -> Tags | None:
    """A column of tags either has such a name, or is what tells apart the rows of one time."""
    headers = {column: fold(split_unit(grid.names[column])[0]) for column in columns}
    named = [column for column in columns if vocabulary.TAG.fullmatch(headers[column])]
    texts = [
        column
        for column in columns
        if grid.layout.kinds[column] is CellKind.TEXT and not vocabulary.QUALITY.search(headers[column])
    ]
    valued = [column for column in columns if vocabulary.VALUE.fullmatch(headers[column])]
    numeric = [
        c for c in columns if grid.layout.kinds[c] is CellKind.NUMBER and not vocabulary.QUALITY.search(headers[c])
    ]
    machines = [column for column in machine_columns(grid) if column in columns]
    states = [column for column in texts if vocabulary.STATE.search(headers[column])]
    labels = [c for c in numeric if re.search(r"(^|[ _.])id$", headers[c]) or c in named + machines]
    found = []
    for column in dict.fromkeys(named + machines + texts + labels):
        others = [other for other in numeric if other not in (column, *labels)]
        values = [other for other in valued if other in numeric] or valued or others
        value = values[0] if len(values) == 1 else None
        if column == value:
            continue
        codes, uniques = _labels(grid, column, column in machines)
        alone = sum(not vocabulary.TIME.search(headers[other]) for other in others) < 2  # no further signals in the row
        by_name = column in named and column not in labels and bool(valued) and (len(uniques) > 1 or alone)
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
        # Machines under any other header each report at a steady pace, as the alarms of an event log do not.
        may_be_machine = column in machines or (
            overlap
            and column in texts
            and column not in states
            and all(len(rows) > 2 and not is_irregular(np.sort(times[rows])) for rows in groups)
        )
        if (
            by_name
            or separates
            or (concurrent and (column in named or in_turns or _mixes_series(grid, value, groups)))
            or (column in machines and (column in texts or _is_identifier(headers[column], groups)))
            or (overlap and may_be_machine and any(_mixes_series(grid, other, groups) for other in others[:8]))
        ):
            own = values if value is not None or (valued and set(others) <= set(valued)) else []
            found.append(
                ((by_name and len(uniques) > 1, kept), Tags((column,), dict(zip(uniques, groups, strict=True)), own))
            )
    if not found:
        return None
    tags = max(found, key=lambda choice: choice[0])[1]
    for column in dict.fromkeys(named + machines + texts + labels):
        if column not in (*tags.columns, *tags.values) and (tags.values or column in machines + texts):
            by_name = column in named + machines and (column in texts or bool(tags.values))
            # Beside one tag a row, other text says whose tag it is, unless it is a state.
            may_name = bool(tags.values) and column in texts and column not in states
            tags = _told_apart(grid, tags, column, times, by_name, may_name)
    return tags


def machine_columns(grid: Grid) -> list[int]:
    """By their names. InfluxDB puts what names a series after "_measurement"."""
    headers = {column: fold(grid.names[column]) for column in grid.cells}
    after = next((column for column, header in headers.items() if header == "_measurement"), len(grid.names))
    return [
        column
        for column, header in headers.items()
        if vocabulary.MACHINE.fullmatch(header)
        or (
            grid.layout.kinds[column] is CellKind.TEXT
            and (vocabulary.PLACE.fullmatch(header) or (column > after and not vocabulary.STATE.search(header)))
        )
    ]


def _labels(grid: Grid, column: int, is_machine: bool) -> tuple[Indices, list[str]]:
    """A report names each machine once, on the first of its rows."""
    codes, labels = grid.labels(column)
    return codes[last_known(codes >= 0)] if is_machine and (codes >= 0).sum() == len(labels) else codes, labels


def _is_identifier(header: str, groups: list[Indices]) -> bool:
    """Of numbers, "machine_id" is. "Machine" may say whether it runs, unless each number has one stretch of rows."""
    return bool(re.search(r"(id|n[or]\.?|number)$", header)) or (len(groups) > 2 and all(map(_is_stretch, groups)))


def _is_stretch(rows: Indices) -> bool:
    return bool((np.diff(rows) == 1).all())


def _groups(codes: Indices, count: int) -> list[Indices]:
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(count)))[1:]


def _told_apart(grid: Grid, tags: Tags, column: int, times: Floats, by_name: bool, may_name: bool) -> Tags:
    """Two machines that both have a "temp": with the column that names the machine, if this is one."""
    codes, labels = grid.labels(column)
    if not 1 < len(labels) <= min(len(codes) / 2, 500) or (codes < 0).any():
        return tags
    parts, mixed = dict[str, Indices](), False
    for tag, rows in tags.rows.items():
        groups = {label: own for label, own in zip(labels, _groups(codes[rows], len(labels)), strict=True) if len(own)}
        parts |= {f"{label}.{tag}": rows[own] for label, own in groups.items()}
        if mixed or len(groups) < 2:
            continue
        if sum(np.ptp(times[rows[own]]) for own in groups.values()) > 1.2 * np.ptp(times[rows]):
            distinct_times = sum(len(np.unique(times[rows[own]])) for own in groups.values())
            mixed = by_name or distinct_times > 1.4 * len(np.unique(times[rows]))
            mixed = mixed or (may_name and bool(np.mean(np.diff(codes[rows]) != 0) > 0.6))
        else:  # one after the other
            mixed = by_name or (may_name and all(len(own) > 1 and _is_stretch(own) for own in groups.values()))
    return Tags((column, *tags.columns), parts, tags.values) if mixed else tags


def _mixes_series(grid: Grid, value: int | None, groups: list[Indices]) -> bool:
    """Unlike states, tags come in blocks, or make the values jump from row to row."""
    if value is None or all(map(_is_stretch, groups)):
        return value is not None
    values = grid.numbers(value).values
    within = np.concatenate([np.abs(np.diff(values[rows])) for rows in groups])
    within = within[np.isfinite(within)]
    return bool(len(within) and np.mean(np.abs(np.diff(values)) > 3 * np.quantile(within, 0.9)) > 0.4)


def is_marker(tag: str, notes: Notes) -> bool:
    """WinCC logs its own stops and counters as tags, such as $RT_OFF$."""
    if marker := len(tag) > 2 and tag[0] == tag[-1] == "$":
        notes.add(f"Left out {quoted(tag)}, which marks an event of the logger and is no signal.")
    return marker

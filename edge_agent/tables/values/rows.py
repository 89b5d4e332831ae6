"""A grid and its clock into runs of numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Indices, Mask
from edge_agent.core.errors import UserError
from edge_agent.core.text.states import to_number
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.kinds import CellKind, kind_of
from edge_agent.tables.cells.numbers import NumberColumn, drop_marks, means_no_reading, parse_number
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import fold, is_unit, matches
from edge_agent.tables.notes import Notes, counted, quoted
from edge_agent.tables.time.columns import FORMAT_CURE, TimeColumns
from edge_agent.tables.time.timeline import is_newest_first, to_utc, unwrap, usual_step
from edge_agent.tables.values.align import side_by_side
from edge_agent.tables.values.quality import quality_columns, with_quality
from edge_agent.tables.values.run import Run, empty_values, one_row_per_time
from edge_agent.tables.values.start_and_step import stepped_times
from edge_agent.tables.values.tags import Tags, find_tags, is_marker, machine_columns


def untimed_run(grid: Grid, notes: Notes) -> Run:
    """With no time to go by, a footer is known by its words."""
    texts = grid.cells.select_dtypes(["object", "str"])
    numeric = [column for column in grid.cells if grid.layout.kinds[column] is CellKind.NUMBER]
    data = np.zeros(len(grid.cells), bool)
    for column in numeric:
        data |= np.isfinite(grid.numbers(column).values)
    for row in np.flatnonzero(~data).tolist():  # a row of "NaN" is still a step in time
        data[row] = all(means_no_reading(cell) for cell in texts.iloc[row] if isinstance(cell, str))
    for row in range(len(data) - 1, max(0, len(data) - 20), -1):
        if any(isinstance(cell, str) and vocabulary.SUMMARY.fullmatch(fold(cell)) for cell in texts.iloc[row]):
            data[row] = False
        elif data[row]:
            break
    grid = with_quality(_keep(grid, data, "with a total or no number", notes))
    _refuse_untimed_machines(grid)
    run = _clean(_numbers(grid, {column: grid.names[column] for column in grid.cells}, notes), grid, notes)
    return replace(run, times=stepped_times(grid, notes))


def _refuse_untimed_machines(grid: Grid) -> None:
    """Only their times could put them side by side."""
    tags = [column for column in grid.cells if vocabulary.TAG.fullmatch(fold(grid.names[column]))]
    is_long = any(vocabulary.VALUE.fullmatch(fold(name)) for name in grid.names)
    for column in machine_columns(grid) + tags * is_long if not grid.options.time_columns else ():
        labels = grid.labels(column)[1] if grid.layout.kinds[column] is CellKind.TEXT else []
        if 1 < len(labels) <= len(grid.cells) / 2:
            cause = f"has rows of {quoted(labels[0])} and of {quoted(labels[1])}, and no times to lay them side by side"
            cure = "Give --time-column, or export each to a file of its own; --time-column none reads them as one"
            raise UserError(grid.sheet.place, cause, cure)


def timed_runs(grid: Grid, clock: TimeColumns, seconds: Floats, notes: Notes) -> list[Run]:
    timed = np.isfinite(seconds) & (np.abs(seconds) < 1e10)
    _refuse_lost_rows(grid, clock, timed)
    zoned = np.broadcast_to(clock.stamps.zoned, seconds.shape)[timed]
    grid, seconds = with_quality(_keep(grid, timed, "with no time", notes)), seconds[timed]
    columns = [column for column in grid.cells if column not in clock.columns]

    def in_time(run: Run, rows: Indices) -> tuple[Run, Floats]:
        if is_newest_first(seconds[rows]):
            notes.add("The newest row came first, so the order was reversed.")
            run, rows = replace(run, values=run.values[::-1]), rows[::-1]

        def place(row: int) -> str:
            return grid.sheet.at(grid.cells.index[rows[row]])

        if clock.stamps.dated:
            return replace(run, dated=True), to_utc(seconds[rows], zoned[rows], grid.options.zone, place, notes)
        return run, unwrap(seconds[rows], clock.stamps.wrap_s, place)

    if tags := find_tags(grid, columns, seconds):
        named = " and ".join(quoted(grid.names[column]) for column in tags.columns)
        notes.add(f"Each row is of one tag or machine, named in {named}.")
        series = [one_row_per_time(*in_time(run, rows), notes) for run, rows in _by_tag(grid, columns, tags, notes)]
        return [side_by_side(series, grid, notes)] if series else []
    run = _clean(_numbers(grid, {column: grid.names[column] for column in columns}, notes), grid, notes)
    run, times = in_time(run, np.arange(len(seconds)))
    starts = [] if run.dated else _restarts(times)
    parts = zip(np.split(run.values, starts), np.split(times, starts), strict=True)
    return [one_row_per_time(replace(run, values=values), times, notes) for values, times in parts]


def _restarts(times: Floats) -> list[int]:
    """Where an elapsed time starts again, for the next test in the same file."""
    steps = np.diff(times)
    return (np.flatnonzero(steps < -2.5 * usual_step(times)) + 1).tolist() if (steps < 0).any() else []


def _refuse_lost_rows(grid: Grid, clock: TimeColumns, timed: Mask) -> None:
    """A footer or a stray line may go. Many rows of data whose times cannot be read may not."""
    lost = grid.cells[~timed].dropna(subset=[clock.columns[-1]])
    lost = lost[lost.notna().sum(axis=1) > len(clock.columns)]
    lost = lost[lost[clock.columns[-1]].astype(str).str.contains(r"\d.*\d.*\d")]
    if len(lost) > max(2, len(timed) / 50) or not timed.any():
        line = lost.index[0] if len(lost) else grid.layout.first_line
        example = " ".join(map(str, grid.cells.loc[line, list(clock.columns)]))
        cause = f"{quoted(example)} in column {quoted(grid.names[clock.columns[-1]])} is not a time like the others"
        raise UserError(grid.sheet.at(line), cause, FORMAT_CURE)


def _keep(grid: Grid, wanted: Mask, reason: str, notes: Notes) -> Grid:
    if wanted.all():
        return grid
    lost = grid.cells[~wanted]
    _refuse_second_table(grid, lost, grid.cells.index[wanted])
    lost = lost[(lost.astype(str).apply(lambda cells: cells.str.strip().str.len()) > 0).any(axis=1)]
    if len(lost):
        where = f"{grid.sheet.at(lost.index[0])} ({quoted(lost.iloc[0].dropna().iloc[0])})"
        notes.add(f"Left out {counted(len(lost), 'row')} {reason}, first at {where}.")
    return replace(grid, cells=grid.cells[wanted])


def _refuse_second_table(grid: Grid, lost: pd.DataFrame, kept: pd.Index) -> None:
    """Rows below a new line of names are not of the columns above it."""
    numeric = [column for column in grid.cells if grid.layout.kinds[column] in (CellKind.NUMBER, CellKind.TIME)]
    if len(numeric) < 2 or not len(kept):
        return
    for line, *cells in lost.loc[kept[0] : kept[-1], numeric].dropna().drop_duplicates().head(100).itertuples():
        names = {cell for cell in cells if isinstance(cell, str) and kind_of(cell) is CellKind.TEXT}
        if len(names) == len(cells) and sum(map(is_unit, names)) < len(names) / 2:
            raise UserError(grid.sheet.at(line), "a second table starts here", "Split the file there")


def _is_no_signal(grid: Grid, column: int, values: Floats) -> str:
    """Why a column of numbers is left out; "" if it is not."""
    name, unit = fold(grid.layout.names[column]), fold(grid.layout.units[column])
    if name and np.isnan(values[:1]).all() and np.isnan(values).all():
        is_part = any(
            key.fullmatch(name)
            for key in (vocabulary.PLAIN_TIME, vocabulary.COMMENT, vocabulary.STEP, vocabulary.START)
        )
        return "is empty" if is_part else ""
    if not name and column == 1 and grid.layout.kinds[:2] == [CellKind.BLANK] * 2 and grid.cells[0].notna().any():
        return "holds settings"
    unnamed = not name and column == 0 and grid.layout.header_line
    if (unnamed or vocabulary.ROW_NUMBER.fullmatch(name) or unit == "sequence") and len(values) > 2:
        return "only numbers the rows" if np.mean(np.abs(np.diff(values)) == 1) > 0.9 else ""
    return ""


def _numbers(grid: Grid, columns: dict[int, str], notes: Notes) -> Run:
    values = empty_values(len(grid.cells), len(columns), grid.sheet.place, order="F")  # filled by column
    names: list[str] = []
    units = {}
    for index, name in columns.items():
        states = next((each for wanted, each in grid.options.states.items() if matches(wanted, [name])), None)
        column = _states(grid, index, states) if states else grid.numbers(index)
        if column.unread:
            notes.unread[name] = "holds times" if grid.layout.kinds[index] is CellKind.TIME else column.unread
        elif reason := _is_no_signal(grid, index, column.values):
            notes.unread[name] = reason
        elif grid.layout.names[index] or not np.isnan(column.values).all():
            notes.missing[name].update(column.stray)
            values[:, len(names)] = column.values
            for quality in quality_columns(grid, index):
                bad = grid.cells.index.isin(grid.bad_lines[quality]) & ~np.isnan(values[:, len(names)])
                values[bad, len(names)] = np.nan
                notes.missing[name][f"marked bad in {quoted(grid.names[quality])}"] += int(bad.sum())
            names.append(name)
            if unit := grid.layout.units[index] or column.unit:
                units[name] = unit
    return Run(grid.sheet.place, names, units, values[:, : len(names)], None, dated=False)


def _states(grid: Grid, column: int, states: dict[str, float]) -> NumberColumn:
    """A column that has no text in it holds the states' numbers already."""
    codes, labels = grid.labels(column)
    listed = {fold(state) for state in states}
    texts = [None if means_no_reading(label) and fold(label) not in listed else label for label in labels]
    if all(text is None or parse_number(text) for text in texts):
        return grid.numbers(column)
    numbers = [to_number(text, states) for text in (*texts, None)]
    return NumberColumn(np.array([np.nan if isinstance(number, str) else number for number in numbers])[codes])


def _clean(run: Run, grid: Grid, notes: Notes) -> Run:
    """Blank the marks for no reading. Each tag has its own range, so this comes after tags are told apart."""
    stated = []
    for text in grid.options.missing:
        if (number := parse_number(text)) is None:
            raise UserError("--missing", f'"{text}" is no number', "Leave it out: words are always read as missing")
        stated.append(number.comma if np.isnan(number.point) else number.point)
    for name, column in zip(run.names, run.values.T, strict=True):
        notes.missing[name].update(drop_marks(column, stated))
    return run


def _by_tag(grid: Grid, columns: list[int], tags: Tags, notes: Notes) -> list[tuple[Run, Indices]]:
    others = [column for column in columns if column not in tags.columns]
    unit = next((column for column in others if vocabulary.UNIT.fullmatch(fold(grid.names[column]))), None)
    wanted = tags.values or others
    for column in others:
        if column not in wanted and column != unit and not vocabulary.QUALITY.search(fold(grid.names[column])):
            notes.unread[grid.names[column]] = "is neither the tag, its time nor its value"
    series = []
    for tag, rows in tags.rows.items():
        if is_marker(tag, notes):
            continue
        own = replace(grid, cells=grid.cells.iloc[rows])
        filled = tags.values
        if len(filled) > 1:
            filled = [column for column in filled if np.isfinite(own.numbers(column).values).any()] or filled[:1]
        names = {column: tag if len(filled) == 1 else f"{tag}.{grid.names[column]}" for column in filled or others}
        run = _numbers(own, names, notes)
        if unit is not None and len(filled) == 1 and isinstance(text := own.cells[unit].iloc[0], str):
            run.units[tag] = text
        if run.names:
            series.append((_clean(run, grid, notes), rows))
    return series

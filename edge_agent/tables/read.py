"""Users' data files into one clean table."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta, timezone
from itertools import groupby
from pathlib import Path

from edge_agent.core.errors import UserError
from edge_agent.core.system.units_file import read_units
from edge_agent.tables.cells.sheets import read_sheets
from edge_agent.tables.layout.find import NoTable, find_table
from edge_agent.tables.layout.grid import Grid, read_grid
from edge_agent.tables.layout.trend_pens import split_pens
from edge_agent.tables.notes import Notes, quoted
from edge_agent.tables.options import ReadOptions
from edge_agent.tables.table import Table
from edge_agent.tables.time.columns import find_time_columns
from edge_agent.tables.time.date_order import settle_order
from edge_agent.tables.values.align import side_by_side
from edge_agent.tables.values.join import join_runs
from edge_agent.tables.values.rows import timed_runs, untimed_run
from edge_agent.tables.values.run import Run
from edge_agent.tables.values.start_and_step import from_start

_DEFAULTS = ReadOptions()


def read_table(paths: Sequence[Path], options: ReadOptions = _DEFAULTS) -> Table:
    """Each file or sheet is a run. Raises UserError rather than guess anything that changes a value or an interval."""
    notes = Notes()
    sheets = [(path, split_pens(grid)) for path in paths for grid in _grids(path, options, notes)]
    clocks = [[(grid, find_time_columns(grid, notes)) for grid in pens] for _, pens in sheets]
    seconds = iter(settle_order([(grid, clock) for pens in clocks for grid, clock in pens if clock], notes))
    found: list[tuple[Path, Run]] = []
    for (path, _), pens in zip(sheets, clocks, strict=True):
        runs = []
        for grid, clock in pens:
            runs += timed_runs(grid, clock, next(seconds), notes) if clock else [untimed_run(grid, notes)]
        if len(pens) > 1:
            runs = [side_by_side(runs, pens[0][0], notes)]
        runs = from_start(pens[0][0], runs, notes) if pens else runs
        units = read_units(path)  # which `history` leaves beside its export
        runs = [replace(run, units={n: units[n] for n in run.names if n in units} | run.units) for run in runs]
        found += [(path, run) for run in runs if run.names and len(run.values)]
    if options.hold_s and not notes.has_tags:
        notes.add("--hold is not used: it is for tags that have rows or time columns of their own.")
    source = ", ".join(map(str, paths))
    for path in paths:
        if path not in dict(found):
            texts = "".join(f"; {quoted(name)} {why}" for name, why in list(notes.unread.items())[:5])
            raise UserError(
                path, f"has no column of numbers{texts}", "Export a trend, with a row of values for each time"
            )
    files = ([run for _, run in group] for _, group in groupby(found, key=lambda pair: pair[0]))
    table = join_runs([run for runs in files for run in _without_side_sheets(runs, notes)], options, source, notes)
    east_s = next((clock.stamps.east_s for pens in clocks for _, clock in pens if clock), 0)
    return table if options.zone or not 0 < abs(east_s) < 86400 else replace(table, zone=timezone(timedelta(0, east_s)))


def _grids(path: Path, options: ReadOptions, notes: Notes) -> list[Grid]:
    grids, refusals = [], []
    for sheet in read_sheets(path, options, notes):
        try:
            sheet, layout = find_table(sheet, options, notes)
        except NoTable as error:
            refusals.append(error)
            if sheet.text.strip():
                notes.add(f"Left out {sheet.place}, which {error.cause}.")
            continue
        grids.append(read_grid(sheet, layout, options, notes))
    if not grids:
        raise refusals[0] if refusals else UserError(path, "has no sheets", "Export it again")
    return grids


def _without_side_sheets(runs: list[Run], notes: Notes) -> list[Run]:
    """Settings and summaries: sheets with no times that are unlike the largest one."""
    main = max(runs, key=lambda run: run.values.size)
    kept = []
    for run in runs:
        unlike = main.times is not None or not {name.casefold() for name in run.names} & {
            name.casefold() for name in main.names
        }
        if run.times is None and unlike:
            notes.add(f"Left out {run.place}, which has no times and is unlike the data; --sheet selects it.")
        else:
            kept.append(run)
    return kept

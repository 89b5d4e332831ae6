"""Times that the settings give as a start and a step."""

from dataclasses import replace

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.tables.cells.dates import parse_dates
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.layout.metadata import Metadata
from edge_agent.tables.notes import Notes, quoted
from edge_agent.tables.time.timeline import to_utc, usual_step
from edge_agent.tables.values.run import Run


def stepped_times(grid: Grid, notes: Notes) -> Floats | None:
    """Seconds since the first row, for rows with no time of their own."""
    steps = grid.layout.settings.steps
    if grid.options.period_s or grid.options.time_columns or not steps or not len(grid.cells):
        return None
    known = [step for step in steps if step.seconds]
    if len(known) > 1 and len({step.key for step in known}) == 1:
        cause = f"its columns have steps of {known[0].seconds:g} s and {known[1].seconds:g} s, and no times"
        raise UserError(grid.sheet.place, cause, "Export it with a time column")
    if len(known) != 1:
        why = "disagree on the step" if known else f"give {quoted(steps[0].key)} in no known unit"
        notes.add(f"The settings of {grid.sheet.place} {why}.")
        return None
    step = known[0]
    notes.add(f"Rows are {step.seconds:g} s apart, as the setting {quoted(step.key)} says.")
    times = np.arange(len(grid.cells)) * (step.seconds or 0.0)
    # Where the settings come again, the recording may have paused.
    first, pauses = grid.layout.settings, np.zeros(len(times))
    began = _start(grid, first)
    for line, section in grid.sections.items():
        if any(other.key == step.key and other.seconds != step.seconds for other in section.steps):
            raise UserError(grid.sheet.at(line), "the step changes here", "Split the file there, and give both")
        if (row := grid.cells.index.searchsorted(line)) < len(times):
            later = _start(grid, section)
            since = max(later[0] - began[0] if later and began else 0, section.offset_s - first.offset_s)
            pauses[row] = since - times[row]
    return np.round(times + np.maximum.accumulate(pauses), 6)


def from_start(grid: Grid, runs: list[Run], notes: Notes) -> list[Run]:
    """Date one run of elapsed times, if it begins at about zero and the settings say when that was."""
    settings = grid.layout.settings
    if len(runs) != 1 or runs[0].dated or (times := runs[0].times) is None or not len(times):
        return runs
    if abs(times[0]) > 5 * usual_step(times) or not (start := _start(grid, settings)):
        return runs
    notes.add(f"Times count from {quoted(settings.start)}, the start in the settings.")
    utc = to_utc(np.array(start[:1]), np.array(start[1:]), grid.options.zone, lambda _: grid.sheet.place, notes)
    return [replace(runs[0], times=times + utc[0], dated=True)]


def _start(grid: Grid, settings: Metadata) -> tuple[float, bool] | None:
    """Seconds, and whether they are UTC. None also where the day and the month could be swapped."""
    if not settings.start:
        return None
    stamps = parse_dates([settings.start])
    possible = {order: float(seconds[0]) for order, seconds in stamps.by_order.items() if np.isfinite(seconds[0])}
    order = grid.options.date_order or stamps.customary
    choices = {possible[order]} if order in possible else set(possible.values())
    return (choices.pop(), bool(stamps.zoned[0])) if len(choices) == 1 else None

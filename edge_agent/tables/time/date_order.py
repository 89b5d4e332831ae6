"""Day or month first: settled by the data, or else by the user."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.tables.cells.dates import DAY, midnight
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.notes import Notes, quoted
from edge_agent.tables.table import instant
from edge_agent.tables.time.columns import TimeColumns

_SPOKEN = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
Timed = tuple[Grid, TimeColumns]


def settle_order(sheets: Sequence[Timed], notes: Notes) -> list[Floats]:
    """Each sheet's times. Sheets decide together, since a day's file cannot tell alone, unless they contradict."""
    ambiguous = [sheet for sheet in sheets if "" not in sheet[1].stamps.by_order]
    possible = [_possible(*sheet) for sheet in ambiguous]
    orders = {}
    if ambiguous and (common := [order for order in possible[0] if all(order in others for others in possible)]):
        orders = dict.fromkeys((id(clock) for _, clock in ambiguous), _decide(ambiguous, common, notes))
    else:
        for sheet, own in zip(ambiguous, possible, strict=True):
            orders[id(sheet[1])] = _decide([sheet], own, notes)
    settled = [(grid, clock.stamps.by_order[orders.get(id(clock), "")]) for grid, clock in sheets]
    return [_unswapped(grid, seconds, notes) if grid.sheet.from_workbook else seconds for grid, seconds in settled]


def _unswapped(grid: Grid, seconds: Floats, notes: Notes) -> Floats:
    """Excel opens another country's 11/03 as 3 November and leaves 13/03 as text: the rows then leap at midnight."""
    known = np.flatnonzero(np.abs(seconds) < 1e10)
    steps = np.abs(np.diff(seconds[known]))
    if not (leaps := steps > 20 * DAY).any() or (usual := np.median(steps)) > DAY / 4:
        return seconds
    days = seconds[known] // DAY * DAY
    dates = pd.to_datetime(days, unit="s")
    swapped = midnight((dates.year * 10000 + dates.day * 100 + dates.month).to_numpy(float))
    mended = seconds.copy()
    mended[known] += np.nan_to_num(swapped - days)
    if np.mean(np.abs(np.diff(mended[known]))[leaps] <= 3 * usual) <= 0.5:
        return seconds
    notes.add(f"Swapped day and month back in {grid.sheet.place}: only then do its rows run on across midnight.")
    return mended


def _possible(grid: Grid, clock: TimeColumns) -> list[str]:
    """The orders in which every date exists."""
    readings, stated = clock.stamps.by_order, grid.options.date_order
    impossible = {order: np.isnan(seconds) & clock.stamps.readable for order, seconds in readings.items()}
    allowed = [order for order in readings if stated in (order, None) or stated not in readings]
    if possible := [order for order in allowed if not impossible[order].any()]:
        return possible
    best = min(allowed, key=lambda order: impossible[order].sum())
    row = int(impossible[best].argmax())
    cause = f"{quoted(grid.texts(clock.columns[0])[row])} is no date with the {_SPOKEN[best]}"
    if stated:
        raise UserError(grid.sheet.at(grid.cells.index[row]), cause, "Correct --date-order")
    raise UserError(grid.sheet.at(grid.cells.index[row]), f"{cause}, as the others are", "Write all dates one way")


def _decide(sheets: Sequence[Timed], orders: list[str], notes: Notes) -> str:
    if len(orders) == 1:
        notes.add(f"Dates have the {_SPOKEN[orders[0]]}.")
        return orders[0]
    grid, clock = sheets[0]
    times = {order: [_known(clock.stamps.by_order[order]) for _, clock in sheets] for order in orders}
    steps = {order: np.diff(np.sort(np.concatenate(parts))) for order, parts in times.items()}
    score = {
        order: (_joins(steps[order]), -sum(map(_reversals, times[order])), not (steps[order] > 360 * DAY).any())
        for order in orders
    }
    best = [order for order in orders if score[order] == max(score.values())]
    # Nobody writes 10.03.2024 with the month first, and few write 24/03/10.
    if clock.stamps.customary in best and "ymd" not in orders:
        best = [clock.stamps.customary]
    if len(best) == 1:
        notes.add(f"Dates have the {_SPOKEN[best[0]]}, which fits the data best.")
        return best[0]
    row = int(clock.stamps.readable.argmax())
    days = {order: f"{(day := instant(clock.stamps.by_order[order][row])).day} {day:%B %Y}" for order in best}
    example = quoted(grid.texts(clock.columns[0])[row])
    if not all(np.allclose(steps[best[0]], steps[order], rtol=0, atol=1e-3) for order in best):
        cause = f"{example} could be {' or '.join(dict.fromkeys(days.values()))}, and the intervals depend on it"
        cure = f"Give {' or '.join(f'--date-order {order}' for order in best)}"
        raise UserError(grid.sheet.at(grid.cells.index[row]), cause, cure)
    if len(set(days.values())) > 1:
        assumed = f"Assumed the {_SPOKEN[best[0]]}: {example} is {days[best[0]]}."
        notes.add(f"{assumed} No interval depends on it; --date-order changes it.")
    return best[0]


def _known(seconds: Floats) -> Floats:
    return seconds[np.isfinite(seconds)]


def _joins(steps: Floats) -> int:
    """How many steps carry on from the row before, rather than jump. Three nights in a row count too."""
    short = steps[(steps > 0) & (steps < DAY)]
    if not len(short):
        return 0
    joined = int((short <= 10 * np.median(short)).sum())
    return len(short) if len(short) - joined >= 3 else joined


def _reversals(seconds: Floats) -> int:
    steps = np.diff(seconds)
    return int(min((steps > 0).sum(), (steps < 0).sum()))

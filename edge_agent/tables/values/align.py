"""Series that each have their own times, laid side by side in one table."""

from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.series import held_at
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import distinct
from edge_agent.tables.notes import Notes, counted, quoted
from edge_agent.tables.time.timeline import HOUR, usual_step
from edge_agent.tables.values.run import Run, check_size, empty_values

_LOG_CELLS = 20_000_000  # the most that a log of changes is spread over, unless --period asks for more


def side_by_side(series: Sequence[Run], grid: Grid, notes: Notes) -> Run:
    """One table of runs that each have their own times. A row takes the time of its last sample, so none is early."""
    options, changes_only = grid.options, grid.sheet.changes_only
    hold_s = options.hold_s or (np.inf if changes_only else None)
    clocks = [run.times for run in series if run.times is not None]
    times = np.unique(np.concatenate(clocks))
    longest, notes.has_tags = max(map(len, clocks)), True
    if changes_only:
        row_times = _even_times(clocks, times, options.period_s, series[0].place)
        notes.add("The log has only changes, so each value stands until the next.")
    elif period_s := options.period_s:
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
        if hold_s:  # a bad sample is held too, so it ends the good one before it
            values[:, start : start + len(run.names)] = held_at(row_times, clock, run.values, hold_s)
        rows = np.searchsorted(row_times, clock)
        for offset, column in enumerate(() if changes_only else run.values.T):
            values[rows[~np.isnan(column)], start + offset] = column[~np.isnan(column)]
        start += len(run.names)
    sparse = [run.names[0] for run, clock in zip(series, clocks, strict=True) if len(clock) < len(row_times) / 2]
    if sparse and not hold_s:
        more = f" and {len(sparse) - 1:,} more" if sparse[1:] else ""
        cure = "If tags are logged only on change, --hold 1h keeps each value until the next, for an hour at most."
        notes.add(f"Most rows have no sample of {quoted(sparse[0])}{more}. {cure}")
    if len(row_times) < len(times):
        moved = f"{counted(len(times), 'time')} were gathered into {counted(len(row_times), 'row')}"
        notes.add(f"The tags have times of their own: {moved}, with the last value of each.")
    if changes_only:
        filled = ~np.isnan(values).all(axis=1)
        values, row_times = values[filled], row_times[filled]
    units = {name: unit for run in series for name, unit in run.units.items()}
    return Run(series[0].place, names, units, values, row_times, series[0].dated)


def _fastest_step(clocks: list[Floats]) -> float:
    longest = max(map(len, clocks))
    return min(filter(None, (usual_step(clock) for clock in clocks if len(clock) >= longest / 10)), default=0.0)


def _even_times(clocks: list[Floats], times: Floats, period_s: float | None, place: str) -> Floats:
    """Steps counted back from the last change. Where the whole log is silent for over an hour, it was not kept."""
    step = period_s or float(f"{_fastest_step(clocks) or 1:.2g}")
    breaks = np.flatnonzero(np.diff(times) > max(HOUR, 10 * step))
    firsts, lasts = times[np.append(0, breaks + 1)], times[np.append(breaks, -1)]
    cells = (lasts - firsts).sum() / step * len(clocks)
    step *= 1 if period_s else max(1, float(np.ceil(cells / _LOG_CELLS)))
    counts = ((lasts - firsts + 1e-5) // step).astype(int)
    check_size(int(counts.sum()), len(clocks), place)
    # The rounding of a Unix time must not put a row just before the change that it stands for.
    rows = np.concatenate([last - step * np.arange(count, -1, -1) for last, count in zip(lasts, counts, strict=True)])
    nearest = times[np.searchsorted(times, rows - 1e-6).clip(max=len(times) - 1)]
    return np.where(np.abs(nearest - rows) < 1e-6, nearest, rows)


def _scans(clocks: list[Floats], times: Floats) -> Floats:
    """A row ends before a tag would come twice, at a pause, or when it is as long as the fastest tag's step."""
    step = _fastest_step(clocks)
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

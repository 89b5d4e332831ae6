"""One stretch of a recording, and how its rows come to have one time each."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.tables.notes import Notes, counted
from edge_agent.tables.time.timeline import is_irregular

MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class Run:
    place: str
    names: list[str]
    units: dict[str, str]
    values: Floats
    times: Floats | None
    dated: bool  # False: the times count from some start of their own


def check_size(rows: int, columns: int, place: str) -> None:
    if rows * columns > MAX_CELLS:
        cause = f"{rows:,} rows of {columns:,} columns are over the limit of {MAX_CELLS:,} cells"
        raise UserError(place, cause, "Export fewer columns or a shorter time")


def empty_values(rows: int, columns: int, place: str, order: Literal["C", "F"] = "C") -> Floats:
    check_size(rows, columns, place)
    return np.full((rows, columns), np.nan, order=order)


def collapse(times: Floats, values: Floats) -> tuple[Floats, Floats, int]:
    """Sort by time and make one row of each time, the last value winning. Also counts the rows overruled."""
    if (np.diff(times) > 0).all():
        return times, values, 0
    order = np.argsort(times, kind="stable")
    distinct, rows = np.unique(times[order], return_inverse=True)
    merged = np.full((len(distinct), values.shape[1]), np.nan)
    overruled = np.zeros(len(times), bool)
    for target, source in zip(merged.T, values.T, strict=True):
        column = source[order]
        known = np.flatnonzero(~np.isnan(column))
        last = known[np.diff(rows[known], append=-1) != 0]
        target[rows[last]] = column[last]
        overruled[known] |= target[rows[known]] != column[known]
    return distinct, merged, int(overruled.sum())


def one_row_per_time(run: Run, times: Floats, notes: Notes) -> Run:
    if back := int((np.diff(times) < 0).sum()):
        notes.add(f"Sorted {run.place} by time: it steps back {counted(back, 'time')}.")
    distinct, values, overruled = collapse(times, run.values)
    if not back and len(distinct) < 0.8 * len(times) and overruled and (spread := _spread(times)) is not None:
        notes.add("The times are coarser than the rows, so rows that share a time were spaced evenly after it.")
        return replace(run, times=spread)
    if overruled > max(3, len(times) / 3) and not is_irregular(distinct):
        cause = f"{overruled:,} of {len(times):,} rows repeat a time with other values"
        cure = "Export one machine or run to a file, or ignore the times with --time-column none and give --period"
        raise UserError(run.place, cause, cure)
    if 0 < back < len(times) / 10 and _jumps(values) > 5 * _jumps(run.values):
        cause = f"the time starts again {counted(back, 'time')}, with values unlike those that it had the first time"
        raise UserError(run.place, cause, "Export each tag or machine to a file of its own, or name it in a column")
    if repeats := len(times) - len(distinct):
        differ = f"; where values differ ({counted(overruled, 'row')}), the last is kept" if overruled else ""
        notes.add(f"Merged {counted(repeats, 'row')} of {run.place} into others of the same time{differ}.")
    return replace(run, times=distinct, values=values)


def _jumps(values: Floats) -> float:
    """How far values move from row to row. Sorting two recordings into one another multiplies it."""
    return float(np.nansum(np.abs(np.diff(values, axis=0))))


def _spread(times: Floats) -> Floats | None:
    """Excel saves 10:05:20 as 10:05, and a fast logger may write whole seconds."""
    distinct, starts, counts = np.unique(times, return_index=True, return_counts=True)
    tick = next((tick for tick in (60, 1) if not (distinct % tick).any()), None)
    if tick is None or len(distinct) < 2 or np.median(np.diff(distinct)) != tick:
        return None
    # The first and last ticks are usually caught in part.
    usual = np.median(counts[1:-1]) if len(counts) > 2 else counts.max()
    slots = counts.astype(float)
    slots[[0, -1]] = np.maximum(slots[[0, -1]], usual)
    position = np.arange(len(times), dtype=float) - np.repeat(starts, counts)
    position[: counts[0]] += slots[0] - counts[0]
    return times + np.round(position * tick / np.repeat(slots, counts), 6)

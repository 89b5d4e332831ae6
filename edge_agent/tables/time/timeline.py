"""A sequence of clock readings into true times: newest first, midnight, and daylight saving."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.errors import UserError
from edge_agent.tables.cells.dates import DAY
from edge_agent.tables.notes import Notes
from edge_agent.tables.table import instant

HOUR = 3600
Place = Callable[[int], str]  # of a row
_ZONE_CURE = "Give the zone with --timezone, such as Europe/Berlin (or UTC, if the clock was only corrected)"


def usual_step(times: Floats) -> float:
    """The median step between rising times, as the round number that jitter hides; 0 if there is none."""
    steps = np.diff(times)
    steps = np.sort(steps[steps > 0])
    if not len(steps):
        return 0
    median = float(steps[(len(steps) - 1) // 2])
    jitter = min(float(np.abs(steps - median).mean()), float(np.quantile(np.abs(steps - median), 0.75)), median / 200)
    rounded = (round(median, digits) for digits in range(7))
    return next((step for step in rounded if step and abs(step - median) <= jitter + 5e-7), median)


def is_irregular(times: Floats) -> bool:
    steps, step = np.diff(times), usual_step(times)
    return bool(len(steps) > 20 and np.mean((steps > step / 2) & (steps < step * 2)) < 0.35)


def is_newest_first(seconds: Floats) -> bool:
    steps = np.diff(seconds)
    return bool((steps < 0).sum() > (steps > 0).sum())


def unwrap(seconds: Floats, wrap_s: int, place: Place) -> Floats:
    """Carry a time of day across midnight."""
    steps = np.diff(seconds)
    if wrap_s == DAY:
        _refuse_twelve_hours(seconds, place)
    if not wrap_s or seconds.max() > wrap_s:
        return seconds
    # A step back of a few rows is a slip; from 17:00 to 08:00 it is the next day.
    wraps = steps < -min(wrap_s / 2, max(wrap_s / 20, 3 * usual_step(seconds)))
    return seconds + wrap_s * np.concatenate([[0], np.cumsum(wraps)])


def to_utc(seconds: Floats, zoned: Mask, zone: ZoneInfo | None, place: Place, notes: Notes) -> Floats:
    if zoned.all():
        return seconds
    _refuse_twelve_hours(seconds, place)
    if zone:
        utc = seconds.copy()
        utc[~zoned] = _localise(seconds[~zoned], zone, lambda row: place(int(np.flatnonzero(~zoned)[row])))
        return utc
    if zoned.any():
        cause = "this time has no zone, though others have one"
        raise UserError(
            place(int(zoned.argmin())), cause, "Give its zone with --timezone, such as Europe/Berlin or UTC"
        )
    _check_clock_changes(seconds, place, notes)
    notes.add("The times name no zone and are taken as UTC; --timezone names one.")
    return seconds


def _refuse_twelve_hours(seconds: Floats, place: Place) -> None:
    hours = seconds % DAY // HOUR
    back = (hours[:-1] == 12) & (hours[1:] == 1) & (np.diff(seconds) < 0)
    if back.any() and hours.min() >= 1 and hours.max() <= 12 and (np.diff(seconds) < 0).mean() < 0.2:
        cause = "the time goes from 12 back to 1 with no am or pm"
        raise UserError(place(int(back.argmax()) + 1), cause, "Export it with a 24-hour clock")


def _check_clock_changes(seconds: Floats, place: Place, notes: Notes) -> None:
    """Look for a jump of one hour in the small hours of a weekend in spring or autumn."""
    step, steps = usual_step(seconds), np.diff(seconds)
    near = (np.abs(np.abs(steps - step) - HOUR) <= min(step, HOUR / 4) + 60) & (seconds[:-1] % DAY < 4 * HOUR)
    for row in np.flatnonzero(near).tolist():
        when = instant(seconds[row])
        if when.month in (3, 4, 9, 10, 11) and when.weekday() == 6:
            if steps[row] <= 0:
                raise UserError(place(row + 1), "an hour comes twice, as when daylight saving ends", _ZONE_CURE)
            notes.add(f"An hour is missing at {place(row + 1)}. If daylight saving began there, give --timezone.")


def _localise(seconds: Floats, zone: ZoneInfo, place: Place) -> Floats:
    whole = np.floor(seconds).astype(np.int64)
    wall = pd.DatetimeIndex(whole.astype("datetime64[s]"))
    folds = [wall.tz_localize(zone, ambiguous=np.full(len(wall), dst), nonexistent="NaT") for dst in (True, False)]
    if (skipped := folds[0].isna()).any():
        row = int(skipped.argmax())
        cause = f"{wall[row]} does not exist in {zone}, whose clocks skip that hour"
        raise UserError(
            place(row), cause, "If the logger ignores daylight saving, give a fixed --timezone: Etc/GMT-1 is UTC+1"
        )
    first, second = np.sort([seconds + (fold.asi8 - whole) for fold in folds], axis=0)
    twice = np.flatnonzero(first != second)
    for rows in np.split(twice, np.flatnonzero(np.abs(np.diff(seconds[twice])) > DAY) + 1) if len(twice) else ():
        steps = np.diff(seconds[rows], prepend=-np.inf)
        if (steps < 0).any():
            later = rows[steps.argmin() :]
        elif (steps == 0).sum() >= len(rows) // 2 > 0:  # hourly, or sorted by the local time
            later = rows[steps == 0]
        else:  # only one pass is in the file: the second, if the file starts with it
            later = rows if rows[0] == 0 else rows[:0]
        first[later] = second[later]
    return first

"""Times written as numbers: elapsed, Unix, spreadsheet serials, or 20240310100500."""

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.dates import DAY, Timestamps, midnight
from edge_agent.tables.names import fold, unit_seconds

_UNIX_RANGE = (3e8, 4.2e9)  # 1979 to 2103
_SERIAL_RANGE = (25569, 73051)  # 1970 to 2100
_SERIAL_1970 = 25569
# Other counts from an epoch: their number at 1970, seconds to the unit, and whether they are UTC.
_EPOCHS = {
    ".NET ticks": (621355968e9, 1e-7, False),
    "Windows file times": (116444736e9, 1e-7, True),
    "MATLAB date numbers": (719529, DAY, False),
    "Julian dates": (2440587.5, DAY, True),
}
_EPOCH_RANGE = (9e8, 2.5e9)  # 1998 to 2049


def unix_unit(values: Floats) -> float | None:
    middle = np.nanmedian(values)
    return next((size for size in (1, 1e-3, 1e-6, 1e-9) if _UNIX_RANGE[0] < middle * size < _UNIX_RANGE[1]), None)


def numeric_stamps(values: Floats, header: str, place: str, stated: str | None) -> tuple[Timestamps, str]:
    """The times, and how they were taken, to follow the words "read as"."""
    middle = float(np.nanmedian(values))
    unit = unit_seconds(stated or header)
    if stated == "excel" or (stated is None and unit is None and _is_serial(values, header, place)):
        dated = middle > 366
        return Timestamps(
            {"": _serial_seconds(values - _SERIAL_1970 * dated)}, dated, wrap_s=DAY * (not dated)
        ), "spreadsheet times"
    if stated is None and unit is None and (packed := _unpack(values, middle)) is not None:
        return Timestamps({"": packed}, dated=True), "year, month, day and time in one number"
    if stated is None and unit is None and _is_packed_clock(values):
        return Timestamps(
            {"": packed_clock(values)}, dated=False, wrap_s=DAY
        ), "hours, minutes and seconds in one number"
    for kind, (origin, tick, utc) in _EPOCHS.items() if stated is None and unit is None else ():
        counted_on = tick < 1 or not _whole(values[np.isfinite(values)], 0.001, 1e-8)  # not seconds since a start
        if counted_on and _EPOCH_RANGE[0] < (middle - origin) * tick < _EPOCH_RANGE[1]:
            seconds = np.round((values - origin) * tick, 3) if tick < 1 else _serial_seconds(values - origin, 1e-9)
            return Timestamps({"": seconds}, dated=True, zoned=np.array([utc])), kind
    size = unix_unit(values)
    if size and unit in (None, size) and (size == 1 or unit is None or middle * size > 1e9):
        return Timestamps({"": np.round(values / round(1 / size), 6)}, dated=True, zoned=np.ones(1, bool)), "Unix time"
    name = {1e-9: "nanoseconds", 1e-6: "microseconds", 1e-3: "milliseconds", 60: "minutes", 3600: "hours", DAY: "days"}
    taken = f"elapsed {name.get(unit or 1, 'seconds')}" + ("" if unit else " (--time-format names another unit)")
    return Timestamps({"": np.round(values * (unit or 1), 6)}, dated=False), taken


def _is_serial(values: Floats, header: str, place: str) -> bool:
    known = values[np.isfinite(values)]
    round_numbers = np.allclose(known, np.round(known, 2), rtol=0, atol=1e-9)
    if known.min() >= 0 and known.max() < 1:  # a time of day, or less than a second
        return not np.allclose(known, np.round(known, 6), rtol=0, atol=1e-12) and _whole(known * DAY, 1, 1e-3)
    if not (_SERIAL_RANGE[0] < known.min() and known.max() < _SERIAL_RANGE[1]):
        return False
    if round_numbers and not vocabulary.DATE.search(fold(header)):
        cause = f"{known[0]:g} could be a spreadsheet's date or a number of seconds"
        raise UserError(place, cause, "Give --time-format excel or --time-format s")
    return True


def _serial_seconds(days: Floats, noise: float = 2e-11) -> Floats:
    """Undo the rounding of a serial: 45361.42014 is 10:05:00, not 10:05:00.096."""
    known = days[np.isfinite(days)]
    decimals = next((count for count in range(10) if _whole(known, 10.0**-count, noise)), 10)
    error = 0.51 * DAY * 10.0**-decimals + max(1e-5, noise * DAY)
    size = next((size for size in (60, 1) if _whole(known * DAY, size, error)), None)
    return np.round(days * DAY / size) * size if size else np.round(days * DAY, 3)


def _whole(values: Floats, size: float, tolerance: float) -> bool:
    return bool((np.abs(values - np.round(values / size) * size) <= tolerance).all())


def _unpack(values: Floats, middle: float) -> Floats | None:
    for clock_digits in (0, 4, 6):
        if 19700101 <= middle / 10**clock_digits < 21000101:
            date, clock = np.divmod(values, 10**clock_digits)
            seconds = midnight(date)
            seconds += packed_clock(clock * 10 ** (6 - clock_digits))
            if np.isfinite(seconds).sum() == np.isfinite(values).sum():
                return seconds
    return None


def _is_packed_clock(values: Floats) -> bool:
    """100550, 100600, 100610 is steadier as a time of day than as a count."""
    known = values[np.isfinite(values)]
    seconds = packed_clock(known)
    possible = len(known) > 12 and np.isfinite(seconds).all() and _whole(known, 1, 0)
    return bool(possible and len(np.unique(np.diff(seconds))) < len(np.unique(np.diff(known))))


def packed_clock(values: Floats) -> Floats:
    """Seconds since midnight in numbers such as 100500."""
    hours, minutes, seconds = values // 10000, values // 100 % 100, values % 100
    return np.where((hours <= 24) & (minutes < 60) & (seconds < 60), hours * 3600 + minutes * 60 + seconds, np.nan)

"""Dates and times written as text, in any spelling.

A column has few spellings ("00/00/0000 0:00 pm"), so each is understood once and its digits are read as arrays. That is
over ten times as fast as a strptime format in pandas, which is left the calendar.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Mask
from edge_agent.tables import vocabulary

DAY = 86400
ORDERS = ("dmy", "mdy", "ymd")
CharacterSpan = tuple[int, int]
Positions = NDArray[np.int64]
_ZEROED = str.maketrans("123456789", "0" * 9)
_OFFSET = re.compile(r"(?:(?<=[0 m])|(?<=utc)|(?<=gmt))([-+])(00?):?(00)?(?: ?[a-z]{3,4}| ?[(\[][^0]*[)\]])?\)?$")
_CLOCK = re.compile(r"(?<!0)(0+):(00?)(?::(00?))?(?:[.,:](0+))?(?![0:])")
_MERIDIEM = re.compile(r"\b([ap])\. ?m\b\.?|(?<=0)([ap])\.m\.")
_WEEKDAY = re.compile(r"(?:星期|周)[一二三四五六日天]|\([月火水木金土日]\)")
_WORD = re.compile(r"[年月日时時分秒년월일]|[^\W\d_年月日时時分秒년월일]+")


@dataclass(frozen=True)
class DateFormat:
    """Where the fields of one spelling stand."""

    date: tuple[CharacterSpan, ...]  # none, three, or day and year beside a month's name
    month: int
    clock: tuple[CharacterSpan, ...]  # hours, minutes, seconds, fraction; as many as there are
    afternoon: bool | None
    offset: tuple[CharacterSpan, ...]  # hours, minutes
    offset_sign: int
    zone_hours: int | None
    dotted: bool
    colon_fraction: bool  # 10:05:00:20, where 20 may be a count of milliseconds

    @property
    def orders(self) -> tuple[str, ...]:
        """The date orders that the spelling leaves open; none if it fixes the order."""
        if len(self.date) < 3 or _width(self.date[0]) == 4:
            return ()
        return ORDERS[:2] if _width(self.date[2]) == 4 else ORDERS


@dataclass
class Timestamps:
    """A column of times, before the date order and the zone are settled."""

    by_order: dict[str, Floats]  # date order ("" if there is no doubt) -> seconds; NaN where unreadable
    dated: bool
    zoned: Mask = field(default_factory=lambda: np.zeros(1, bool))  # rows that are UTC already
    wrap_s: int = 0  # a time of day starts again after this long
    customary: str = ""  # the order that this spelling always has
    east_s: int = 0  # the offset from UTC that the first row names

    @property
    def readable(self) -> Mask:
        return np.any([np.isfinite(seconds) for seconds in self.by_order.values()], axis=0)


def date_format_of(cell: str) -> DateFormat | None:
    return _understand(unicodedata.normalize("NFKC", cell).translate(_ZEROED))


def parse_dates(cells: Sequence[str], minutes_first: bool = False) -> Timestamps:
    """`minutes_first` reads 05:30 as minutes and seconds."""
    text = unicodedata.normalize("NFKC", "\0".join(cells))
    digits = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
    groups, starts = _by_spelling(text.translate(_ZEROED), len(cells))
    shaped = [(shape, rows) for spelling, rows in groups.items() if (shape := _understand(spelling))]
    dated = any(shape.date for shape, _ in shaped[:1]) or sum(len(r) for s, r in shaped if s.date) > len(cells) / 2
    shaped = sorted(((s, rows) for s, rows in shaped if bool(s.date) == dated), key=lambda group: -len(group[1]))
    orders = next((shape.orders for shape, _ in shaped if shape.orders), ("",))
    if shaped and shaped[0][0].afternoon is not None and not shaped[0][0].dotted:
        orders = tuple(sorted(orders, key=lambda order: order != "mdy"))  # the likelier first
    stamps = Timestamps({order: np.full(len(cells), np.nan) for order in orders}, dated, np.zeros(len(cells), bool))
    has_millis = any(shape.colon_fraction and _width(shape.clock[3]) == 3 for shape, _ in shaped)
    for shape, rows in shaped:
        spans, at = (shape.date, shape.clock, shape.offset), starts[rows]
        date, clock, offset = ([_integers(digits, at, span) for span in part] for part in spans)
        whole, fraction, wrap_s = _time_of_day(shape, clock, minutes_first)
        if has_millis and shape.colon_fraction:
            fraction = clock[3] / 1000
        if offset or shape.zone_hours is not None:
            stamps.zoned[rows] = True
            east = sum(part * size for part, size in zip(offset, (3600, 60), strict=False)) * shape.offset_sign
            east = east if offset else 3600 * (shape.zone_hours or 0)
            whole, stamps.east_s = whole - east, stamps.east_s or int(np.ravel(east)[0])
        for order, seconds in stamps.by_order.items():
            seconds[rows] = (_midnight(shape, date, order) + whole if dated else whole) + fraction
        stamps.wrap_s = 0 if dated else stamps.wrap_s or wrap_s
        if shape.dotted and shape.orders:
            stamps.customary = "dmy"
    if shaped and shaped[0][0].dotted and not shaped[0][0].clock and stamps.readable.mean() < 0.9:
        as_clock = parse_dates([cell.replace(".", ":") for cell in cells])  # 10.05.00, as Finns and Italians write
        if np.mean(as_clock.by_order[""] < DAY) > 0.9:
            return as_clock
    return stamps


def midnight(dates: Floats) -> Floats:
    """Seconds since 1970 of dates such as 20240315; NaN for one that does not exist."""
    codes, distinct = pd.factorize(np.where((dates > 1899_00_00) & (dates < 2201_00_00), dates, 0).astype(np.int64))
    return unix_seconds(pd.to_datetime(distinct.astype(str), format="%Y%m%d", errors="coerce"))[codes]


def unix_seconds(times: pd.DatetimeIndex) -> Floats:
    return np.where(times.isna(), np.nan, times.as_unit("us").asi8 / 1e6)


def _by_spelling(zeroed: str, count: int) -> tuple[dict[str, Positions], Positions]:
    """The rows of each spelling, and where each row starts in the text."""
    first = zeroed[: zeroed.find("\0") + 1]
    if (
        first
        and len(zeroed) + 1 == len(first) * count
        and zeroed.count(first) == count - 1
        and zeroed.endswith(first[:-1])
    ):
        return {first[:-1]: np.arange(count)}, np.arange(count) * len(first)
    codes, spellings = pd.factorize(np.array(zeroed.split("\0"), object))
    lengths = np.array([len(spelling) + 1 for spelling in spellings])[codes]
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(spellings, rows, strict=True)), np.cumsum(lengths) - lengths


def _width(span: CharacterSpan) -> int:
    return span[1] - span[0]


def _integers(digits: NDArray[np.uint8], starts: Positions, span: CharacterSpan) -> Floats:
    total = np.zeros(len(starts))
    for position in range(*span):
        total *= 10
        total += digits[position:].take(starts) - ord("0")
    return total


def _midnight(shape: DateFormat, date: list[Floats], order: str) -> Floats:
    if shape.month:
        day, year = reversed(date) if _width(shape.date[0]) == 4 else date
        month = np.full(len(day), float(shape.month))
    else:
        year, month, day = (date[(order if shape.orders else "ymd").index(part)] for part in "ymd")
    return midnight(np.where(year < 100, year + np.where(year < 70, 2000, 1900), year) * 10000 + month * 100 + day)


def _time_of_day(shape: DateFormat, clock: list[Floats], minutes_first: bool) -> tuple[Floats, Floats, int]:
    """Whole seconds, their fraction, and the time after which such a clock wraps."""
    zero = np.zeros(1)
    hours, minutes, seconds, fraction = (*clock, zero, zero, zero, zero)[:4]
    if len(clock) == 4:
        fraction = (fraction / 10.0 ** _width(shape.clock[3])).round(6)
    no_seconds = len(clock) == 4 and not _width(shape.clock[2])  # 05:30.2, as Excel shortens a time with a fraction
    if not shape.date and (no_seconds or (minutes_first and len(clock) == 2)):
        return np.where(minutes < 60, hours * 60 + minutes, np.nan), fraction, 3600
    valid = (minutes < 60) & (seconds <= 60) & ((hours <= 24) | (not shape.date))
    if shape.afternoon is not None:
        hours = np.where(hours > 12, hours, hours % 12 + 12 * shape.afternoon)
    return np.where(valid, hours * 3600 + minutes * 60 + seconds, np.nan), fraction, DAY


@lru_cache(maxsize=4096)
def _understand(spelling: str) -> DateFormat | None:
    text = _WEEKDAY.sub(lambda match: " " * len(match[0]), spelling.lower().rstrip(" \t\"'"))
    if "0" not in text or len(spelling.lower()) != len(spelling) or len(text) > 80:
        return None
    text = _MERIDIEM.sub(lambda match: f"{match[1] or match[2]}m".ljust(len(match[0])), text)
    offset = _OFFSET.search(text)
    if offset and not re.search(r"0:0|t0000", text[: offset.start()]):
        offset = None  # the tail of 2024-03-10
    text = text[: offset.start()] if offset else text
    month, afternoon, zone_hours = 0, None, None
    for word in _WORD.findall(text):
        if word in vocabulary.MONTHS:
            month = vocabulary.MONTHS[word]
        elif word in vocabulary.MORNING or word in vocabulary.AFTERNOON:
            afternoon = word in vocabulary.AFTERNOON
        elif word in vocabulary.ZONE_HOURS:
            zone_hours = vocabulary.ZONE_HOURS[word]
        elif word not in vocabulary.FILLERS:
            return None
    if (fields := _fields(text, 2 if month else 3)) is None:
        return None
    date, clock = fields
    sign = -1 if offset and offset[1] == "-" else 1
    dotted = bool(date) and text[date[0][1] : date[0][1] + 1] == "."
    colon_fraction = len(clock) == 4 and text[clock[3][0] - 1] == ":" and _width(clock[3]) <= 3
    return DateFormat(date, month, clock, afternoon, _spans(offset, 2), sign, zone_hours, dotted, colon_fraction)


def _spans(match: re.Match[str] | None, first: int) -> tuple[CharacterSpan, ...]:
    return tuple(map(match.span, range(first, (match.lastindex or 0) + 1))) if match else ()


def _fields(text: str, date_fields: int) -> tuple[tuple[CharacterSpan, ...], tuple[CharacterSpan, ...]] | None:
    """The spans of the date and of the clock."""
    colons = _CLOCK.search(text)
    clock = _spans(colons, 1)
    if colons:
        text = text[: colons.start()] + " " * len(colons[0]) + text[colons.end() :]
    runs = [match.span() for match in re.finditer("0+", text)]
    if not runs:
        return ((), clock) if date_fields == 3 else None
    if _width(runs[0]) in (8, 12, 14) and (colons or re.fullmatch(r" *0{8}[t_ -]0{4}(00([.,]0+)?)?z?", text)):
        start = runs[0][0]  # 20240310T100500
        runs = [
            (start, start + 4),
            *(pair for run in [(start + 4, runs[0][1]), *runs[1:2]] for pair in _pairs(run)),
            *runs[2:],
        ]
    elif not colons and date_fields == 3 and not re.search(r"0(?:([-/._])|\. )0+(?(1)\1|\. )0|0 ?[年년]", text):
        return None
    date, rest = tuple(runs[:date_fields]), tuple(runs[date_fields:])
    widths = [_width(span) for span in date]
    year_fits = widths[0] == 4 or widths[-1] in (2, 4)
    if len(date) < date_fields or not year_fits or sorted(widths)[-2] > 2 or max(widths) not in (2, 4):
        return None
    if rest and (colons or len(rest) > 4 or any(_width(span) > 2 for span in rest[:3])):
        return None
    if len(rest) == 1 and not re.search("[t时時시]|[ap]m", text):
        return None  # an address such as 10.10.10.10
    return date, clock or rest


def _pairs(span: CharacterSpan) -> list[CharacterSpan]:
    return [(start, start + 2) for start in range(span[0], span[1], 2)]

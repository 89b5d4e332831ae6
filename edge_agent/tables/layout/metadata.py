"""What the lines around the names say of the recording: its step, its start and whose it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from edge_agent.tables import vocabulary
from edge_agent.tables.cells.dates import date_format_of
from edge_agent.tables.cells.kinds import CellKind, Cells, is_names, kind_of
from edge_agent.tables.cells.numbers import parse_number
from edge_agent.tables.names import fold, unit_seconds

_KEY_AND_VALUE = re.compile(r"[#/*;%' ]*(?:\d+\.)?([^\W\d][^:=]*?)\s*(?:[:=]+\s*(.*))?")
_DELIMITER = re.compile(r" *(?:[\t;]|(?<=[^\W\d]),) *")
_UNIT_IN_KEY = re.compile(r"(.*?)(?: ?[(\[](.*)[)\]]| in (\w+)| (m?s|sec|min|k?hz))?")
_QUANTITY = re.compile(r"(\+?[\d.,]+(?:e[-+]?\d+)?) ?[(\[]?([^\d()\[\]]*)[)\]]?")
_RATE = re.compile(r"(k?)(?:hz|sps|(?:s|sa|samples?|scans?|1) ?(?:/|per) ?s(?:ec(?:ond)?)?)")


class Step(NamedTuple):
    key: str
    number: float
    unit: str  # as written; "" if none is
    seconds: float | None  # None if the unit is not known


@dataclass(frozen=True)
class Metadata:
    steps: tuple[Step, ...] = ()  # each different one
    start: str = ""  # a date with a time of day
    offset_s: float = 0  # where the time axis begins
    owner: tuple[str, str] | None = None  # such as ("machine", "lathe 1")


def key_of(cell: str) -> str:
    """ "// Sample_Rate:" as "sample rate"; "" for a cell that is no key."""
    match = _KEY_AND_VALUE.fullmatch(cell)
    return fold(match[1].replace("_", " ")) if match else ""


def read_settings(rows: list[Cells], kinds: list[CellKind], decimal: str | None) -> Metadata:
    steps: dict[object, Step] = {}
    starts, dates, offset_s, owner, of_time = list[str](), list[str](), 0.0, None, True
    for key, values in _settings(rows, kinds):
        name, *units = _UNIT_IN_KEY.fullmatch(key).groups("")  # type: ignore[union-attr]
        if vocabulary.STEP.fullmatch(name):
            for step in _steps(name, "".join(units), values, decimal):
                steps.setdefault(round(step.seconds, 9) if step.seconds else step, step)
        elif vocabulary.START.fullmatch(name):
            starts += values
        elif vocabulary.PLAIN_TIME.fullmatch(name):
            dates = values + dates  # the nearest to the rows comes first
        elif name == "x0":
            offset_s = _number(values[0], decimal) or 0
        elif name == "x dimension":
            of_time = fold(values[0]) == "time"
        elif vocabulary.MACHINE.fullmatch(name) or vocabulary.TAG.fullmatch(name):
            owner = owner if owner and name == "name" else (name, values[0])
    # A bare date may be that of the export, unless the file gives its times as a start and a step.
    start = _instant(starts + dates if steps else starts)
    return Metadata(tuple(steps.values()) if of_time else (), start, offset_s, owner)


def _settings(rows: list[Cells], kinds: list[CellKind]) -> Iterator[tuple[str, Cells]]:
    """A value stands in its key's cell, to the right of it, or below it."""
    # Settings may have another separator than the data.
    rows = [_DELIMITER.split(row[0]) if len(row) == 1 else row for row in rows]
    for row in rows:
        for column, cell in enumerate(row):
            if (match := _KEY_AND_VALUE.fullmatch(cell)) and (column < 8 or cell == row[0]):
                # One value for each channel: those of empty channels mean nothing.
                cells = zip(row[column + 1 :], kinds[column + 1 :], strict=False)
                per_channel = [value for value, kind in cells if kind is CellKind.NUMBER]
                all_numbers = all(parse_number(value) for value in row[column + 1 :] if value)
                right = per_channel if all_numbers and any(per_channel) and len(row) > 2 else row[column + 1 :]
                if values := [value for value in (match[2], *right) if value]:
                    yield key_of(cell), values
    for upper, lower in pairwise(rows):
        if len(upper) > 2 and is_names(upper):
            for key, value in zip(upper[1:], lower[1:], strict=False):
                if kind_of(value) in (CellKind.NUMBER, CellKind.TIME):
                    yield key_of(key), [value]


def _steps(key: str, unit_in_key: str, values: Cells, decimal: str | None) -> Iterator[Step]:
    for value, following in zip(map(fold, values), [*map(fold, values[1:]), ""], strict=True):
        if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)", value):
            number, unit = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]), "s"
        elif match := _QUANTITY.fullmatch(value):
            beside = following if following.strip("()[]").replace("/", "").isalpha() and len(following) < 10 else ""
            number, unit = _number(match[1], decimal) or 0, match[2].strip() or unit_in_key or beside.strip("()[]")
        else:
            return
        if number:
            size = unit_seconds(unit) if unit else 1 if vocabulary.STEP_IN_SECONDS.fullmatch(key) else None
            rate = _RATE.fullmatch(unit)
            seconds = 1 / number / (1000 if rate[1] else 1) if rate else None if "/" in unit else size and size * number
            yield Step(key, number, unit, seconds)


def _number(text: str, decimal: str | None) -> float | None:
    if not (number := parse_number(text)):
        return None
    if number.point == number.comma or (mark := number.mark or decimal or ("." if "." in text else None)) == ".":
        return number.point
    return number.comma if mark else None


def _instant(cells: Cells) -> str:
    spelt = [(cell, spelling) for cell in cells if (spelling := date_format_of(cell))]
    date, has_clock = next(((cell, bool(spelling.clock)) for cell, spelling in spelt if spelling.date), ("", False))
    clock = next((cell for cell, spelling in spelt if not spelling.date), "")
    return date if has_clock else f"{date} {clock}" if date and clock else ""

"""Single lines: their cells, and the kind of each."""

import csv
import re
from collections import Counter
from enum import Enum, auto
from functools import lru_cache

from edge_agent.tables import vocabulary
from edge_agent.tables.cells.dates import date_format_of
from edge_agent.tables.cells.numbers import means_no_reading, parse_number
from edge_agent.tables.names import fold

Cells = list[str]


class CellKind(Enum):
    BLANK = auto()
    NUMBER = auto()
    TIME = auto()
    TEXT = auto()


def split_line(line: str, separator: str) -> Cells:
    try:
        text = line.strip().replace("\t", " ") if separator == " " else line
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # a cell too long to be one
        return []


@lru_cache(maxsize=8192)
def kind_of(cell: str) -> CellKind:
    if means_no_reading(cell):
        return CellKind.BLANK
    if parse_number(cell) or fold(cell) in vocabulary.STATES:
        return CellKind.NUMBER
    return CellKind.TIME if date_format_of(cell) else CellKind.TEXT


def is_labelled(row: Cells) -> bool:
    """As a setting is: "Interval,10"."""
    return bool(row) and kind_of(row[0]) is CellKind.TEXT


def is_setting(row: Cells, kinds: list[CellKind]) -> bool:
    """It has a key where the rows of data have none. Two empty columns are room for settings beside the data."""
    if not is_labelled(row) or kinds[0] is CellKind.TEXT or kinds[:2] == [CellKind.BLANK] * 2:
        return False
    return not (kinds[0] is CellKind.NUMBER and re.fullmatch(r"\w[\w-]*\d", row[0]))  # part P11, before part 12


def is_names(row: Cells) -> bool:
    return sum(map(bool, row)) > 1 and all(kind_of(cell) is CellKind.TEXT for cell in row if cell)


def has_data(row: Cells, kinds: list[CellKind]) -> bool:
    wanted = CellKind.TIME if CellKind.TIME in kinds else CellKind.NUMBER
    return any(kind is wanted and kind_of(cell) is wanted for cell, kind in zip(row, kinds, strict=False))


def fits(row: Cells, kinds: list[CellKind]) -> bool:
    cells = Counter(kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind is CellKind.NUMBER)
    wide = len(row) > len(kinds) / 2 or CellKind.TIME in kinds
    timed = kinds[0] is CellKind.TIME
    return (
        has_data(row, kinds)
        and wide
        and not is_setting(row, kinds)
        and (timed or cells[CellKind.TEXT] <= cells[CellKind.NUMBER])
    )

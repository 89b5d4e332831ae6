"""Single lines: their cells, and the kind of each."""

import csv
import re
from collections import Counter
from enum import Enum, auto
from functools import lru_cache

from edge_agent.tables import words
from edge_agent.tables.cells.dates import spelling_of
from edge_agent.tables.cells.numbers import means_no_reading, parse_number
from edge_agent.tables.names import fold

Row = list[str]


class Kind(Enum):
    BLANK = auto()
    NUMBER = auto()
    TIME = auto()
    TEXT = auto()


def split_line(line: str, separator: str) -> Row:
    try:
        text = line.strip().replace("\t", " ") if separator == " " else line
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # a cell too long to be one
        return []


@lru_cache(maxsize=8192)
def kind_of(cell: str) -> Kind:
    if means_no_reading(cell):
        return Kind.BLANK
    if parse_number(cell) or fold(cell) in words.STATES:
        return Kind.NUMBER
    return Kind.TIME if spelling_of(cell) else Kind.TEXT


def is_labelled(row: Row) -> bool:
    """As a setting is: "Interval,10"."""
    return bool(row) and kind_of(row[0]) is Kind.TEXT


def is_setting(row: Row, kinds: list[Kind]) -> bool:
    """It has a key where the rows of data have none. Two empty columns are room for settings beside the data."""
    if not is_labelled(row) or kinds[0] is Kind.TEXT or kinds[:2] == [Kind.BLANK] * 2:
        return False
    return not (kinds[0] is Kind.NUMBER and re.fullmatch(r"\w[\w-]*\d", row[0]))  # part P11, before part 12


def is_names(row: Row) -> bool:
    return sum(map(bool, row)) > 1 and all(kind_of(cell) is Kind.TEXT for cell in row if cell)


def has_data(row: Row, kinds: list[Kind]) -> bool:
    wanted = Kind.TIME if Kind.TIME in kinds else Kind.NUMBER
    return any(kind is wanted and kind_of(cell) is wanted for cell, kind in zip(row, kinds, strict=False))


def fits(row: Row, kinds: list[Kind]) -> bool:
    cells = Counter(kind_of(cell) for cell, kind in zip(row, kinds, strict=False) if kind is Kind.NUMBER)
    wide = len(row) > len(kinds) / 2 or Kind.TIME in kinds
    timed = kinds[0] is Kind.TIME
    return (
        has_data(row, kinds)
        and wide
        and not is_setting(row, kinds)
        and (timed or cells[Kind.TEXT] <= cells[Kind.NUMBER])
    )

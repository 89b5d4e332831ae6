"""Where the table stands in a sheet: its separator, its header and its first row of data."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from edge_agent.core.errors import UserError
from edge_agent.tables import words
from edge_agent.tables.names import fold, is_unit, split_unit
from edge_agent.tables.numbers import decimal_mark, means_no_reading, parse_number
from edge_agent.tables.options import ReadOptions
from edge_agent.tables.source import Sheet
from edge_agent.tables.stamps import shape_of

MAX_PREAMBLE_LINES = 2000
MAX_COLUMNS = 5000
_SAMPLE_LINES = 120
_HEADER_LINES = 12  # names, units, descriptions and the like, above the first row of data
Row = list[str]


class Kind(Enum):
    BLANK = auto()
    NUMBER = auto()
    STAMP = auto()
    TEXT = auto()


class NoTable(UserError):
    """A sheet of notes, or an empty one."""


@dataclass(frozen=True)
class Layout:
    separator: str
    names: Row  # "" where the header has none
    units: Row
    kinds: list[Kind]
    header_line: int  # from 1; 0 if there is no header
    first_line: int
    offset: int  # of the first line of data in the text
    decimal: str | None  # the mark that the sample proves


def find_layout(sheet: Sheet, options: ReadOptions) -> Layout:
    top = _top_lines(sheet.text, MAX_PREAMBLE_LINES + (options.header_line or 0))
    lines = _sample(sheet.text, top, options.header_line or 0)
    separator = "\t" if sheet.from_workbook else _separator(lines, top)
    sample = _data_rows([split_line(line, separator) for line in lines])
    if not sample:
        cause = "has no rows of numbers" if sheet.text.strip() else "is empty"
        raise NoTable(sheet.place, cause, "Export it again, with a row of values for each time")
    if max(map(len, sample)) > MAX_COLUMNS:
        raise UserError(sheet.place, f"has over {MAX_COLUMNS} columns", "Export fewer, with one row for each time")
    kinds = _column_kinds(sample)
    if options.header_line is None:
        above = _lines_above_data(sheet, top, separator, kinds)
        header = _header(above, kinds)
    elif 0 <= options.header_line < len(top):
        above = [split_line(line, separator) for line in top[: options.header_line]]
        header = options.header_line
    else:
        raise UserError(sheet.place, f"has no data below line {options.header_line}", "Correct --header-line")
    first = header if header else len(above)
    while first < len(top) - 1 and not _has_data(split_line(top[first], separator), kinds):
        first += 1
    names, units = _labels([split_line(line, separator) for line in top[:first]], header, kinds)
    names, units = _align(sheet.at(header), names, units, kinds, separator)
    decimal = decimal_mark(parse_number(cell) for row in sample for cell in row[:100])
    if header and separator == ",":
        _refuse_split_numbers(sheet.at(header), sample, names, decimal)
    offset = sum(len(line) + 1 for line in top[:first])
    width = max(len(names), len(kinds))
    names, units = (labels + [""] * (width - len(labels)) for labels in (names, units))
    kinds += [Kind.BLANK] * (width - len(kinds))
    return Layout(separator, names, units, kinds, header, sheet.text.count("\n", 0, offset) + 1, offset, decimal)


def split_line(line: str, separator: str) -> Row:
    try:
        text = line.strip().replace("\t", " ") if separator == " " else line
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:  # a cell too long to be one
        return []


@lru_cache(maxsize=8192)
def _kind(cell: str) -> Kind:
    if means_no_reading(cell):
        return Kind.BLANK
    if parse_number(cell) or fold(cell) in words.STATES:
        return Kind.NUMBER
    return Kind.STAMP if shape_of(cell) else Kind.TEXT


def _top_lines(text: str, count: int) -> list[str]:
    """The first lines. A quoted name that wraps is joined, which keeps every offset."""
    end = 0
    for _ in range(count):
        end = text.find("\n", end) + 1 or len(text)
    wrapped = re.compile(r'(?<![^\n,;\t])"[^"\n,;\t]+(?:\n[^"\n,;\t]+){1,3}"(?![^\n,;\t])')
    return wrapped.sub(lambda match: match[0].replace("\n", " "), text[:end]).split("\n")


def _sample(text: str, top: list[str], skip: int) -> list[str]:
    """Lines from all over the sheet, in order."""
    if sum(map(len, top)) + len(top) >= len(text):
        lines = [line for line in top[skip:] if line.strip(" \t,;")]
        return lines[:: max(1, len(lines) // _SAMPLE_LINES)]
    starts = dict.fromkeys(text.find("\n", at) + 1 for at in range(0, len(text), len(text) // _SAMPLE_LINES + 1))
    return [text[start : text.find("\n", start)] for start in starts if start]


def _separator(lines: list[str], top: list[str]) -> str:
    """The one that leaves the most text in cells that are numbers or times."""
    lower = lines[len(lines) // 2 :]
    lower = lower[:: max(1, len(lower) // 20)]

    def understood(separator: str) -> int:
        rows = [row for line in lower if len(row := split_line(line, separator)) > 1]
        values = (cell for row in rows for cell in row if _kind(cell) in (Kind.NUMBER, Kind.STAMP))
        return sum(len(cell) + 1 for cell in values)

    best = max("\t;,| ", key=understood)
    whole = [line for line in lower if _kind(line) is Kind.NUMBER]
    if len(whole) > len(lower) / 2:  # 21,5 is one column unless the header is split too
        first = next((index for index, line in enumerate(top) if _kind(line) is Kind.NUMBER), 0)
        if first and not any(best in line for line in top[:first]):
            return ";"
    return best if understood(best) else ","


def _data_rows(rows: list[Row]) -> list[Row]:
    """The sampled rows that surely are data: low in the sheet, and timed if the sheet is."""
    rows = [row for row in rows if any(_kind(cell) in (Kind.NUMBER, Kind.STAMP) for cell in row)]
    rows = rows[len(rows) // 2 :] if len(rows) > 12 else rows
    timed = [row for row in rows if Kind.STAMP in (kinds := list(map(_kind, row))) and Kind.NUMBER in kinds]
    return timed if len(timed) >= len(rows) / 5 else rows


def _column_kinds(sample: list[Row]) -> list[Kind]:
    kinds = []
    for index in range(sorted(map(len, sample))[len(sample) // 2]):
        votes = Counter(_kind(row[index]) for row in sample if index < len(row))
        kinds.append(max((Kind.STAMP, Kind.NUMBER, Kind.TEXT), key=lambda kind: votes[kind]))
        if not votes[kinds[-1]]:
            kinds[-1] = Kind.BLANK
    return kinds


def _has_data(row: Row, kinds: list[Kind]) -> bool:
    wanted = Kind.STAMP if Kind.STAMP in kinds else Kind.NUMBER
    return any(kind is wanted and _kind(cell) is wanted for cell, kind in zip(row, kinds, strict=False))


def _fits(row: Row, kinds: list[Kind]) -> bool:
    cells = Counter(_kind(cell) for cell, kind in zip(row, kinds, strict=False) if kind is Kind.NUMBER)
    labelled = bool(row) and kinds[0] is not Kind.TEXT and _kind(row[0]) is Kind.TEXT  # "Interval,10" or "time,101"
    wide = len(row) > len(kinds) / 2 or Kind.STAMP in kinds
    timed = kinds[0] is Kind.STAMP
    return _has_data(row, kinds) and wide and not labelled and (timed or cells[Kind.TEXT] <= cells[Kind.NUMBER])


def _lines_above_data(sheet: Sheet, top: list[str], separator: str, kinds: list[Kind]) -> list[Row]:
    """Data starts at the first two rows in succession that look like the sample, or else at the last such row."""
    rows: list[Row] = []
    start, pending = None, False
    for index, line in enumerate(top):
        rows.append(row := split_line(line, separator))
        if any(row):
            fits = _fits(row, kinds)
            if fits and pending:
                break
            start, pending = index if fits else start, fits
    if start is None:
        cause = f"no table starts in the first {MAX_PREAMBLE_LINES} lines"
        raise NoTable(sheet.place, cause, "Give the line that names the columns with --header-line")
    return rows[:start]


def _header(above: list[Row], kinds: list[Kind]) -> int:
    """The line with the most different names over the data; the lowest of equals."""
    used = [index for index, kind in enumerate(kinds) if kind is not Kind.BLANK]

    def merit(line: int) -> tuple[float, int]:
        row = above[line - 1]
        cells = [row[index] for index in used if index < len(row) and row[index]]
        if len(cells) < len(used) / 2 or _has_data(row, kinds if Kind.STAMP in kinds else []) or _fits(row, kinds):
            return 0, line
        plain = sum(0.3 if is_unit(cell) or _kind(cell) is not Kind.TEXT else 1 for cell in set(cells))
        names_time = any(words.TIME.search(fold(cell)) for cell in cells) and Kind.STAMP in kinds
        return plain + 0.6 * (len(cells) - len(set(cells))) * (plain > 1) + len(used) / 2 * names_time, line

    lines = [line for line, row in enumerate(above, 1) if any(row)][-_HEADER_LINES:]
    score, line = max(map(merit, lines), default=(0, 0))
    if score and sum(map(bool, above[line - 1])) == 1 < len(used) and above[line - 1][0]:
        return 0  # a title
    return line if score else 0


def _labels(rows: list[Row], header: int, kinds: list[Kind]) -> tuple[Row, Row]:
    if not header:
        return [""] * len(kinds), [""] * len(kinds)
    names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in rows[header - 1]] or [""]
    names[0] = re.sub(r"^(#|//|;)\s*(?=\w)", "", names[0])
    units = [split_unit(name)[1] for name in names]
    for row in rows[header:]:
        cells = [cell for cell, kind in zip(row, kinds, strict=False) if cell and kind is not Kind.STAMP]
        if cells and sum(is_unit(cell) or cell[0] in "[(" for cell in cells) >= len(cells) / 3:
            stated = [cell.strip("[]()-") for cell in row] + [""] * len(names)
            units = [unit or below for unit, below in zip(units, stated, strict=False)]
            break
    return names, units


def _align(place: str, names: Row, units: Row, kinds: list[Kind], separator: str) -> tuple[Row, Row]:
    """Put each name over its column, where the header is shorter than the rows."""
    if len(names) == len(kinds) - 1 and Kind.STAMP in kinds and kinds[-1] is not Kind.BLANK:
        stamp = kinds.index(Kind.STAMP)
        named = [index for index, name in enumerate(names) if words.TIME.search(fold(name))]
        gap = None
        if kinds[stamp : stamp + 2] == [Kind.STAMP] * 2 and stamp + 1 not in named:
            gap = stamp + 1  # one name over a date and a time
        elif named[:1] == [stamp - 1] or (stamp == 0 and not named):
            gap = 0  # unnamed row labels, as R writes them
        if gap is not None:
            names, units = ([*labels[:gap], "", *labels[gap:]] for labels in (names, units))
    if separator == " " and len(names) != len(kinds):
        cause = f"there are {len(names)} names over {len(kinds)} columns that are separated by spaces"
        raise UserError(place, cause, "Take the spaces out of the names, or save it as CSV")
    return names, units


def _refuse_split_numbers(place: str, sample: list[Row], names: Row, decimal: str | None) -> None:
    longer = [row for row in sample if any(_kind(cell) is Kind.NUMBER for cell in row[len(names) :])]
    thousands = all(re.search(r"(^|,)-?[1-9]\d?,\d{3}(\.\d+)?(,|$)", ",".join(row)) for row in longer)
    if len(longer) > max(1, len(sample) / 10) and (decimal is None or thousands):
        cause = "the rows have more cells than there are names, as if commas also stood inside the numbers"
        raise UserError(place, cause, "Save it with semicolons between the cells, or name every column")

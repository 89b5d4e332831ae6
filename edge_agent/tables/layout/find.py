"""Where the table stands in a sheet: its separator, its header and its first row of data."""

import re
from collections import Counter
from dataclasses import dataclass

from edge_agent.core.errors import UserError
from edge_agent.tables import words
from edge_agent.tables.cells.kinds import Kind, Row, fits, has_data, kind_of, split_line
from edge_agent.tables.cells.numbers import decimal_mark, parse_number
from edge_agent.tables.cells.sheets import Sheet
from edge_agent.tables.layout.header import align_names, header_line, read_labels
from edge_agent.tables.names import fold, split_unit
from edge_agent.tables.options import ReadOptions

MAX_PREAMBLE_LINES = 2000
MAX_COLUMNS = 5000
_SAMPLE_LINES = 120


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
    if Kind.TIME not in kinds and (last := _header_with_no_rows(top, separator)):
        raise NoTable(sheet.at(last), "has names but no rows below them", "Export it again, for a time that has data")
    if options.header_line is None:
        above = _lines_above_data(sheet, top, separator, kinds)
        header = header_line(above, kinds)
    elif 0 <= options.header_line < len(top):
        above = [split_line(line, separator) for line in top[: options.header_line]]
        header = options.header_line
    else:
        raise UserError(sheet.place, f"has no data below line {options.header_line}", "Correct --header-line")
    first = header if header else len(above)
    while first < len(top) - 1 and not has_data(split_line(top[first], separator), kinds):
        first += 1
    names, units = read_labels([split_line(line, separator) for line in top[:first]], header, kinds)
    names, units = align_names(sheet.at(header), names, units, kinds, separator)
    decimal = decimal_mark(parse_number(cell) for row in sample for cell in row[:100]) or _mark_of_temperatures(
        sample, names, units
    )
    if header and separator == ",":
        _refuse_split_numbers(sheet.at(header), sample, names, decimal)
    offset = sum(len(line) + 1 for line in top[:first])
    width = max(len(names), len(kinds))
    names, units = (labels + [""] * (width - len(labels)) for labels in (names, units))
    kinds += [Kind.BLANK] * (width - len(kinds))
    return Layout(separator, names, units, kinds, header, sheet.text.count("\n", 0, offset) + 1, offset, decimal)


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
        values = (cell for row in rows for cell in row if kind_of(cell) in (Kind.NUMBER, Kind.TIME))
        return sum(len(cell) + 1 for cell in values)

    best = max("\t;,|", key=understood)
    # Spaces also stand inside a time, so they count only where nothing else splits both the header and the rows.
    width = len(split_line(lower[0], best)) if lower else 0
    headers = (row for line in top[:200] if len(row := split_line(line, best)) == width > 1)
    if not any(
        all(kind_of(cell) in (Kind.TEXT, Kind.BLANK) and not re.search(r"\d \d", cell) for cell in row)
        for row in headers
    ):
        best = max((best, " "), key=understood)
    whole = [line for line in lower if kind_of(line) is Kind.NUMBER]
    if len(whole) > len(lower) / 2:  # 21,5 is one column unless the header is split too
        first = next((index for index, line in enumerate(top) if kind_of(line) is Kind.NUMBER), 0)
        if first and not any(best in line for line in top[:first]):
            return ";"
    return best if understood(best) else ","


def _data_rows(rows: list[Row]) -> list[Row]:
    """The sampled rows that surely are data: low in the sheet, and timed if the sheet is."""
    rows = [row for row in rows if any(kind_of(cell) in (Kind.NUMBER, Kind.TIME) for cell in row)]
    rows = rows[len(rows) // 2 :] if len(rows) > 12 else rows
    timed = [row for row in rows if Kind.TIME in (kinds := list(map(kind_of, row))) and Kind.NUMBER in kinds]
    return timed if len(timed) >= len(rows) / 5 else rows


def _column_kinds(sample: list[Row]) -> list[Kind]:
    kinds = []
    for index in range(sorted(map(len, sample))[len(sample) // 2]):
        votes = Counter(kind_of(row[index]) for row in sample if index < len(row))
        kinds.append(max((Kind.TIME, Kind.NUMBER, Kind.TEXT), key=lambda kind: votes[kind]))
        if not votes[kinds[-1]]:
            kinds[-1] = Kind.BLANK
    return kinds


def _header_with_no_rows(top: list[str], separator: str) -> int | None:
    """The header of an empty export, whose preamble is no table however many numbers it has."""
    if len(top) > MAX_PREAMBLE_LINES:
        return None
    last = max(line for line, text in enumerate(top, 1) if text.strip())
    for line in range(last, 1, -1):
        # With no rows to tell the separator, the spaces in a title may have won.
        marks = ",;\t" if separator == " " and line == last else ""
        row = split_line(top[line - 1], next((mark for mark in marks if mark in top[line - 1]), separator))
        numbers = [cell for cell in row if kind_of(cell) is Kind.NUMBER]
        if (
            len(row) > 1 + bool(numbers)
            and all(row[:2])
            and all(split_unit(cell)[1] for cell in numbers)  # "101 (C)" is a name
            and top[line - 1] not in top[: line - 1]
            and any(words.PLAIN_TIME.fullmatch(fold(cell)) for cell in row)
        ):
            return line
        if numbers:
            break
    return None


def _lines_above_data(sheet: Sheet, top: list[str], separator: str, kinds: list[Kind]) -> list[Row]:
    """Data starts at the first two rows in succession that look like the sample, or else at the last such row."""
    rows: list[Row] = []
    start, pending = None, False
    for index, line in enumerate(top):
        rows.append(row := split_line(line, separator))
        if any(row):
            fitting = fits(row, kinds)
            if fitting and pending:
                break
            start, pending = index if fitting else start, fitting
    if start is None:
        cause = f"no table starts in the first {MAX_PREAMBLE_LINES} lines"
        raise NoTable(sheet.place, cause, "Give the line that names the columns with --header-line")
    return rows[:start]


def _refuse_split_numbers(place: str, sample: list[Row], names: Row, decimal: str | None) -> None:
    longer = [row for row in sample if any(kind_of(cell) is Kind.NUMBER for cell in row[len(names) :])]
    thousands = all(re.search(r"(^|,)-?[1-9]\d?,\d{3}(\.\d+)?(,|$)", ",".join(row)) for row in longer)
    if len(longer) > max(1, len(sample) / 10) and (decimal is None or thousands):
        cause = "the rows have more cells than there are names, as if commas also stood inside the numbers"
        raise UserError(place, cause, "Save it with semicolons between the cells, or name every column")


def _mark_of_temperatures(sample: list[Row], names: Row, units: Row) -> str | None:
    """21.576 °C is not 21,576 °C."""
    for index, label in enumerate(map(" ".join, zip(names, units, strict=False))):
        if words.BOUNDED.search(fold(label)):
            for number in (parse_number(row[index]) for row in sample if index < len(row)):
                if number and number.point != number.comma and max(number.point, number.comma) > 5000:
                    return number.written
    return None

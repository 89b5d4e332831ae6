"""Where the table stands in a sheet: its separator, its header and its first row of data."""

import re
from dataclasses import dataclass, replace

from edge_agent.core.errors import UserError
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.kinds import (
    CellKind,
    Cells,
    fits,
    has_data,
    is_names,
    is_setting,
    kind_of,
    split_line,
)
from edge_agent.tables.cells.numbers import decimal_mark, parse_number
from edge_agent.tables.cells.sheets import Sheet
from edge_agent.tables.layout.header import align_names, header_line, key_columns, named_row, read_labels
from edge_agent.tables.layout.key_values import as_table
from edge_agent.tables.layout.metadata import Metadata, read_settings
from edge_agent.tables.layout.sample import column_kinds, data_rows, find_separator, sample_lines, top_lines
from edge_agent.tables.names import fold, split_unit, unit_seconds
from edge_agent.tables.notes import Notes
from edge_agent.tables.options import MAX_COLUMNS, ReadOptions

MAX_PREAMBLE_LINES = 2000
_ASSIGNMENT = re.compile(r"[^\W\d]=[-+]?\d")
_MARKUP = re.compile(r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html|table)', re.IGNORECASE)


class NoTable(UserError):
    """A sheet of notes, or an empty one."""


@dataclass(frozen=True)
class TableLayout:
    separator: str
    names: Cells  # "" where the header has none
    units: Cells
    kinds: list[CellKind]
    header_line: int  # from 1; 0 if there is no header
    first_line: int
    offset: int  # of the first line of data in the text
    decimal: str | None  # the mark that the sample proves
    preamble: list[Cells]  # the lines above the data, but for the names
    settings: Metadata


def find_table(sheet: Sheet, options: ReadOptions, notes: Notes) -> tuple[Sheet, TableLayout]:
    if options.header_line is None:
        lines = sample_lines(sheet.text, top_lines(sheet.text, MAX_PREAMBLE_LINES), 0)
        if table := as_table(sheet, lines, notes):
            return table, _find_layout(table, replace(options, header_line=1), "\t")
    else:
        options = replace(options, header_line=sheet.line_in_text(options.header_line))
    if _MARKUP.match(sheet.text):
        cure = "Export it as CSV, or save it as xlsx from Excel"
        raise UserError(sheet.place, "is JSON, XML or HTML, not a table", cure)
    layout = _find_layout(sheet, options, "\t" if sheet.from_workbook else None)
    if (
        not layout.header_line
        and options.header_line is None
        and _ASSIGNMENT.search(sheet.text, layout.offset, layout.offset + 200)
    ):
        cause = "has keys and values, but what stands before them is no known time"
        raise UserError(sheet.at(layout.first_line), cause, "Begin each line with a full date and time, or export CSV")
    if not layout.header_line:
        notes.add(f"No line of {sheet.place} names the columns, so they are numbered; --header-line gives one.")
    elif layout.header_line > 1:
        notes.add(f"The names are at {sheet.at(layout.header_line)}; what stands above is no data.")
    if layout.header_line and (between := layout.first_line - layout.header_line - 1) > 2:
        notes.add(f"The {between} lines between the names and the rows of {sheet.place} are no data.")
    return sheet, layout


def _find_layout(sheet: Sheet, options: ReadOptions, separator: str | None) -> TableLayout:
    top = top_lines(sheet.text, MAX_PREAMBLE_LINES + (options.header_line or 0))
    lines = sample_lines(sheet.text, top, options.header_line or 0)
    separator = separator or find_separator(lines, top)
    sample = data_rows([split_line(line, separator) for line in lines])
    if not sample:
        cause = "has no rows of numbers" if sheet.text.strip() else "is empty"
        raise NoTable(sheet.place, cause, "Export it again, with a row of values for each time")
    if max(map(len, sample)) > MAX_COLUMNS:
        raise UserError(sheet.place, f"has over {MAX_COLUMNS} columns", "Export fewer, with one row for each time")
    kinds = column_kinds(sample)
    if CellKind.TIME not in kinds and (last := _header_with_no_rows(top, separator)):
        raise NoTable(sheet.at(last), "has names but no rows below them", "Export it again, for a time that has data")
    if options.header_line is None:
        above = _lines_above_data(sheet, top, separator, kinds)
        header = header_line(above, kinds)
        header = named_row(above, header, kinds) or header
    elif 0 <= options.header_line < len(top):
        above = [split_line(line, separator) for line in top[: options.header_line]]
        header = options.header_line
    else:
        raise UserError(sheet.place, f"has no data below line {options.header_line}", "Correct --header-line")
    if not header and len(sample) == 1 and CellKind.TEXT in kinds and options.header_line is None:
        raise NoTable(sheet.place, "has names but no rows below them", "Export it again, for a time that has data")
    first = _first_row(top, separator, kinds, header, len(above))
    rows = [split_line(line, separator) for line in top[:first]]
    names, units = read_labels(rows, header, kinds)
    names, units = align_names(sheet.at(header), names, units, kinds, separator)
    decimal = decimal_mark(parse_number(cell) for row in sample for cell in row[:100]) or _mark_of_temperatures(
        sample, names, units
    )
    if header and separator == ",":
        _refuse_split_numbers(sheet.at(header), sample, names, decimal)
    # Spaces also stand within the keys of settings.
    whole = [[line.strip()] for line in top[:first]] if separator == " " else rows
    if kinds[:2] == [CellKind.BLANK] * 2:
        whole = whole + [split_line(line, separator)[:2] for line in top[first : first + 50]]
    settings = read_settings(whole, kinds, options.decimal or decimal)
    if (columns := key_columns(rows, header, kinds)) and (settings.steps or len(columns) > 1):
        _name_times(sheet.at(header), columns, names, units, settings, sample, options)
    offset = sum(len(line) + 1 for line in top[:first])
    width = max(len(names), len(kinds))
    names, units = (labels + [""] * (width - len(labels)) for labels in (names, units))
    kinds += [CellKind.BLANK] * (width - len(kinds))
    line, preamble = sheet.text.count("\n", 0, offset) + 1, [row for row in rows if [row] != rows[header - 1 : header]]
    return TableLayout(separator, names, units, kinds, header, line, offset, decimal, preamble, settings)


def _first_row(top: list[str], separator: str, kinds: list[CellKind], header: int, fitting: int) -> int:
    """Settings may stand between the names and the `fitting` row, and those with no key end at an empty line."""
    first = header or fitting
    while first < len(top) - 1:
        row = split_line(top[first], separator)
        has_key = first < fitting and CellKind.TIME not in kinds and is_setting(row, kinds)
        if has_data(row, kinds) and not has_key:
            break
        first += 1
    filled = [any(split_line(line, separator)) for line in top[first : first + 4]]
    return first + 2 if header and first > header + 2 and filled == [True, False, True, True] else first


def _name_times(
    place: str,
    columns: list[int],
    names: Cells,
    units: Cells,
    settings: Metadata,
    sample: list[Cells],
    options: ReadOptions,
) -> None:
    """Below the keys stands each channel's time, in the unit of its step, unless it counts from an epoch."""
    first = parse_number(sample[0][0])
    from_epoch = not first or max(first.point, first.comma) > 1e11
    unit = "" if from_epoch else next((step.unit for step in settings.steps if unit_seconds(step.unit)), "")
    if not (unit or from_epoch or options.time_format):
        if len(columns) == 1:
            return
        raise UserError(place, "each channel has a time column in no known unit", "Give --time-format s or ms")
    for column in columns:
        names[column], units[column] = "time", unit


def _header_with_no_rows(top: list[str], separator: str) -> int | None:
    """The header of an empty export, whose preamble is no table however many numbers it has."""
    if len(top) > MAX_PREAMBLE_LINES:
        return None
    last = max(line for line, text in enumerate(top, 1) if text.strip())
    for line in range(last, 1, -1):
        # With no rows to tell the separator, the spaces in a title may have won.
        marks = ",;\t" if separator == " " and line == last else ""
        row = split_line(top[line - 1], next((mark for mark in marks if mark in top[line - 1]), separator))
        numbers = [cell for cell in row if kind_of(cell) is CellKind.NUMBER]
        if (
            len(row) > 1 + bool(numbers)
            and all(row[:2])
            and all(split_unit(cell)[1] for cell in numbers)  # "101 (C)" is a name
            and top[line - 1] not in top[: line - 1]
            and any(vocabulary.PLAIN_TIME.fullmatch(fold(cell)) for cell in row)
        ):
            return line
        if numbers:
            break
    return None


def _lines_above_data(sheet: Sheet, top: list[str], separator: str, kinds: list[CellKind]) -> list[Cells]:
    """Data starts at the first two rows in succession that look like the sample, or else at the last such row."""
    rows: list[Cells] = []
    start, count, clean = None, 0, 0
    for index, line in enumerate(top):
        rows.append(row := split_line(line, separator))
        if any(row) and fits(row, kinds):
            start, count = start if count else index, count + 1
            # Rows with words among their numbers may be a table of events above the data.
            numbers = (cell for cell, kind in zip(row, kinds, strict=False) if kind is CellKind.NUMBER)
            clean = (clean if count > 1 else 0) + (CellKind.TEXT not in map(kind_of, numbers))
            if clean > 1:
                break
        elif any(row) and (count < 2 or is_names(row)):
            count = 0
    if start is None:
        cause = f"no table starts in the first {MAX_PREAMBLE_LINES} lines"
        raise NoTable(sheet.place, cause, "Give the line that names the columns with --header-line")
    return rows[:start]


def _refuse_split_numbers(place: str, sample: list[Cells], names: Cells, decimal: str | None) -> None:
    longer = [row for row in sample if any(kind_of(cell) is CellKind.NUMBER for cell in row[len(names) :])]
    thousands = all(re.search(r"(^|,)-?[1-9]\d?,\d{3}(\.\d+)?(,|$)", ",".join(row)) for row in longer)
    if len(longer) > max(1, len(sample) / 10) and (decimal is None or thousands):
        cause = "the rows have more cells than there are names, as if commas also stood inside the numbers"
        raise UserError(place, cause, "Save it with semicolons between the cells, or name every column")


def _mark_of_temperatures(sample: list[Cells], names: Cells, units: Cells) -> str | None:
    """21.576 °C is not 21,576 °C."""
    for index, label in enumerate(map(" ".join, zip(names, units, strict=False))):
        if vocabulary.BOUNDED.search(fold(label)):
            for number in (parse_number(row[index]) for row in sample if index < len(row)):
                if number and number.point != number.comma and max(number.point, number.comma) > 5000:
                    return number.written
    return None

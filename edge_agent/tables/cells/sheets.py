"""A file as sheets of delimited text, so that workbooks and text files take one path from here on."""

import csv
import io
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import chardet
from python_calamine import CalamineError, CalamineWorkbook

from edge_agent.core.errors import UserError, suggest
from edge_agent.tables.names import fold
from edge_agent.tables.notes import Notes
from edge_agent.tables.options import ReadOptions

MAX_TEXT_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 100_000_000
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_EMPTY_ROWS = re.compile(r"\n(?:(?:[ \t,;|]|\"\")*+\n){10,}+")
_WHOLE_LINE_CELL = re.compile(r"[^\t,;]*[,;][^\t]*")
_WHOLE_LINE_QUOTED = re.compile(r'"(?=.*[,;])(?:[^"]|"")*"')
# A table has too few letters to tell these from the rare encodings. Big5 and cp949 would take the bytes of °C.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "cp932", "euc_kr"),
]


@dataclass(frozen=True)
class Sheet:
    place: str
    text: str  # lines end in \n
    from_workbook: bool = False
    line_numbers: Sequence[int] = ()  # in the file, of the first lines of the text; the others follow on
    changes_only: bool = False  # a value stands until the next

    def line_in_file(self, line: int) -> int:
        known = min(line, len(self.line_numbers))
        return line - known + self.line_numbers[known - 1] if known else line

    def line_in_text(self, line: int) -> int:
        known = bisect_right(self.line_numbers, line)
        return line - self.line_numbers[known - 1] + known if known else line

    def at(self, line: int) -> str:
        return f"{self.place}, {'row' if self.from_workbook else 'line'} {self.line_in_file(line)}"


def read_sheets(path: Path, options: ReadOptions, notes: Notes) -> list[Sheet]:
    try:
        _check_size(path, path.stat().st_size, MAX_TEXT_BYTES)
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)  # a pipe has no size to ask for
    except OSError as error:
        raise UserError(path, f"cannot be read: {error.strerror}", "Give the path of a CSV or xlsx file") from None
    _check_size(path, len(data), MAX_TEXT_BYTES)
    if data.startswith(_WORKBOOK_MAGIC):
        _check_size(path, len(data), MAX_WORKBOOK_BYTES)
        return [_unwrapped(_squeezed(sheet)) for sheet in _workbook(path, data, options.sheets)]
    text = _decode(path, data, options.encoding, notes).lstrip("\ufeff").rstrip("\x1a")
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text.replace("\0", ""), final=True)
    return [_unwrapped(_squeezed(Sheet(str(path), text)))]


def _squeezed(sheet: Sheet) -> Sheet:
    """Each long run of empty rows becomes one, so that no sample or limit counts them."""
    parts, numbers, line, end = [], list[int](), 1, 0
    for match in _EMPTY_ROWS.finditer(sheet.text):
        parts.append(sheet.text[end : match.start()] + "\n\n")
        numbers += range(line, line + parts[-1].count("\n"))
        line, end = line + sheet.text.count("\n", end, match.end()), match.end()
    return replace(sheet, text="".join([*parts, sheet.text[end:]]), line_numbers=[*numbers, line]) if parts else sheet


def _unwrapped(sheet: Sheet) -> Sheet:
    """Excel puts whole lines into its first column when it expects another separator, and saves them so."""
    lines = [line for line in sheet.text[:4000].split("\n")[:20] if line]
    whole = _WHOLE_LINE_CELL if sheet.from_workbook else _WHOLE_LINE_QUOTED
    if len(lines) < 3 or not all(map(whole.fullmatch, lines[:-1])):
        return sheet
    text = re.sub(r'(?m)^"(.*)"$', lambda match: match[1].replace('""', '"'), sheet.text)
    return replace(sheet, text=text, from_workbook=False)


def _check_size(path: Path, size: int, limit: int) -> None:
    if size > limit:
        raise UserError(path, f"is over the limit of {limit // 10**6} MB", "Export fewer columns or a shorter time")


def _decode(path: Path, data: bytes, encoding: str | None, notes: Notes) -> str:
    if encoding is None:
        written = data.replace(bytes(8), b"")  # a power cut leaves a block of zeros in a log
        guess = chardet.detect(written, max_bytes=MAX_TEXT_BYTES, include_encodings=_ENCODINGS, compat_names=False)
        if (encoding := guess["encoding"]) is None:
            cure = "Unpack it if it is compressed, or name its encoding with --encoding"
            raise UserError(path, "is neither a workbook nor text in a common encoding", cure)
        if not encoding.startswith(("ascii", "utf")):
            notes.add(f"Read {path} as {encoding}. If a name looks wrong, give --encoding, such as cp1252 or big5.")
        return data.decode(encoding, "replace")
    try:
        return data.decode(encoding)
    except LookupError:
        raise UserError("--encoding", f'"{encoding}" is no encoding', "Use a name such as utf-8 or cp1252") from None
    except UnicodeError:
        raise UserError(path, f"is not {encoding} text", "Name another --encoding, or none") from None


def _workbook(path: Path, data: bytes, wanted: tuple[str, ...]) -> list[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = {fold(name): name for name in book.sheet_names}
        for name in wanted:
            if fold(name) not in names:
                raise UserError(path, f'there is no sheet "{name}"', suggest(name, names.values()))
        sheets = []
        for name in [names[fold(name)] for name in wanted] or book.sheet_names:
            text = io.StringIO()
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell, row) for row in rows)
            sheets.append(Sheet(f'{path}, sheet "{name}"', text.getvalue(), from_workbook=True))
    except CalamineError as error:
        cure = "Unpack it if it is a zip archive; otherwise save it again as xlsx or CSV, with no password"
        raise UserError(path, f"cannot be opened as a workbook ({error})", cure) from None
    return sheets


def _cell(value: object) -> object:
    if isinstance(value, float):
        # 21.576 could be read as thousands where other cells are typed with a decimal comma; 21.5760 cannot.
        return int(value) if value.is_integer() else f"{value}0" if repr(value)[-4:-3] == "." else value
    if isinstance(value, str):
        return " ".join(value.split())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return value

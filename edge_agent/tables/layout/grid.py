"""The cells under a header, parsed by pandas."""

import io
import re
import unicodedata
import warnings
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Indices
from edge_agent.core.errors import UserError
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.kinds import CellKind, Cells, is_labelled, kind_of, split_line
from edge_agent.tables.cells.numbers import NumberColumn, parse_number, read_column
from edge_agent.tables.cells.sheets import Sheet
from edge_agent.tables.layout.find import TableLayout
from edge_agent.tables.layout.metadata import Metadata, read_settings
from edge_agent.tables.names import distinct, fold
from edge_agent.tables.notes import Notes, counted
from edge_agent.tables.options import ReadOptions

_USUAL_MARK = {";": ","}
# Named to pandas, these keep a column on its fast path.
_GAPS = [
    "",
    "NaN",
    "#N/A",
    *(case(word) for word in vocabulary.NO_READING for case in (str.lower, str.upper, str.title)),
]


@dataclass(frozen=True)
class Grid:
    sheet: Sheet
    layout: TableLayout
    options: ReadOptions
    names: list[str]  # every column has one, and no two the same
    cells: pd.DataFrame  # by line number and column number
    bad_lines: dict[int, pd.Index] = field(default_factory=dict)  # a column of quality -> the lines that it calls bad
    sections: dict[int, Metadata] = field(default_factory=dict)  # a line where settings come again -> those

    def place(self, column: int) -> str:
        return f'{self.sheet.place}, column "{self.names[column]}"'

    def texts(self, column: int) -> list[str]:
        cells = self.cells[column].to_numpy(object, na_value="").tolist()
        is_text = self.layout.kinds[column] is CellKind.TIME
        return cells if is_text else [str(cell).removesuffix(".0") for cell in cells]

    def labels(self, column: int) -> tuple[Indices, list[str]]:
        """Each row's index into the column's different labels; -1 if it has none."""
        codes, cells = pd.factorize(self.cells[column].to_numpy(object))
        written = (f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells)
        texts = [" ".join(unicodedata.normalize("NFC", text).split()) or None for text in written]
        same, labels = pd.factorize(np.array([*texts, None], object))
        return same[codes], labels.tolist()

    def numbers(self, column: int) -> NumberColumn:
        usual = _USUAL_MARK.get(self.layout.separator, ".")
        return read_column(self.cells[column], self.place(column), self.options.decimal, self.layout.decimal, usual)


def read_grid(sheet: Sheet, layout: TableLayout, options: ReadOptions, notes: Notes) -> Grid:
    width = len(layout.names)
    numbered = layout.separator.join(map(str, range(width + 1)))
    text, sections = _without_settings(f"{numbered}\n{_whole_lines(sheet, layout, notes)}", layout)
    body = text.encode(errors="replace")
    del text
    # Where the decimal mark is in doubt, pandas gets one that no cell has and so leaves such cells as text.
    sure = layout.separator == "," or sheet.from_workbook
    stamps = [index for index, kind in enumerate(layout.kinds) if kind is CellKind.TIME]
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                io.BytesIO(body),
                sep=r"\s+" if layout.separator == " " else layout.separator,
                usecols=range(width + 1),  # one more, to see the rows that run long
                index_col=False,
                decimal=options.decimal or layout.decimal or ("." if sure else "\x01"),
                dtype=dict.fromkeys(map(str, stamps), object),
                na_values={
                    str(at): _GAPS if stamps and kind is CellKind.NUMBER else [""]
                    for at, kind in enumerate([*layout.kinds, None])
                },
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError:
        raise _open_quote(sheet, layout, body) from None
    cells.columns = range(width + 1)
    cells.index += layout.first_line
    if b'"' in body and len(cells) + 1 < body.count(b"\n") and _swallows_rows(cells, layout):
        raise _open_quote(sheet, layout, body)
    cells = _without_misfits(sheet, layout, cells, notes)
    names = distinct(name or f"column {index + 1}" for index, name in enumerate(layout.names))
    # The text is let go here: it is the largest thing in memory.
    return _with_owners(Grid(replace(sheet, text=""), layout, options, names, cells, sections=sections))


def _without_settings(text: str, layout: TableLayout) -> tuple[str, dict[int, Metadata]]:
    """Empty the lines that repeat a key of the preamble, as each segment of a recording may, and read them."""
    keys = {re.split("[:=]", row[0])[0].strip() for row in layout.preamble if is_labelled(row)} - {""}
    if layout.kinds[0] is CellKind.TEXT:
        keys = {key for key in keys if any(row and row[0].startswith(f"{key}:") for row in layout.preamble)}
    if not (keys := keys - {*layout.names[:1]}):
        return text, {}
    blocks: dict[int, list[Cells]] = {}
    line, seen, previous = layout.first_line - 1, 0, -10

    def take(match: re.Match[str]) -> str:
        nonlocal line, seen, previous
        between = text[seen : match.start()] if match.start() - seen < 1000 else "\n0"
        line, seen = line + text.count("\n", seen, match.end()), match.end()
        if not blocks or re.search(r'\n[\s",;|]*[-+.]?\d', between):
            blocks[previous := line] = []
        blocks[previous].append(split_line(match[0][1:], "\t" if layout.separator == " " else layout.separator))
        return "\n"

    ends = re.escape(layout.separator)
    any_key = "|".join({re.sub(r"^\d+(?=\\\.)", r"\\d+", re.escape(key)) for key in keys})  # "0.Name", then "1.Name"
    emptied = re.sub(rf'\n"?(?:{any_key})(?=[ "]*(?:[:={ends}]|\n))[^\n]*', take, text)
    return emptied, {line: read_settings(rows, layout.kinds, layout.decimal) for line, rows in blocks.items()}


def _with_owners(grid: Grid) -> Grid:
    """Sections headed "Machine: A" and "Machine: B" get a column that says so."""
    layout = grid.layout
    owners = {line: each.owner for line, each in {0: layout.settings, **grid.sections}.items() if each.owner}
    if 0 not in owners or len(set(owners.values())) < 2:
        return grid
    labels = np.array([label for _, label in owners.values()], object)
    cells = grid.cells.copy(deep=False)
    cells[len(grid.names)] = labels[np.searchsorted(list(owners), cells.index, side="right") - 1]
    name = "tag" if vocabulary.TAG.fullmatch(owners[0][0]) and len(grid.names) == 2 else "machine"
    layout = replace(
        layout, names=[*layout.names, name], units=[*layout.units, ""], kinds=[*layout.kinds, CellKind.TEXT]
    )
    return replace(grid, layout=layout, names=distinct([*grid.names, name]), cells=cells)


def _whole_lines(sheet: Sheet, layout: TableLayout, notes: Notes) -> str:
    """The lines of data, without a last one that a copy or a power cut broke off."""
    text, end = sheet.text, len(sheet.text)
    start = text.rfind("\n") + 1
    if layout.offset < start < end:
        *before, last = text[max(layout.offset, start - 200_000) :].split("\n")[-20:]
        if last.count('"') % 2 or _is_cut([split_line(line, layout.separator) for line in (*before, last)]):
            notes.add(f"Left out the last line of {sheet.place}, which is cut short.")
            end = start
    return text[layout.offset : end]


def _is_cut(rows: list[Cells]) -> bool:
    """The last row lacks cells, or its last number has lost whole digits: 12 below 1207."""
    *above, row = rows
    if not row or len(row) != len(above[-1]):
        return 0 < len(row) < len(above[-1])
    numbers = [other[-1] for other in above if other and parse_number(other[-1])]
    if len(numbers) < 5 or not row[-1] or row[-1][0] != numbers[-1][0]:
        return False
    return len(row[-1]) < min(len(re.split("[.,]", number)[0]) for number in numbers)


def _swallows_rows(cells: pd.DataFrame, layout: TableLayout) -> bool:
    """Whether a cell of several lines holds rows of the table, not a remark."""
    separators = max(1, len(layout.names) - 1)
    texts = (cell for _, column in cells.items() if column.dtype.kind == "O" for cell in column.unique())
    return any(isinstance(cell, str) and "\n" in cell and cell.count(layout.separator) >= separators for cell in texts)


def _open_quote(sheet: Sheet, layout: TableLayout, body: bytes) -> UserError:
    line = next((n for n, line in enumerate(io.BytesIO(body), layout.first_line - 1) if line.count(b'"') % 2), 1)
    return UserError(sheet.at(line), "a quotation mark is never closed", "Remove it")


def _without_misfits(sheet: Sheet, layout: TableLayout, cells: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Drop empty rows, the header where it comes again, and rows whose cells have slipped."""
    width = len(layout.names)
    beyond = cells.pop(width).dropna()
    cells = cells.dropna(how="all") if all(cells[column].hasnans for column in reversed(range(width))) else cells
    slipped = beyond.index[np.array([parse_number(str(cell)) is not None for cell in beyond], bool)]
    if sheet.from_workbook or len(slipped) > max(1, len(cells) / 20):
        slipped = slipped[:0]
    if len(beyond) > len(slipped):
        notes.add(f"Ignored cells to the right of the last column, from {sheet.at(beyond.index[0])}.")
    if layout.separator == " ":  # spaces cannot show which cell is the empty one
        slipped = slipped.union(cells.index[cells[width - 1].isna()])
    if len(slipped):
        rows = counted(len(slipped), "row")
        notes.add(f"Left out {rows} with the wrong number of cells, first at {sheet.at(slipped[0])}.")
    unwanted = slipped.union(_repeated_headers(sheet, layout, cells))
    return cells.drop(unwanted, errors="ignore") if len(unwanted) else cells


def _repeated_headers(sheet: Sheet, layout: TableLayout, cells: pd.DataFrame) -> pd.Index:
    key = next((index for index, kind in enumerate(layout.kinds) if kind in (CellKind.TIME, CellKind.NUMBER)), 0)
    names = [fold(name) for name in layout.names]
    named = (index for index, name in enumerate(layout.names) if kind_of(name) is CellKind.TEXT)
    # A name that came again would have made text of its column.
    if cells[key].dtype.kind != "O" or any(cells[index].dtype.kind != "O" for index in islice(named, 2)):
        return cells.index[:0]
    rows = cells[cells[key].isin([name for name in layout.names if name and not parse_number(name)])]
    for line, *row in rows.drop_duplicates().itertuples():
        again = [fold(cell) if isinstance(cell, str) else None for cell in row]
        changed = any(cell not in (None, name) for cell, name in zip(again, names, strict=True) if name)
        if changed and not any(vocabulary.SUMMARY.fullmatch(cell or "") for cell in again) and all(again[: key + 2]):
            raise UserError(
                sheet.at(line), "a second header names other columns", "Split the file there, and give both"
            )
    return rows.index

"""What a sample of the lines shows: the separator, which rows are data, and the kind of each column."""

import re
from collections import Counter
from itertools import groupby, takewhile

from edge_agent.tables.cells.kinds import CellKind, Cells, is_labelled, kind_of, split_line

_SAMPLE_LINES = 120


def top_lines(text: str, count: int) -> list[str]:
    """The first lines. A quoted name that wraps is joined, which keeps every offset."""
    end = 0
    for _ in range(count):
        end = text.find("\n", end) + 1 or len(text)
    wrapped = re.compile(r'(?<![^\n,;\t])"[^"\n,;\t]+(?:\n[^"\n,;\t]+){1,3}"(?![^\n,;\t])')
    return wrapped.sub(lambda match: match[0].replace("\n", " "), text[:end]).split("\n")


def sample_lines(text: str, top: list[str], skip: int) -> list[str]:
    """Lines from all over the sheet, in order."""
    if sum(map(len, top)) + len(top) >= len(text):
        lines = top[skip:]
        filled = [line for line in lines if line.strip(" \t,;")]
        if len(filled) < 2 * _SAMPLE_LINES:
            return lines
        return filled[: -_SAMPLE_LINES // 4 : len(filled) // _SAMPLE_LINES] + filled[-_SAMPLE_LINES // 4 :]
    starts = dict.fromkeys(text.find("\n", at) + 1 for at in range(0, len(text), len(text) // _SAMPLE_LINES + 1))
    return [text[start : text.find("\n", start)] for start in starts if start]


def find_separator(lines: list[str], top: list[str]) -> str:
    """The one that leaves the most text in cells that are numbers or times."""
    lines = [line for line in lines if line.strip(" \t,;")]
    lower = lines[len(lines) // 2 :]
    unlabelled = [line for line in lower if re.match(r'[\s",;|]*[-+.]?\d', line)]
    lower = unlabelled if len(unlabelled) > 1 else lower
    lower = lower[:: max(1, len(lower) // 20)]

    def understood(separator: str) -> int:
        rows = [row for line in lower if len(row := split_line(line, separator)) > 1]
        values = (cell for row in rows for cell in row if kind_of(cell) in (CellKind.NUMBER, CellKind.TIME))
        return sum(len(cell) + 1 for cell in values)

    best = max("\t;,|", key=understood)
    # Spaces also stand inside a time, so they count only where nothing else splits both the header and the rows.
    width = len(split_line(lower[0], best)) if lower else 0
    headers = (row for line in top[:200] if len(row := split_line(line, best)) == width > 1)
    if not any(
        all(kind_of(cell) in (CellKind.TEXT, CellKind.BLANK) and not re.search(r"\d \d", cell) for cell in row)
        for row in headers
    ):
        best = max((best, " "), key=understood)
    whole = [line for line in lower if kind_of(line) is CellKind.NUMBER]
    if len(whole) > len(lower) / 2:  # 21,5 is one column unless the header is split too
        first = next((index for index, line in enumerate(top) if kind_of(line) is CellKind.NUMBER), 0)
        if first and not any(best in line for line in top[:first]):
            return ";"
    return best if understood(best) else ","


def data_rows(rows: list[Cells]) -> list[Cells]:
    """The sampled rows that surely are data: low in the sheet, and timed if the sheet is."""
    groups = groupby(rows, lambda row: any(kind_of(cell) in (CellKind.NUMBER, CellKind.TIME) for cell in row))
    blocks = [list(block) for has_values, block in groups if has_values]
    # Settings may be longer than the data. They stand above it, and each has a key of its own, or no time.
    last = next((block for block in reversed(blocks) if sum(not is_labelled(row) for row in block) > 1), None)
    if last:
        end = next(index for index, block in enumerate(blocks) if block is last)
        blocks = [block for block in blocks[:end] if not _is_settings(block, last)] + blocks[end:]
        keys = sum(1 for _ in takewhile(is_labelled, last))
        if keys and _is_settings(last[:keys], last[keys:]) and not any(map(is_labelled, last[keys:-1])):
            del last[:keys]
    rows = [row for block in blocks for row in block]
    rows = rows[len(rows) // 2 :] if len(rows) > 12 else rows
    timed = list(filter(_is_timed, rows))
    return timed if len(timed) >= len(rows) / 5 else rows


def _is_timed(row: Cells) -> bool:
    return {CellKind.TIME, CellKind.NUMBER} <= set(map(kind_of, row))


def _is_settings(block: list[Cells], data: list[Cells]) -> bool:
    timed = sum(map(_is_timed, block)) > len(block) / 2
    if not timed and all(map(_is_timed, data[:2])):
        return True
    keys = {row[0] for row in block if is_labelled(row)}
    return len(keys) > len(block) / 2 and not (timed and _is_timed(data[0]) and len(block[-1]) == len(data[0]))


def column_kinds(sample: list[Cells]) -> list[CellKind]:
    kinds = []
    for index in range(sorted(map(len, sample))[len(sample) // 2]):
        votes = Counter(kind_of(row[index]) for row in sample if index < len(row))
        kinds.append(max((CellKind.TIME, CellKind.NUMBER, CellKind.TEXT), key=lambda kind: votes[kind]))
        if not votes[kinds[-1]]:
            kinds[-1] = CellKind.BLANK
    return kinds

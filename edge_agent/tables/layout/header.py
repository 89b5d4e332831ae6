"""Which line above the data names the columns, and what it says."""

import re
import unicodedata
from collections import Counter

from edge_agent.core.errors import UserError
from edge_agent.tables import words
from edge_agent.tables.cells.kinds import Kind, Row, fits, has_data, kind_of
from edge_agent.tables.names import fold, is_unit, split_unit

_HEADER_LINES = 12  # names, units, descriptions and the like, above the first row of data


def header_line(above: list[Row], kinds: list[Kind]) -> int:
    """The line with the most different names over the data; the lowest of equals."""
    used = [index for index, kind in enumerate(kinds) if kind is not Kind.BLANK]

    def rank(line: int) -> tuple[float, int]:
        row = above[line - 1]
        cells = [row[index] for index in used if index < len(row) and row[index]]
        is_data = has_data(row if Kind.TIME in kinds else row[:1], kinds) or fits(row, kinds)
        if len(cells) < len(used) / 2 or is_data or row[0].endswith(":"):
            return 0, line
        of_units = _mostly_units([row[index] for index in used if index < len(row) and kinds[index] is Kind.NUMBER])
        score = sum(0.3 if of_units or kind_of(cell) is not Kind.TEXT else 1 for cell in set(cells))
        score += 0.6 * (len(cells) - len(set(cells))) * (score > 1)
        if Kind.TIME in kinds and any(words.TIME.search(fold(cell)) for cell in cells):
            score += len(used) / 2 + 0.1 * any(words.PLAIN_TIME.fullmatch(fold(cell)) for cell in cells)
        # Of tags and their descriptions, the tags have the fewer spaces.
        return score - 0.01 * all(" " in cell for cell in cells[1:]), line

    lines = [line for line, row in enumerate(above, 1) if any(row)][-_HEADER_LINES:]
    score, line = max(map(rank, lines), default=(0, 0))
    if score and sum(map(bool, above[line - 1])) == 1 < len(used) and above[line - 1][0]:
        return 0  # a title
    return above.index(above[line - 1]) + 1 if score else 0  # its first time, if it comes again


def _mostly_units(cells: Row) -> bool:
    """One "rpm" among names is a name."""
    return sum(map(is_unit, cells)) > sum(map(bool, cells)) / 2


def read_labels(rows: list[Row], header: int, kinds: list[Kind]) -> tuple[Row, Row]:
    if not header:
        return [""] * len(kinds), [""] * len(kinds)
    names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in rows[header - 1]] or [""]
    names[0] = re.sub(r"^(#|//|;)\s*(?=\w)", "", names[0])
    names = [re.sub(r"^'(?=[-+=@])", "", name) for name in names]  # a guard against formulas
    nearby = [*rows[header:], *reversed(rows[max(0, header - 4) : header - 1])]
    numeric = [index for index, kind in enumerate(kinds[: len(names)]) if kind is Kind.NUMBER]
    unnamed, above = [index for index in numeric if not names[index]], rows[max(0, header - 4) : header - 1]
    # Recorders name the time on one line, the channels on another.
    for row in nearby if unnamed and unnamed != [0] else ():
        cells = [row[index] for index in unnamed if index < len(row) and row[index]]
        if len(cells) == len(unnamed) and not _mostly_units(cells):
            if row in rows[header:] and len(unnamed) >= len(numeric) / 3:  # the header's cells are merged titles
                unnamed, above = [index for index in numeric if index < len(row) and row[index]], [names]
            names = [row[index] if index in unnamed else name for index, name in enumerate(names)]
            break
    names = _under_groups(names, above, kinds)
    units = [split_unit(name)[1] for name in names]
    for row in [*rows[header:], *(row for row in nearby if row and words.UNIT.fullmatch(fold(row[0]).rstrip(":")))]:
        cells = [cell for cell, kind in zip(row, kinds, strict=False) if cell and kind is not Kind.TIME]
        if cells and sum(is_unit(cell) or cell[0] in "[(" for cell in cells) >= len(cells) / 3:
            stated = [cell.strip("[]()-") for cell in row] + [""] * len(names)
            units = [unit or below for unit, below in zip(units, stated, strict=False)]
            break
    return names, units


def _under_groups(names: Row, above: list[Row], kinds: list[Kind]) -> Row:
    """ "Temp" under "Spindle" and "Temp" under "Motor", where each title stands over the first of its columns."""
    numeric = [index for index, kind in enumerate(kinds[: len(names)]) if kind is Kind.NUMBER and names[index]]
    counts = Counter(names[index] for index in numeric)
    repeated = [index for index in numeric if counts[names[index]] > 1]
    for row in reversed(above) if repeated else ():
        titles = (row + [""] * len(names))[repeated[0] : repeated[-1] + 1]
        if titles[0] and not _mostly_units(titles) and all(kind_of(title) is Kind.TEXT for title in titles if title):
            spread = [next(filter(None, titles[end::-1])) for end in range(len(titles))]
            joined = {index: f"{spread[index - repeated[0]]} {names[index]}" for index in repeated}
            if len(set(joined.values())) == len(joined):
                return [joined.get(index, name) for index, name in enumerate(names)]
    return names


def align_names(place: str, names: Row, units: Row, kinds: list[Kind], separator: str) -> tuple[Row, Row]:
    """Put each name over its column, where the header is shorter than the rows."""
    if len(names) == len(kinds) - 1 and Kind.TIME in kinds and kinds[-1] is not Kind.BLANK:
        stamp = kinds.index(Kind.TIME)
        named = [index for index, name in enumerate(names) if words.TIME.search(fold(name))]
        gap = None
        if kinds[stamp : stamp + 2] == [Kind.TIME] * 2 and stamp + 1 not in named:
            gap = stamp + 1  # one name over a date and a time
        elif named[:1] == [stamp - 1] or (stamp == 0 and not named):
            gap = 0  # unnamed row labels, as R writes them
        if gap is not None:
            names, units = ([*labels[:gap], "", *labels[gap:]] for labels in (names, units))
    if separator == " " and len(names) != len(kinds):
        cause = f"there are {len(names)} names over {len(kinds)} columns that are separated by spaces"
        raise UserError(place, cause, "Take the spaces out of the names, or save it as CSV")
    return names, units

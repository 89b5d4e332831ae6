"""Which line above the data names the columns, and what it says."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

from edge_agent.core.errors import UserError
from edge_agent.tables import vocabulary
from edge_agent.tables.cells.kinds import CellKind, Cells, fits, has_data, is_labelled, is_names, is_setting, kind_of
from edge_agent.tables.layout.metadata import key_of
from edge_agent.tables.names import fold, is_unit, split_unit

_HEADER_LINES = 12  # names, units, descriptions and the like, above the first row of data


def header_line(above: list[Cells], kinds: list[CellKind]) -> int:
    """The line with the most different names over the data; the lowest of equals."""
    used = [index for index, kind in enumerate(kinds) if kind is not CellKind.BLANK]

    def rank(line: int) -> tuple[float, int]:
        row = above[line - 1]
        cells = [row[index] for index in used if index < len(row) and row[index]]
        is_data = has_data(row if CellKind.TIME in kinds else row[:1], kinds) or fits(row, kinds)
        if len(cells) < len(used) / 2 or (is_data and not _heads_numeric_time(row, kinds)) or row[0].endswith(":"):
            return 0, line
        if not any(vocabulary.TIME.search(fold(cell)) for cell in cells) and _is_key_and_values(row, cells, kinds):
            return 0, line
        of_units = _mostly_units([row[index] for index in used if index < len(row) and kinds[index] is CellKind.NUMBER])
        score = sum(0.3 if of_units or kind_of(cell) is not CellKind.TEXT else 1 for cell in set(cells))
        score += 0.6 * (len(cells) - len(set(cells))) * (score > 1)
        if CellKind.TIME in kinds and any(vocabulary.TIME.search(fold(cell)) for cell in cells):
            score += len(used) / 2 + 0.1 * any(vocabulary.PLAIN_TIME.fullmatch(fold(cell)) for cell in cells)
        elif _heads_numeric_time(row, kinds):
            score += len(used) / 2
        # Of tags and their descriptions, the tags have the fewer spaces.
        return score - 0.01 * all(" " in cell for cell in cells[1:]), line

    lines = [line for line, row in enumerate(above, 1) if any(row)][-_HEADER_LINES:]
    for upper, lower in pairwise(lines):  # names above another table are that table's
        if fits(above[upper - 1], kinds) and fits(above[lower - 1], kinds) and any(map(is_names, above[lower:])):
            lines = [line for line in lines if line > lower]
    score, line = max(map(rank, lines), default=(0, 0))
    if score and sum(map(bool, above[line - 1])) == 1 < len(used) and above[line - 1][0]:
        return 0  # a title
    return above.index(above[line - 1]) + 1 if score else 0  # its first time, if it comes again


def _heads_numeric_time(row: Cells, kinds: list[CellKind]) -> bool:
    """And is no setting such as "Time,10:00"."""
    timed = [
        column for column, cell in enumerate(row[: len(kinds)]) if kinds[column] is CellKind.NUMBER and _is_time(cell)
    ]
    return bool(timed) and (is_names(row) or (timed[0] > 0 and CellKind.TIME not in map(kind_of, row)))


def _is_key_and_values(row: Cells, cells: Cells, kinds: list[CellKind]) -> bool:
    """Channels may be named 101 and 102, but not 41.5, and a header names more than half of the columns."""
    numbers = [cell for cell in cells if kind_of(cell) is CellKind.NUMBER]
    if not is_setting(row, kinds):
        return False
    if kinds[0] is CellKind.BLANK and len(cells) <= (len(kinds) - kinds.count(CellKind.BLANK)) / 2:
        return True
    unlike_channels = len(set(numbers)) < 2 or not all(map(str.isdigit, numbers))
    return bool(numbers) and len(numbers) >= len(cells) - 1 and unlike_channels


def named_row(above: list[Cells], header: int, kinds: list[CellKind]) -> int:
    """Where each line is a setting with a value for every channel, the line whose key is "Name"; else 0."""
    if kinds[0] is CellKind.TEXT or (header and _is_time(above[header - 1][0])):
        return 0
    if header and CellKind.TIME in kinds and any(vocabulary.TIME.search(fold(cell)) for cell in above[header - 1][1:]):
        return 0
    width = max(index for index, kind in enumerate(kinds) if kind is not CellKind.BLANK) + 1
    for line in range(len(above), 0, -1):
        row = above[line - 1]
        if len(row) >= width > 1 and vocabulary.NAMES[0].fullmatch(key_of(row[0])) and all(row[:width]):
            # "Name,Test 7" above a header is the name of the file.
            below = [other for other in above[line:] if any(other)]
            numbers = [any(kind_of(cell) is CellKind.NUMBER for cell in other[1:]) for other in below]
            has_header = below and not numbers[-1] and not vocabulary.UNIT.fullmatch(key_of(below[-1][0]))
            return 0 if has_header and row.count(row[0]) == 1 and header > line else line
    return 0


def key_columns(rows: list[Cells], header: int, kinds: list[CellKind]) -> list[int]:
    """The columns of such a line that hold the key, and no channel's name."""
    names = rows[header - 1] if header else []
    if not is_labelled(names) or kinds[0] is CellKind.TEXT or not vocabulary.NAMES[0].fullmatch(key_of(names[0])):
        return []
    return [column for column, name in enumerate(names) if name == names[0]]


def _is_time(name: str) -> bool:
    return bool(vocabulary.PLAIN_TIME.fullmatch(fold(split_unit(name)[0])))


def _mostly_units(cells: Cells) -> bool:
    """One "rpm" among names is a name."""
    return sum(map(is_unit, cells)) > sum(map(bool, cells)) / 2


def read_labels(rows: list[Cells], header: int, kinds: list[CellKind]) -> tuple[Cells, Cells]:
    if not header:
        return [""] * len(kinds), [""] * len(kinds)
    names = [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in rows[header - 1]] or [""]
    names[0] = re.sub(r"^(#|//|;)\s*(?=\w)", "", names[0])
    names = [re.sub(r"^'(?=[-+=@])", "", name) for name in names]  # a guard against formulas
    nearby = [*rows[header:], *reversed(rows[max(0, header - 4) : header - 1])]
    numeric = [index for index, kind in enumerate(kinds[: len(names)]) if kind is CellKind.NUMBER]
    unnamed, above = [index for index in numeric if not names[index]], rows[max(0, header - 4) : header - 1]
    # Recorders name the time on one line, the channels on another.
    for row in nearby if unnamed and unnamed != [0] else ():
        cells = [row[index] for index in unnamed if index < len(row) and row[index]]
        if len(cells) == len(unnamed) and not _mostly_units(cells):
            if row in rows[header:] and len(unnamed) >= len(numeric) / 3:  # the header's cells are merged titles
                unnamed, above = [index for index in numeric if index < len(row) and row[index]], [names]
            names = [row[index] if index in unnamed else name for index, name in enumerate(names)]
            break
    names = _under_groups(_for_channel_numbers(names, rows, kinds), above, kinds)
    units = [split_unit(name)[1] for name in names]
    keyed = [
        row for row in reversed(rows) if row and row != rows[header - 1] and vocabulary.UNIT.fullmatch(key_of(row[0]))
    ]
    for row in [*keyed[:1], *rows[header:]]:
        stated = [_unit_in(cell) if cell != row[0] or row not in keyed else "" for cell in row] + [""] * len(names)
        cells = [cell for cell, kind in zip(row, kinds, strict=False) if cell and kind is not CellKind.TIME]
        cells = cells[1:] if is_labelled(row) and not names[0] and kinds[0] is CellKind.NUMBER else cells
        if row in keyed or (cells and sum(is_unit(cell) or cell[0] in "[(" for cell in cells) >= len(cells) / 3):
            return names, [unit or below for unit, below in zip(units, stated, strict=False)]
    return names, units


def _unit_in(cell: str) -> str:
    unit = re.sub(r"(?<=\S) \(\w+\)$", "", cell).strip("[]()-")  # "V (Voltage)"
    return (
        ""
        if fold(unit) == "none" or (kind_of(unit) is CellKind.NUMBER and unit[:1].isdigit() and "/" not in unit)
        else unit
    )


def _for_channel_numbers(names: Cells, rows: list[Cells], kinds: list[CellKind]) -> Cells:
    """Channels 1 and 2 take the names that settings such as "Property" give them, with more if they are alike."""
    channels = [
        index for index, kind in enumerate(kinds[: len(names)]) if kind is CellKind.NUMBER and names[index].isdigit()
    ]
    given = [""] * len(channels)
    for key in vocabulary.NAMES if channels else ():
        for row in rows:
            if len(row) > channels[-1] and key.fullmatch(key_of(row[0])) and all(row[index] for index in channels):
                given = [f"{row[index]} {name}".strip() for index, name in zip(channels, given, strict=True)]
                if len(set(given)) == len(given):
                    return [given[channels.index(at)] if at in channels else name for at, name in enumerate(names)]
    return names


def _under_groups(names: Cells, above: list[Cells], kinds: list[CellKind]) -> Cells:
    """ "Temp" under "Spindle" and "Temp" under "Motor", where each title stands over the first of its columns."""
    numeric = [index for index, kind in enumerate(kinds[: len(names)]) if kind is CellKind.NUMBER and names[index]]
    counts = Counter(names[index] for index in numeric)
    repeated = [index for index in numeric if counts[names[index]] > 1 and not _is_time(names[index])]
    for row in reversed(above) if repeated else ():
        titles = (row + [""] * len(names))[repeated[0] : repeated[-1] + 1]
        if (
            titles[0]
            and not _mostly_units(titles)
            and all(kind_of(title) is CellKind.TEXT for title in titles if title)
        ):
            spread = [next(filter(None, titles[end::-1])) for end in range(len(titles))]
            joined = {index: f"{spread[index - repeated[0]]} {names[index]}" for index in repeated}
            if len(set(joined.values())) == len(joined):
                return [joined.get(index, name) for index, name in enumerate(names)]
    return names


def align_names(place: str, names: Cells, units: Cells, kinds: list[CellKind], separator: str) -> tuple[Cells, Cells]:
    """Put each name over its column, where the header is shorter than the rows."""
    if len(names) == len(kinds) - 1 and CellKind.TIME in kinds and kinds[-1] is not CellKind.BLANK:
        stamp = kinds.index(CellKind.TIME)
        named = [index for index, name in enumerate(names) if vocabulary.TIME.search(fold(name))]
        gap = None
        if kinds[stamp : stamp + 2] == [CellKind.TIME] * 2 and stamp + 1 not in named:
            gap = stamp + 1  # one name over a date and a time
        elif named[:1] == [stamp - 1] or (stamp == 0 and not named):
            gap = 0  # unnamed row labels, as R writes them
        if gap is not None:
            names, units = ([*labels[:gap], "", *labels[gap:]] for labels in (names, units))
    if separator == " " and len(names) != len(kinds):
        cause = f"there are {len(names)} names over {len(kinds)} columns that are separated by spaces"
        raise UserError(place, cause, "Take the spaces out of the names, or save it as CSV")
    return names, units

"""Columns that vouch for a value: OPC's words and codes, WinCC's validity, FactoryTalk's status letters."""

from dataclasses import replace

import numpy as np

from edge_agent.core.arrays import Mask
from edge_agent.tables import vocabulary
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import fold, split_unit

_OPC_GOOD = 0xC0
_STATUS_LETTERS = {"e", "d", "s", "u"}  # error, disabled, stale, uninitialised; a good sample has none


def with_quality(grid: Grid) -> Grid:
    """Judged over all rows, before tags are told apart: one tag may never have had a good code."""
    headers = {column: fold(grid.names[column]) for column in grid.cells}
    columns = [
        column for column, header in headers.items() if vocabulary.QUALITY.search(header) or header.endswith("status")
    ]
    return replace(grid, bad_lines={column: grid.cells.index[_is_bad(grid, column)] for column in columns})


def quality_columns(grid: Grid, index: int) -> list[int]:
    """ "Quality" speaks for "Value", and "T1 Quality" for the "T1" before it."""
    name = fold(split_unit(grid.names[index])[0])
    if vocabulary.VALUE.fullmatch(name):
        return list(grid.bad_lines)
    beside = index + 1 in grid.bad_lines
    return (
        [index + 1]
        if beside and fold(grid.names[index + 1]).startswith((name.removesuffix("value"), "quality"))
        else []
    )


def _is_bad(grid: Grid, column: int) -> Mask:
    codes, labels = grid.labels(column)
    marks, header = [fold(label) for label in labels], fold(grid.names[column])
    if "192" in marks and np.mean(codes == marks.index("192")) > 0.1:  # a score passes 192 only now and then
        bad = [mark.isdigit() and int(mark) & _OPC_GOOD != _OPC_GOOD for mark in marks]
    elif "validity" in header and all(map(str.isdigit, marks)):
        bad = [mark != "1" for mark in marks]
    elif header == "status" and _STATUS_LETTERS.issuperset(marks) and (codes < 0).any():
        bad = [True] * len(marks)
    else:
        bad = [mark.startswith(("bad", "uncertain", "invalid", "questionable")) for mark in marks]
    return np.array([*bad, False])[codes]

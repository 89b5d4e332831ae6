"""Trend exports that give each pen a time column of its own: time, value, time, value."""

import re
from dataclasses import replace
from itertools import pairwise

from edge_agent.tables import vocabulary
from edge_agent.tables.cells.kinds import CellKind
from edge_agent.tables.layout.grid import Grid
from edge_agent.tables.names import fold


def split_pens(grid: Grid) -> list[Grid]:
    if grid.options.time_columns:
        return [grid]
    layout, names = grid.layout, list(grid.names)
    if starts := _written_times(grid):
        kinds = [CellKind.TIME if index in starts else kind for index, kind in enumerate(layout.kinds)]
        cells = grid.cells.astype({start: "str" for start in starts if layout.kinds[start] is not CellKind.TIME})
        grid = replace(grid, layout=replace(layout, kinds=kinds), cells=cells)
    elif starts := _numeric_times(grid):
        names = [names[0] if index in starts else name for index, name in enumerate(names)]
        grid = replace(grid, names=names)
    else:
        return [grid]
    pens = (grid.cells.iloc[:, start:end].dropna(how="all") for start, end in pairwise([*starts, None]))
    return [replace(grid, cells=pen) for pen in pens if len(pen)]


def _written_times(grid: Grid) -> list[int]:
    """They are evenly spaced, which also finds a pen too short for the sample to have met."""
    kinds = grid.layout.kinds
    times = [index for index, kind in enumerate(kinds) if kind is CellKind.TIME]
    if len(times) < 2 or (size := times[1]) < 2:
        return []
    width = sum(bool(name) or kind is not CellKind.BLANK for name, kind in zip(grid.layout.names, kinds, strict=True))
    starts = list(range(0, width, size))
    if not set(times) <= set(starts) or any(kinds[start] in (CellKind.NUMBER, CellKind.TEXT) for start in starts):
        return []
    if any(
        kinds[at + 1 : at + 2] != [CellKind.NUMBER] or vocabulary.START_OR_END.search(fold(grid.names[at]))
        for at in times
    ):
        return []
    return starts


def _numeric_times(grid: Grid) -> list[int]:
    """They have one name, but for the words of their pen: "Time - Plot 0" beside "Amplitude - Plot 0"."""
    names = [fold(name) for name in grid.layout.names]
    if grid.layout.kinds[0] is not CellKind.NUMBER or not vocabulary.TIME.search(names[0]):
        return []
    spelt = [set(re.findall(r"[^\W\d_]+", name)) for name in names]
    own = [name - following for name, following in pairwise(spelt)]
    starts = [at for at, name in enumerate(own) if name and (name == own[0] or names[at] == names[0])]
    return starts if len(starts) > 1 and starts[0] == 0 else []

"""Users' data files into one clean table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from edge_agent.tables.options import ReadOptions
from edge_agent.tables.table import Table


def read_table(paths: Sequence[Path], options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    frames = [pd.read_csv(path) for path in paths]
    frame = pd.concat(frames)
    stamps = pd.to_datetime(frame.pop(frame.columns[0]), utc=True, format="ISO8601")
    times = stamps.dt.as_unit("us").astype("int64").to_numpy() / 1e6
    numbers = frame.select_dtypes("number")
    starts = tuple(np.cumsum([0, *map(len, frames[:-1])]).tolist())
    period = float(np.median(np.diff(times)))
    return Table(tuple(numbers), numbers.to_numpy(float, copy=True), times, period, starts, source=str(paths[0]))

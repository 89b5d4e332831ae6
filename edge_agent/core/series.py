"""Forward filling and step averaging, for history, training and backtests alike. Rows are the first axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Indices, Mask


def last_known(known: Mask) -> Indices:
    """For each cell, the last row at or before it that is known; row 0 if none is."""
    rows = np.arange(len(known)).reshape(-1, *[1] * (known.ndim - 1))
    return np.maximum.accumulate(np.where(known, rows, 0))


def forward_fill(values: Floats) -> Floats:
    """Each NaN takes the last value before it, if there is one."""
    return np.take_along_axis(values, last_known(~np.isnan(values)), axis=0)


def held_at(moments: Floats, times: Floats, values: Floats, hold_s: float) -> Floats:
    """The last sample at each moment; NaN if there is none, or it is older than `hold_s`."""
    latest = np.searchsorted(times, moments, side="right") - 1
    fresh = latest >= 0
    fresh[fresh] = moments[fresh] - times[latest[fresh]] <= hold_s
    held = np.full((len(moments), *values.shape[1:]), np.nan)
    held[fresh] = values[latest[fresh]]
    return held


def step_means(values: Floats, starts: NDArray[Any], ends: NDArray[Any]) -> Floats:
    """The mean of the known values in rows `start:end`, for each step in order; NaN where there is none."""
    if (ends - starts == 1).all():
        return values[starts]
    known = np.isfinite(values)
    bounds, padding = np.column_stack((starts, ends)).ravel(), [(0, 1), *[(0, 0)] * (values.ndim - 1)]
    totals, counts = (
        np.add.reduceat(np.pad(part, padding), bounds)[::2] for part in (np.where(known, values, 0), known * 1)
    )
    counts[starts >= ends] = 0  # reduceat gives an empty step its first row
    return np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)

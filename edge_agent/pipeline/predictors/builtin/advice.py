"""What a signal's learned response says of a warning: which driver brought it on, and what would avoid it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from edge_agent.core.arrays import Mask
from edge_agent.core.events import Advice
from edge_agent.pipeline.predictors.builtin.features.features import Features
from edge_agent.pipeline.predictors.builtin.features.trends import STEPS

TIMES = STEPS * np.array([0.25, 0.5, 1, 2, 4, np.inf])  # ahead, at which the signal must be under its limit
CANDIDATES = 200
VARIED = 0.2  # of its highest value: a driver that has moved less than this has shown no response
MARGIN = 0.06  # of the rise from the driver's lowest value to the limit
UNEXPLAINED = "none of its drivers explains the rise"


def advise(features: Features, row: int, drivers: Sequence[str], driver: str, limit: float) -> Advice | None:
    """The highest steady value of `driver` that keeps the signal under `limit`, the others staying as they are."""
    heat, column = features.heat, drivers.index(driver)
    if not heat or heat.missing[row] or features.response.maturity[row] < 1:
        return None
    (lowest, highest), now = heat.range[row, :, column], heat.lagged[row, 0, column]
    if not highest - lowest > VARIED * highest or _unexplained(features, row).any():
        return None
    held = np.tile(heat.lagged[row, 1, : heat.drivers], (CANDIDATES, 1))
    held[:, column] = values = np.linspace(lowest, max(highest, now), CANDIDATES)
    pending = np.vecdot(features.response.weights[row], heat.expand(held, row)[:, None] - heat.lagged[row])
    rises = pending @ -np.expm1(-TIMES / heat.lag_steps[:, None])
    # What the drivers have not explained lately is taken to go on for as long again, unless it was a fall.
    unexplained = max(features.rises[row, 0, -1] - features.rises[row, 1, -1], 0)
    paths = features.trends.mean[row] + rises + unexplained * -np.expm1(-TIMES / TIMES[-2])
    safe = (paths.max(axis=1) < limit) & (paths[:, -1] < limit - MARGIN * (limit - paths[0, -1]))
    count = int(safe.argmin())  # up to the first that is not safe; none if all are, for then this is not the cause
    return Advice(driver, _round_down(values[count - 1], highest)) if count else None


def find_cause(features: Features, row: int, drivers: Mapping[str, str | None]) -> str | None:
    """`drivers` gives the units of each."""
    heat = features.heat
    if not heat or heat.missing[row] or features.response.maturity[row] < 1:
        return None
    if _unexplained(features, row).all():
        return UNEXPLAINED
    now, before = heat.lagged[row, 0, : heat.drivers], heat.lagged[row, -1, : heat.drivers]
    one_by_one = np.where(np.eye(heat.drivers, dtype=bool), before, now)
    effects = (heat.expand(now[None], row) - heat.expand(one_by_one, row)) @ features.response.weights[row].sum(axis=0)
    if effects.max() <= 0:
        return None
    name, units = list(drivers.items())[column := int(effects.argmax())]
    verb, farthest = ("risen", max) if now[column] > before[column] else ("fallen", min)
    value = float(f"{farthest(now[column], heat.inputs[row, 0, column]):.3g}")
    return f"{name} has {verb} to {value:g} {units or ''}".rstrip()


def _unexplained(features: Features, row: int) -> Mask:
    """Whether the signal has risen by over twice what its drivers explain: lately, and over two horizons."""
    risen, explained = features.rises[row, :, 1:]
    return (explained < risen / 2) & (risen > 0)


def _round_down(value: float, size: float) -> float:
    """To three digits of the driver's size."""
    digits = 2 - math.floor(math.log10(size))
    return round(math.floor(value * 10.0**digits) / 10.0**digits, digits)

"""The limits and the horizon that a signal's past suggests."""

import math

import numpy as np

from edge_agent.backtest.report.words import duration, level
from edge_agent.backtest.suggest.series import RecordedSignal, changes_over
from edge_agent.core.arrays import Floats

MARGIN, LEAST_MARGIN_K = 0.1, 3  # of the usual range, and for a temperature
LEAST_ROWS_AHEAD = 6
HORIZONS_S = (30, 60, 120, 180, 300, 600, 900, 1200, 1800, 2700, 3600, 7200, 14400, 21600, 43200, 86400, 604800)
LONGEST_HORIZON_S = 3600  # unless the rows are too slow for it


def propose_limits(series: RecordedSignal) -> tuple[dict[str, float], str]:
    """The settings, and the reason. Only a quantity that is known not to be heat gets a low limit."""
    low, high = series.usual
    least = LEAST_MARGIN_K * (1.8 if "F" in (series.units or "") else 1) if series.is_heat else 0
    margin = max(MARGIN * (high - low), least)
    digits = -math.floor(math.log10(margin))
    margin, top, bottom = (_rounded_up(each, digits) for each in (margin, high, -low))
    top, bottom = round(top + margin, digits), -round(bottom + margin, digits)
    limits = {"high": top, "high_high": round(top + margin, digits)}
    if series.units and not series.is_heat and (bottom > 0 or low < 0):
        limits = {"low": bottom} | limits
    usual, peak = (
        f"{level(low, None)} to {level(high, series.units)}",
        level(float(np.nanmax(series.values)), series.units),
    )
    reason = f"it usually ran at {usual}, and peaked at {peak}"
    whole = {key: int(limit) if limit.is_integer() and abs(limit) < 1e15 else limit for key, limit in limits.items()}
    return whole, f"{reason}. The margin is {level(margin, series.units)}"


def _rounded_up(value: float, digits: int) -> float:
    return round(math.ceil(value * 10.0**digits - 1e-9) / 10.0**digits, digits)


def propose_horizon(series: RecordedSignal, at: Floats, period_s: float) -> tuple[int, str]:
    """About the time that the part takes to warm up."""
    low, high = series.usual
    possible = [each for each in HORIZONS_S if each >= LEAST_ROWS_AHEAD * period_s] or [HORIZONS_S[-1]]
    # A horizon that is longer than the machine ever runs at a stretch shows no changes.
    rises = {
        each: changes_over(series.values, at, period_s, round(each / period_s))
        for each in possible
        if each <= max(LONGEST_HORIZON_S, possible[0])
    }
    seen = [each for each, changes in rises.items() if len(changes) >= len(at) / 4] or possible[:1]
    for horizon_s in seen:
        if len(rises[horizon_s]) and np.percentile(rises[horizon_s], 99) >= (high - low) / 2:
            return horizon_s, f"its fast rises cover half of its usual range within {duration(horizon_s)}"
    return seen[-1], f"it takes over {duration(seen[-1])} to rise by half of its usual range"

"""The charts' past, out of the store, so that a restart or reload does not empty them."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np

from edge_agent.outputs.live import LiveState
from edge_agent.store.history import History


def read_past(live: LiveState, names: list[str], span_s: float, step_s: float) -> dict[float, list[float | None]]:
    """What each signal read at each step, by monotonic time. It blocks."""
    at, now = live.clock(), datetime.now(UTC)
    ages = np.arange(span_s, 0, -step_s)
    moments = now.timestamp() - ages
    table = np.full((len(ages), len(names)), np.nan)
    columns = {name: column for column, name in enumerate(names)}
    for blocks in History(live.config.gateway.state_dir, now - timedelta(seconds=span_s), now).blocks():
        for block in blocks:
            shown = {
                own: columns[key] for own, n in enumerate(block.names) if (key := f"{block.device}.{n}") in columns
            }
            if shown:
                times = block.times() / 1e6
                latest = np.searchsorted(times, moments, side="right") - 1
                rows = np.flatnonzero(
                    (latest >= 0) & (moments - times[latest] <= live.lifetimes[names[min(shown.values())]])
                )
                table[rows[:, None], list(shown.values())] = block.values()[latest[rows]][:, list(shown)]
    known = ~np.isnan(table).all(axis=1)
    return {
        at - age: [None if math.isnan(value) else value for value in row]
        for age, row in zip(ages[known].tolist(), table[known].tolist(), strict=True)
    }

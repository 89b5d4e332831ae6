"""When the plant was not healthy, by the stored alarms. Those times must not be learnt as normal."""

import itertools
import math
from collections.abc import Collection
from pathlib import Path

import msgspec
import numpy as np

from edge_agent.core.alarm_kinds import HOTTER, LIMIT_KINDS, SENSOR
from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.events import Alarm
from edge_agent.store.reading.history import HistoryReader

# A fault is older than its alarm: so many seconds before each kind are left out too.
LEAD_S = {HOTTER: 86400, SENSOR: 0} | dict.fromkeys(LIMIT_KINDS.values(), 3600)


def find_faults(state_dir: Path, signals: Collection[str], times: Floats) -> tuple[Mask, Mask]:
    """The times at which the plant was at fault, and those at which a probe was."""
    plant, probe = np.zeros((2, len(times)), bool)
    history, began = HistoryReader(state_dir), dict[tuple[str, str], float]()

    def mark(kind: str, start: float, end: float) -> None:
        first, last = np.searchsorted(times, (start - LEAD_S[kind], end))
        (probe if kind == SENSOR else plant)[first:last] = True

    stored = (msgspec.json.decode(payload, type=Alarm) for payload in history.payloads("events"))
    seen = set()
    for alarm in itertools.chain(stored, history.standing_alarms()):
        key, time = (alarm.signal, alarm.kind), alarm.time.timestamp()
        if alarm.signal not in signals or alarm.kind not in LEAD_S:
            continue
        if key not in seen and (alarm.change == "cleared" or (alarm.active and alarm.change != "raised")):
            began[key] = -math.inf  # it was raised before the oldest event that is kept
        seen.add(key)
        if alarm.active or alarm.shelved_until:  # shelving hides a fault, and does not mend it
            began.setdefault(key, time)
        elif key in began:
            mark(alarm.kind, began.pop(key), time)
    for (_, kind), start in began.items():
        mark(kind, start, math.inf)
    return plant, probe


def states_at(state_dir: Path, signal: str, times: Floats) -> tuple[list[str | None], Mask]:
    """The signal's recipe at each time, and whether its machine was off."""
    states = sorted(
        (each for each in HistoryReader(state_dir).states() if each.signal == signal), key=lambda each: each.time
    )
    places = np.searchsorted([each.time.timestamp() for each in states], times, side="right")
    recipes = [None, *(each.recipe for each in states)]
    return [recipes[place] for place in places], np.array([False, *(each.off for each in states)])[places]

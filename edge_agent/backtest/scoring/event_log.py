"""What the pipeline said, live or in a replay, sorted by signal."""

from collections import defaultdict

import numpy as np

from edge_agent.backtest.scoring.spans import as_spans, merge
from edge_agent.core.alarm_kinds import EARLY_WARNING
from edge_agent.core.arrays import Floats
from edge_agent.core.events import Alarm, Forecast, SignalState


class EventLog:
    def __init__(self) -> None:
        self.alarms: list[tuple[float, Alarm]] = []  # each with its `at`
        self.states: dict[str, list[tuple[float, SignalState]]] = defaultdict(list)
        self.stated: dict[str, dict[float, Forecast]] = defaultdict(dict)  # as each early warning was raised
        self.latest: dict[str, Forecast] = {}  # kept up by whoever has the forecasts, before each alarm is added
        self._active: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._shelved: dict[tuple[str, str], list[float]] = defaultdict(list)

    def add(self, event: Alarm | SignalState, at: float) -> None:
        if isinstance(event, SignalState):
            self.states[event.signal].append((at, event))
            return
        self.alarms.append((at, event))
        if event.kind == EARLY_WARNING and event.change == "raised" and event.signal in self.latest:
            self.stated[event.signal][at] = self.latest[event.signal]
        for edges, stands in ((self._active, event.active), (self._shelved, event.shelved_until is not None)):
            if stands != len(edges[event.signal, event.kind]) % 2:
                edges[event.signal, event.kind].append(at)

    def active(self, signal: str, *kinds: str) -> Floats:
        """When an alarm of any of these kinds stood."""
        return _spans(self._active, signal, kinds)

    def shelved(self, signal: str, *kinds: str) -> Floats:
        return _spans(self._shelved, signal, kinds)


def _spans(edges: dict[tuple[str, str], list[float]], signal: str, kinds: tuple[str, ...]) -> Floats:
    """A gateway's clock may have been set back while an alarm stood."""
    spans = np.vstack([as_spans(edges.get((signal, kind), [])) for kind in kinds])
    return merge(np.maximum.accumulate(spans, axis=1))

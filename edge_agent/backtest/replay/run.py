"""The daemon's pipeline over a recording, keeping what the report needs."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from edge_agent.backtest.feed import feed, row_clock
from edge_agent.backtest.replay.recording import fit_recording
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import EARLY_WARNING
from edge_agent.core.events import Alarm, Event, Forecast
from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.tables.table import Floats, Table


@dataclass
class Trace:
    """One signal's forecasts."""

    risks: "array[float]" = field(default_factory=lambda: array("d"))  # at, risk, horizon; and again
    first: dict[float, Forecast] = field(default_factory=dict)  # of each early warning, by its `at`


@dataclass(frozen=True, eq=False)
class Replay:
    config: Config
    table: Table
    clock: Floats  # each row's `at`
    columns: dict[str, Floats]
    notes: list[str]
    alarms: list[Alarm]
    turns: dict[tuple[str, str], list[float]]  # by signal and kind: when it was raised, cleared, raised...
    traces: dict[str, Trace]
    health: list[ModelHealth]

    def spans(self, signal: str, kind: str) -> Floats:
        """When an alarm stood, as rows of start and end; the end is infinite if it never cleared."""
        turns = self.turns.get((signal, kind), [])
        return np.array([*turns, np.inf][: len(turns) + len(turns) % 2]).reshape(-1, 2)

    def unix(self, at: Floats | float) -> Floats:
        return np.asarray(np.interp(at, self.clock, self.table.times))

    @property
    def recorded_s(self) -> float:
        """Without the gaps."""
        return float(np.minimum(np.diff(self.clock), 3 * self.table.period_s).sum()) + self.table.period_s


def run_replay(config: Config, table: Table, listen: Callable[[list[Event]], object] | None = None) -> Replay:
    """`listen` is handed the events of each row that has any."""
    config, columns, notes = fit_recording(config, table)
    pipeline = Pipeline(config, "replay")
    alarms: list[Alarm] = []
    turns: dict[tuple[str, str], list[float]] = defaultdict(list)
    traces: dict[str, Trace] = defaultdict(Trace)
    latest: dict[str, Forecast] = {}
    for _, at, _, events in feed(pipeline, table, columns):
        if listen and events:
            listen(events)
        for event in events:
            if type(event) is Forecast:
                if event.risk is not None:
                    latest[event.signal] = event
                    traces[event.signal].risks.extend((at, event.risk, event.horizon_s[-1]))
            elif type(event) is Alarm:
                alarms.append(event)
                if event.active != len(turns[event.signal, event.kind]) % 2:
                    turns[event.signal, event.kind].append(at)
                    if event.active and event.kind == EARLY_WARNING:
                        traces[event.signal].first[at] = latest[event.signal]
    return Replay(config, table, row_clock(table), columns, notes, alarms, dict(turns), dict(traces), pipeline.health())

"""The daemon's pipeline over a recording, keeping what the report needs."""

import struct
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edge_agent.backtest.feed import OnShareDone, feed, row_clock
from edge_agent.backtest.replay.recording import fit_recording, good_values
from edge_agent.backtest.scoring.event_log import EventLog
from edge_agent.backtest.scoring.signals import ScoredSignal, score_signal
from edge_agent.config.settings import Config
from edge_agent.core.arrays import Floats
from edge_agent.core.events import Alarm, Event, Forecast, Reading, SignalState
from edge_agent.core.health import ModelHealth
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.predictors.prediction import BUILTIN
from edge_agent.tables.table import Table

_pack_row = struct.Struct("4d").pack


@dataclass(frozen=True, eq=False)
class Replay:
    config: Config
    table: Table
    clock: Floats  # each row's `at`
    columns: dict[str, Floats]
    notes: list[str]
    log: EventLog
    risks: dict[str, Floats]  # of each signal that was forecast against a limit: as `sweep` takes them
    health: list[ModelHealth]

    def scored(self, name: str) -> ScoredSignal:
        """A trained model has a horizon of its own, which counts if that model made most of the forecasts."""
        settings, (_, _, horizons, trained) = self.config.signals[name], self.risks[name].T
        horizon_s = float(np.median(horizons[trained > 0])) if trained.mean() > 0.5 else self.config.horizon_of(name)
        over = self._good(settings.rise.over) if settings.rise else None
        return score_signal(name, settings, horizon_s, self.log, self.clock, self._good(name), over)

    def _good(self, name: str) -> Floats:
        return good_values(self.columns.get(name, np.full(len(self.clock), np.nan)), self.config.signals[name])


def run_replay(
    config: Config,
    table: Table,
    listen: Callable[[list[Event]], object] | None = None,
    progress: OnShareDone | None = None,
) -> Replay:
    """`listen` is handed the events of each row that has any."""
    config, columns, notes = fit_recording(config, table)
    pipeline, log = Pipeline(config, "replay"), EventLog()
    risks: dict[str, bytearray] = defaultdict(bytearray)
    calculated = {name: np.full(len(table.times), np.nan) for name in config.formulas}
    for row, at, _, events in feed(pipeline, table, columns, progress, every_row=False):
        if listen and events:
            listen(events)
        for event in events:
            if type(event) is Forecast:
                if event.risk is not None:
                    log.latest[event.signal] = event
                    risks[event.signal] += _pack_row(at, event.risk, event.horizon_s[-1], event.model != BUILTIN)
            elif isinstance(event, Alarm | SignalState):
                log.add(event, at)
            elif type(event) is Reading:
                for name, value in event.values.items():
                    if value is not None:
                        calculated[f"{event.device}.{name}"][row] = value
    by_signal: dict[str, Floats] = {
        name: np.frombuffer(risks[name]).reshape(-1, 4) for name in config.signals if name in risks
    }
    return Replay(config, table, row_clock(table), columns | calculated, notes, log, by_signal, pipeline.health())

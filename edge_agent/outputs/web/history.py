"""What the page asks of the history. Every method blocks, so it runs off the event loop. Times are Unix seconds."""

import itertools
import math
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from edge_agent.core.commands import LabValue
from edge_agent.core.events import Forecast, SignalState
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.web.incidents import Incident, find_incidents, standing_between
from edge_agent.outputs.web.trend import Cell, cell
from edge_agent.store.reading.extremes import read_extremes
from edge_agent.store.reading.history import HistoryReader
from edge_agent.store.reading.overview import read_overview, update_overview

STEPS = 480
DAY_S = OVERVIEW_FROM_S = 86400
MOST_TRANSITIONS, MOST_INCIDENTS, MOST_ROWS = 20_000, 500, 200
MOST_CHARTS = 9  # of one incident
MOST_LAB_VALUES, LAB_VALUES_S = 5, 7 * DAY_S


class ChartSeries(msgspec.Struct):
    start: float
    step_s: float
    cells: dict[str, list[Cell]]
    whole: bool  # False while the overview is still being made


class HistoryQueries:
    def __init__(self, live: LiveState) -> None:
        self._config, self._estimates, self._inputs = live.config, live.catalog.estimates, live.catalog.inputs

    def update_overview(self) -> bool:
        return update_overview(HistoryReader(self._config.gateway.state_dir), bool(self._estimates))

    def series(self, names: Collection[str], since: float, until: float, steps: int = STEPS) -> ChartSeries:
        history, estimates = self._history(since, until), any(name in self._estimates for name in names)
        if until - since >= OVERVIEW_FROM_S:
            extremes, whole = read_overview(history, names, steps, estimates)
        else:
            extremes, whole = read_extremes(history, names, steps, estimates), True
        found = {name: both for name, both in extremes.by_name().items() if name in names}
        cells = {name: list(map(cell, low.tolist(), high.tolist(), strict=True)) for name, (low, high) in found.items()}
        return ChartSeries(extremes.start / 1e6, extremes.step / 1e6, cells, whole)

    def incidents(self, since: float, until: float) -> dict[str, Any]:
        """Those that stood at some time in the span, the newest first."""
        # The margin keeps an incident whole whose other alarms lie just outside the span.
        start, end = (datetime.fromtimestamp(seconds, UTC) for seconds in (since - DAY_S, until + DAY_S))
        transitions, whole = standing_between(HistoryReader(self._config.gateway.state_dir).alarms(), start, end)
        found = [
            replace(one, transitions=[])
            for one in find_incidents(transitions, self._horizon)
            if one.began.timestamp() <= until and (one.ended is None or one.ended.timestamp() >= since)
        ]
        return {"incidents": found[::-1][:MOST_INCIDENTS], "whole": whole and len(found) <= MOST_INCIDENTS}

    def incident(self, signal: str, id_: str, began: float) -> dict[str, Any] | None:
        now, horizon = datetime.now(UTC).timestamp(), self._horizon(signal)
        onward = HistoryReader(self._config.gateway.state_dir, datetime.fromtimestamp(began - 1, UTC)).alarms()
        own = itertools.dropwhile(lambda alarm: alarm.id != id_, (alarm for alarm in onward if alarm.signal == signal))
        found = find_incidents(itertools.islice(own, MOST_TRANSITIONS), self._horizon)
        if not found:
            return None
        incident = found[0]
        ended = incident.ended.timestamp() if incident.ended else now
        names, since, until = self._with_drivers(signal), began - 2 * horizon, max(ended, began) + horizon
        return {
            "incident": replace(incident, transitions=incident.transitions[:MOST_ROWS]),
            "not_shown": max(len(incident.transitions) - MOST_ROWS, 0),
            "forecast": self._forecast(incident),
            "state": self._state(signal, incident.reached or incident.began),
            "names": names,
            "series": self.series(names, since, until),
        }

    def lab_values(self, signal: str) -> list[LabValue]:
        """The latest ones given by command, as they stand after corrections."""
        now = datetime.now(UTC).timestamp()
        labs = self._history(now - LAB_VALUES_S, now + DAY_S).lab_values()
        by_time = {lab.time: lab for lab in labs if lab.signal == signal}
        return [lab for _, lab in sorted(by_time.items(), reverse=True) if lab.value is not None][:MOST_LAB_VALUES]

    def _with_drivers(self, source: str) -> list[str]:
        names = [source]
        if signal := self._config.signals.get(source):
            names += [*signal.drivers, *([signal.rise.over] if signal.rise else ())]
        return list(dict.fromkeys([*names, *self._inputs.get(source, ())]))[:MOST_CHARTS]

    def _horizon(self, source: str) -> float:
        signal = self._config.signals.get(source)
        return (signal and signal.horizon) or self._config.warnings.horizon

    def _history(self, since: float, until: float) -> HistoryReader:
        span = (datetime.fromtimestamp(seconds, UTC) for seconds in (since, until))
        return HistoryReader(self._config.gateway.state_dir, *span)

    def _state(self, signal: str, moment: datetime) -> SignalState | None:
        """The recipe and limits that were in force."""
        states = HistoryReader(self._config.gateway.state_dir, until=moment).states()
        earlier = (state for state in states if state.signal == signal and state.time <= moment)
        return max(earlier, key=lambda state: state.time, default=None)

    def _forecast(self, incident: Incident) -> Forecast | None:
        """The one that raised the warning. With no warning, the last before the alarm."""
        moment = incident.warned or incident.began - timedelta(microseconds=1)
        history = self._history(moment.timestamp() - self._horizon(incident.signal), math.ceil(moment.timestamp()))
        made = (one for one in history.forecasts(incident.signal) if one.time <= moment and one.value)
        return max(made, key=lambda forecast: forecast.time, default=None)

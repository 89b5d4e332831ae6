"""What a gateway stored in a stretch of time, handed in as plain values."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from edge_agent.backtest.scoring.event_log import EventLog
from edge_agent.backtest.scoring.signals import ScoredSignal, score_signal
from edge_agent.config.sections.warnings import WarningKeys
from edge_agent.config.settings import Config
from edge_agent.core.alarm_kinds import EARLY_WARNING, LIMIT_KINDS
from edge_agent.core.arrays import Floats
from edge_agent.core.events import Alarm, Forecast, SignalState
from edge_agent.pipeline.predictors.prediction import BUILTIN

EASED = 0.85  # of a load's mean in the half horizon before a warning, for its mean in the horizon after


@dataclass(frozen=True, eq=False)
class Period:
    """What a gateway stored. Times are Unix seconds."""

    config: Config
    since: datetime
    until: datetime
    events: Sequence[Alarm | SignalState]  # from before `since` too
    step_ends: Floats
    extremes: Mapping[str, tuple[Floats, Floats]]  # the lowest and highest reading in each step
    forecast: Callable[[str, datetime], Forecast | None]

    @cached_property
    def log(self) -> EventLog:
        log = EventLog()
        for event in self.events:
            log.latest.pop(event.signal, None)
            raises = isinstance(event, Alarm) and (event.kind, event.change) == (EARLY_WARNING, "raised")
            if raises and event.time >= self.since and (forecast := self.forecast(event.signal, event.time)):
                log.latest[event.signal] = forecast
            log.add(event, event.time.timestamp())
        for name, stated in log.stated.items():
            settings = self.settings(name)
            if not (log.states[name] or settings.rise or settings.floor > -np.inf):
                log.states[name] = list(self._former_limits(name, stated))
        return log

    def _former_limits(self, name: str, stated: Mapping[float, Forecast]) -> Iterator[tuple[float, SignalState]]:
        """An edit of a plain high limit is not stored, but each warning names one. That holds halfway to the next."""
        known = [(at, each.limit) for at, each in stated.items() if each.limit is not None]
        known.append((self.until.timestamp(), self.settings(name).ceiling))
        for (before, _), (at, high) in itertools.pairwise([(-np.inf, 0), *known]):
            state = SignalState(
                signal=name, time=self.since, limits={"high": high}, recipe=None, off=False, suppressed=False
            )
            yield (before + at) / 2, state

    def settings(self, name: str) -> WarningKeys:
        """The defaults, for a signal that has since left the config."""
        return self.config.signals.get(name) or WarningKeys()

    def scored(self, name: str) -> ScoredSignal:
        """It is large, so only one is held at a time."""
        settings, (low, high) = self.settings(name), self._readings(name)
        horizons = [
            each.horizon_s[-1] for each in self.log.stated[name].values() if each.horizon_s and each.model != BUILTIN
        ]
        horizon_s = float(np.median(horizons)) if horizons else float(settings.horizon or self.config.warnings.horizon)
        over = self._readings(settings.rise.over)[0] if settings.rise else None
        nearest = np.where(low - settings.floor < settings.ceiling - high, low, high)
        at = np.append(self.since.timestamp(), self.step_ends)
        return score_signal(name, settings, horizon_s, self.log, at, nearest, over)

    def eased(self, signal: ScoredSignal) -> int:
        settings, horizon_s = self.settings(signal.name), signal.score.horizon_s
        loads = [self._readings(name)[1][1:] for name in settings.drivers if not self.settings(name).is_temperature]

        def mean(load: Floats, start: float, end: float) -> float:
            values = load[slice(*self.step_ends.searchsorted([start, end], "right"))]
            return float(np.nanmean(np.abs(values))) if np.isfinite(values).any() else np.nan

        return sum(
            any(mean(load, at, at + horizon_s) < EASED * mean(load, at - horizon_s / 2, at) for load in loads)
            for at in signal.score.warnings[signal.score.false, 0].tolist()
        )

    def _readings(self, name: str) -> tuple[Floats, Floats]:
        """With none for the moment at which the period starts."""
        low, high = self.extremes.get(name) or np.full((2, len(self.step_ends)), np.nan)
        return np.append(np.nan, low), np.append(np.nan, high)


def reviewed_signals(config: Config, events: Sequence[Alarm | SignalState]) -> list[str]:
    """Those with a limit now or in the past. An estimate is never warned of, so it is not among them."""
    kinds, models = {EARLY_WARNING, *LIMIT_KINDS.values()}, {model.name for model in config.model}
    alarmed = (event.signal for event in events if isinstance(event, Alarm) and event.kind in kinds)
    return [
        name
        for name in dict.fromkeys([*config.limited, *alarmed])
        if name.partition(".")[0] not in models or name in config.signals
    ]


def needed_signals(config: Config, reviewed: Sequence[str]) -> set[str]:
    settings = [config.signals[name] for name in reviewed if name in config.signals]
    drivers = (name for each in settings for name in each.drivers)
    return {*reviewed, *drivers, *(each.rise.over for each in settings if each.rise)}

"""One signal's readings and alarms, brought together and scored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_agent.backtest.scoring.event_log import EventLog
from edge_agent.backtest.scoring.rules import PlainRules, TunedRule
from edge_agent.backtest.scoring.spans import merge, spans_where, within
from edge_agent.backtest.scoring.warnings import Overheats, WarningScore
from edge_agent.config.sections.limits import Limits
from edge_agent.core.alarm_kinds import EARLY_WARNING, HOTTER, LIMIT_KINDS
from edge_agent.core.arrays import Floats, Mask
from edge_agent.core.events import Forecast


@dataclass(frozen=True, eq=False)
class ScoredSignal:
    name: str
    units: str | None
    at: Floats  # of the good readings
    values: Floats
    floor: Floats  # the limits in force at each of them; infinite for none
    ceiling: Floats
    scored: Mask  # false while the machine was off, or its alarms were suppressed or shelved
    overheats: Overheats
    score: WarningScore
    hotter_than_load: Floats
    stated: dict[float, Forecast]  # by the `at` of the warning that it raised

    @cached_property
    def rules(self) -> dict[str, TunedRule]:
        """Empty where there is no crossing to tune them on."""
        known = self.scored & np.isfinite(self.distance)
        if not (self.score.crossings and known.any()):
            return {}
        rules = PlainRules(self.at[known], self.distance[known], self.overheats.horizon_s, self.units)
        return rules.tuned(self.overheats)

    @cached_property
    def distance(self) -> Floats:
        """How far inside its limits each reading lies."""
        return np.minimum(self.ceiling - self.values, self.values - self.floor)

    @cached_property
    def worst_first(self) -> list[int]:
        """The crossings: those that were not caught, the farthest past the limit first; then by their lead."""
        spans = self.overheats.spans[self.overheats.is_crossing]
        depths = [self.distance[self.rows(*span)].min(initial=0) for span in spans]
        caught = self.score.in_time
        return np.lexsort((np.where(caught, self.score.leads_s, depths), caught)).tolist()

    def rows(self, start: float, end: float) -> slice:
        """Up to the first reading that is not before `end`."""
        return slice(int(self.at.searchsorted(start)), int(self.at.searchsorted(end)) + 1)

    def peak(self, start: float, end: float) -> float:
        """The reading that came nearest to the limit, or went farthest past it."""
        rows = self.rows(start, end)
        return float(self.values[rows][self.distance[rows].argmin()]) if rows.start < len(self.at) else np.nan

    def stated_before(self, crossing: float) -> Forecast | None:
        """The forecast that raised the warning which still stood at this crossing."""
        standing = (raised for raised, cleared in self.score.warnings.tolist() if raised < crossing <= cleared)
        return self.stated.get(next(standing, np.nan))


def score_signal(
    name: str, limits: Limits, horizon_s: float, log: EventLog, at: Floats, values: Floats, over: Floats | None = None
) -> ScoredSignal:
    """`values` has NaN for a bad reading. `over` holds the signal that a limit on the rise refers to."""
    first, last = (at[0], at[-1]) if len(at) else (-np.inf, np.inf)
    good = np.isfinite(values)
    at, values = at[good], values[good]
    floor, ceiling, quiet = _in_force(name, limits, log, at)
    if limits.rise and over is not None:
        ceiling = np.fmin(ceiling, over[good] + limits.rise.high)

    past = ~quiet & ((values >= ceiling) | (values <= floor))
    alarmed = _backdated(log.active(name, *LIMIT_KINDS.values()), at, past, limits.on_delay)
    # Shelving silences an alarm, but the overheat still counts.
    unannounced = spans_where(at, past & within(log.shelved(name, *LIMIT_KINDS.values()), at))
    beyond = merge(np.vstack([alarmed, merge(unannounced, horizon_s)]))
    scored = ~quiet & ~within(log.shelved(name, EARLY_WARNING), at)

    def in_period(spans: Floats) -> Floats:
        return spans[(spans[:, 1] > first) & (spans[:, 0] <= last)]

    overheats = Overheats(in_period(beyond), at[scored], horizon_s)
    score = overheats.score(in_period(log.active(name, EARLY_WARNING)))
    hotter = in_period(log.active(name, HOTTER))
    return ScoredSignal(
        name, limits.units, at, values, floor, ceiling, scored, overheats, score, hotter, log.stated[name]
    )


def _backdated(alarms: Floats, at: Floats, past: Mask, on_delay: float) -> Floats:
    """To the reading that first passed the limit. The wait for `on_delay`, or for a jump's confirmation, is no lead."""
    if not len(alarms) or not past.any():
        return alarms
    spans, raised = spans_where(at, past), alarms[:, 0]
    passed = np.append(spans[:, 0], np.inf)[spans[:, 1].searchsorted(raised)]
    earliest = at[(at.searchsorted(raised - on_delay) - 1).clip(0)]
    began = np.maximum(passed, earliest)
    began = np.minimum(raised, began)
    return np.column_stack([began, alarms[:, 1]])


def _in_force(name: str, limits: Limits, log: EventLog, at: Floats) -> tuple[Floats, Floats, Mask]:
    """At each reading: the first limit on either side, and whether the machine was off or its alarms suppressed."""
    states = sorted(log.states[name], key=lambda pair: pair[0])
    levels = [limits.levels, *(state.limits for _, state in states)]
    floors = np.array([each.get("low", each.get("low_low", -np.inf)) for each in levels], float)
    ceilings = np.array([each.get("high", each.get("high_high", np.inf)) for each in levels], float)
    quiet = np.array([False, *(state.off or state.suppressed for _, state in states)])
    which = np.searchsorted([changed for changed, _ in states], at, side="right")
    return floors[which], ceilings[which], quiet[which]

"""The `early-warning` alarm, from each forecast's outlook."""

from edge_agent.core.alarm_kinds import EARLY_WARNING, OVERHEAT
from edge_agent.core.durations import format_duration
from edge_agent.core.events import Forecast
from edge_agent.pipeline.alarms.book import AlarmBook
from edge_agent.pipeline.alarms.limits import LimitWatch

BLIND_GRACE_S = 60


class EarlyWarnings:
    def __init__(self, limits: dict[str, LimitWatch], book: AlarmBook) -> None:
        self._limits, self._book = limits, book
        self._expected: dict[str, float] = {}

    def review(self, forecast: Forecast, at: float) -> None:
        signal, time, watch = forecast.signal, forecast.time, self._limits.get(forecast.signal)
        if watch is None:
            return
        if forecast.outlook == "safe":
            self._book.clear(signal, EARLY_WARNING, f"{signal} is no longer heading for its limit", time)
        elif suppression := watch.suppression():
            self._book.clear(signal, EARLY_WARNING, suppression, time, "suppressed")
        elif forecast.outlook == "reaching-limit":
            left = forecast.time_to_limit_s or 0
            self._expected[signal] = at + left
            limit = "its limit" if forecast.limit is None else watch.amount(forecast.limit)
            if left or not self._book.holds(signal, OVERHEAT):  # one that follows its overheat is not early
                when = f"in {format_duration(max(round(left), 1))}" if left else "now"
                self._book.raise_(signal, EARLY_WARNING, f"{signal} reaches {limit} {when}", time)
        # A dropout does not cool the machine, so the warning stands until its time has passed.
        elif self._book.holds(signal, EARLY_WARNING) and at > self._expected.setdefault(signal, at) + BLIND_GRACE_S:
            self._book.clear(signal, EARLY_WARNING, f"{signal} can no longer be forecast: {forecast.reason}", time)

"""What the page draws, as JSON. Times are monotonic seconds, so neither side's wall clock matters."""

import secrets
from collections import deque
from typing import Any

import msgspec

from edge_agent.outputs.live import STALE_S, LiveState

MOST_POINTS = 300
MOST_ALARMS = 100
TREND_ROWS = 360


class View:
    def __init__(self, live: LiveState) -> None:
        self._live = live
        self._run = secrets.token_hex(4)  # tells a page that its layout and trend are another config's
        config = live.config
        assert config.web
        horizons = [signal.horizon or config.warnings.horizon for signal in config.signals.values()]
        self.history_s = config.web.history or min(3 * max(horizons), 86400)
        self.step_s = max(self.history_s / TREND_ROWS, 1.0)
        self.names = sorted(live.points, key=lambda name: not self._watched(name))[:MOST_POINTS]
        self._trend: deque[tuple[float, msgspec.Raw]] = deque(maxlen=TREND_ROWS + 2)
        self._sample_due = 0.0

    def _watched(self, name: str) -> bool:
        point = self._live.points[name]
        return bool(point.estimated or point.limits.levels or point.limits.rise or name in self._live.catalog.forecasts)

    def record(self, at: float) -> None:
        if at + 0.5 >= self._sample_due:  # beats come about once a second, so the nearest one serves
            self._sample_due = max(self._sample_due, at - 0.5) + self.step_s
            self._trend.append(_row(at, [self._live.value(name, at).value for name in self.names]))

    def record_past(self, rows: dict[float, list[float | None]]) -> None:
        """Put stored rows before the live ones."""
        live, self._run = list(self._trend), secrets.token_hex(4)
        self._trend.clear()
        self._trend.extend([_row(at, rows[at]) for at in sorted(rows) if not live or at < live[0][0]] + live)

    def update(self, state: bytes, run: str, after: float) -> bytes:
        """What a page lacks that has the trend of `run` up to `after`."""
        known = run == self._run
        rows = [row for at, row in self._trend if not known or at > after]
        return msgspec.json.encode(
            {"layout": None if known else self._layout(), "trend": rows, "state": msgspec.Raw(state)}
        )

    def _layout(self) -> dict[str, Any]:
        live = self._live
        return {
            "run": self._run,
            "gateway": live.config.gateway.name,
            "history_s": float(self.history_s),
            "step_s": self.step_s,
            "stale_s": STALE_S,
            "not_shown": len(live.points) - len(self.names),
            "points": [
                {
                    "name": name,
                    "units": live.points[name].units,
                    "limits": live.points[name].limits.levels,
                    "estimated": live.points[name].estimated,
                    "forecast": name in live.catalog.forecasts,
                    "watched": self._watched(name),
                }
                for name in self.names
            ],
        }

    def state(self, at: float) -> bytes:
        live = self._live
        alarms = [
            alarm
            for kinds in live.alarms.values()
            for alarm in kinds.values()
            if alarm.active or not alarm.acknowledged or alarm.shelved_until
        ]
        alarms.sort(key=lambda alarm: (alarm.active, alarm.kind != "sensor", alarm.time), reverse=True)
        return msgspec.json.encode(
            {
                "at": at,
                "alive": live.alive(at),
                "points": [self._point(name, at) for name in self.names],
                "alarms": alarms[:MOST_ALARMS],
                "active_alarms": sum(alarm.active for alarm in alarms),
                "health": live.health,
            }
        )

    def _point(self, name: str, at: float) -> dict[str, Any]:
        point = self._live.value(name, at)._asdict() | {"alarms": list(self._live.active(name))}
        if latest := self._live.path(name, at):
            forecast = self._live.forecast(name, at)
            point |= {"forecast": latest[0], "forecast_age_s": latest[1]}
            point |= {"outlook": forecast.outlook, "time_to_limit_s": forecast.time_to_limit_s}
        return point


def _row(at: float, values: list[float | None]) -> tuple[float, msgspec.Raw]:
    at = round(at, 2)
    return at, msgspec.Raw(msgspec.json.encode([at, *values]))

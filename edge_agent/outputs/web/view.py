"""What the live page draws, as JSON. Times called `at` are monotonic, so neither side's wall clock matters."""

import math
import secrets
import time
from typing import Any

import msgspec

from edge_agent.core.alarm_kinds import ALARM_KINDS
from edge_agent.core.events import Alarm
from edge_agent.outputs.live import STALE_S, LiveState
from edge_agent.outputs.web.history import ChartSeries
from edge_agent.outputs.web.trend import Trend

MOST_POINTS = 300
MOST_ALARMS = 100


class LiveView:
    def __init__(self, live: LiveState) -> None:
        config = live.config
        assert config.web
        self._live, self._settings = live, config.web
        self._run = secrets.token_hex(4)  # tells a page that its layout and trend are another config's
        horizons = [signal.horizon or config.warnings.horizon for signal in config.signals.values()]
        self.history_s = float(config.web.history or min(3 * max(horizons), 86400))
        self.names = sorted(live.points, key=lambda name: not self._watched(name))[:MOST_POINTS]
        self.trend = Trend(live, self.names, self.history_s)

    def recall(self, stored: ChartSeries) -> None:
        first_at = self._live.clock() - (time.time() - stored.start - stored.step_s / 2)
        self.trend.prepend(first_at, stored.step_s, stored.cells)
        self._run = secrets.token_hex(4)

    def update(self, state: bytes, run: str, after: float) -> bytes:
        """What a page lacks that has the trend of `run` up to `after`."""
        known = run == self._run
        layout, rows = None if known else self._layout(), self.trend.after(after if known else -math.inf)
        return msgspec.json.encode({"layout": layout, "trend": rows, "state": msgspec.Raw(state)})

    def state(self, at: float, broker_connected: bool) -> bytes:
        live, active = self._live, self._live.standing()
        inactive = (alarm for kinds in live.alarms.values() for alarm in kinds.values() if not alarm.active)
        quiet = [alarm for alarm in inactive if alarm.shelved_until or not alarm.acknowledged]
        quiet.sort(key=lambda alarm: (bool(alarm.shelved_until), alarm.time), reverse=True)
        return msgspec.json.encode(
            {
                "at": at,
                "time": time.time(),
                "alive": live.alive(at),
                "points": [self._point(name, at) for name in self.names],
                "unfinished": self.trend.unfinished(),
                "alarms": active[:MOST_ALARMS],
                "active_alarms": len(active),
                "quiet_alarms": quiet[:MOST_ALARMS],
                "broker_connected": broker_connected,
                "health": live.health,
            }
        )

    def _watched(self, name: str) -> bool:
        catalog = self._live.catalog
        limited = any(ALARM_KINDS[kind].limit for kind in catalog.alarms.get(name, ()))
        return limited or name in catalog.estimates or name in catalog.forecasts

    def _layout(self) -> dict[str, Any]:
        live = self._live
        return {
            "run": self._run,
            "gateway": live.config.gateway.name,
            "commands": self._settings.commands,
            "history_s": self.history_s,
            "history_is_set": self._settings.history is not None,
            "step_s": self.trend.step_s,
            "stale_s": STALE_S,
            "kinds": ALARM_KINDS,
            "not_shown": len(live.points) - len(self.names),
            "points": [
                {
                    "name": name,
                    "units": live.points[name].units,
                    "estimated": live.points[name].estimated,
                    "forecast": name in live.catalog.forecasts,
                    "watched": self._watched(name),
                    "lifetime_s": live.lifetimes.get(name),
                }
                for name in self.names
            ],
        }

    def _point(self, name: str, at: float) -> dict[str, Any]:
        live = self._live
        alarms: dict[str, Alarm] = live.alarms.get(name, {})
        point = live.value(name, at)._asdict() | {
            "alarms": list(live.active(name)),
            "shelved": {kind: alarm.shelved_until for kind, alarm in alarms.items() if alarm.shelved_until},
            "limits": live.limits(name),
            "beyond": live.beyond(name, at),
            "recipe": live.recipe(name),
            "off": live.off(name),
            "suppressed": live.suppressed(name),
            "held_lab_value": live.held_lab_value(name),
        }
        if latest := live.path(name, at):
            now = live.forecast(name, at)
            point |= {"forecast": latest[0], "forecast_age_s": latest[1], "outlook": now.outlook}
            point |= {"time_to_limit_s": now.time_to_limit_s, "advice": now.advice and live.advice_in_words(now.advice)}
        return point

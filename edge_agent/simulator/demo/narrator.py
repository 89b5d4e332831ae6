"""The daemon's MQTT messages as lines for a newcomer. It adds nothing to them but the simulator's own cues."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from edge_agent.simulator.demo.shift import Cue
from edge_agent.simulator.playback import Playback

SIGNAL = "head.bearing"
STATUS_EVERY = 3  # forecasts
_BOLD, _YELLOW, _RED, _DIM = "1", "1;33", "1;31", "2"


class Narrator:
    def __init__(self, playback: Playback, cues: Sequence[Cue], colour: bool) -> None:
        self._playback, self._colour = playback, colour
        self._cues = ((lap, cue) for lap in itertools.count() for cue in cues)
        self._next_cue = next(self._cues)
        self._values: dict[str, float | None] = {}
        self._forecast: dict[str, Any] = {}
        self._warning: tuple[float, float | None] | None = None  # when the standing one came, and the time it gave
        self._forecasts = itertools.count()

    def hear(self, topic: str, payload: dict[str, Any], now: float) -> Iterator[str]:
        """`topic` is below the gateway's own; `now` is seconds since the first reading."""
        while (self._next_cue[0], self._next_cue[1].seconds) <= self._playback.position():
            yield self._line(now, f"Simulator: {self._next_cue[1].text}", _DIM)
            self._next_cue = next(self._cues)
        if topic.startswith("readings/"):
            self._values |= payload["values"]
        elif topic == f"forecast/{SIGNAL}":
            self._forecast = payload
            if "rpm" in self._values and next(self._forecasts) % STATUS_EVERY == 0:
                yield self._line(now, self._status())
        elif topic == "events":
            yield self._event(payload, now)

    def _status(self) -> str:
        bearing, rpm, forecast = self._values.get("bearing"), self._values.get("rpm"), self._forecast
        state = "no reading" if bearing is None or rpm is None else f"{rpm:5.0f} rpm  bearing {bearing:.1f} °C"
        if not forecast["value"]:
            return f"{state}  no forecast: {forecast['reason']}"
        value, low, high, ahead_s = (forecast[key][-1] for key in ("value", "low", "high", "horizon_s"))
        left = forecast["time_to_limit_s"]
        if left is None:
            outlook = "the warning still stands" if forecast["outlook"] == "reaching-limit" else forecast["outlook"]
        else:
            outlook = f"limit in {left:.0f} s" if left else "over the limit"
        return f"{state}  in {ahead_s:.0f} s: {value:.1f} °C ({low:.0f} to {high:.0f})  {outlook}"

    def _event(self, alarm: dict[str, Any], now: float) -> str:
        kind, message = alarm["kind"], alarm["message"]
        if not alarm["active"]:
            self._warning = None if kind == "early-warning" else self._warning
            return self._line(now, f"Cleared, {kind}: {message}", _BOLD)
        if kind == "early-warning":
            left = self._forecast.get("time_to_limit_s")
            self._warning = now, left
            about = f" ({left * self._playback.speed / 60:.0f} min at a real machine)" if left else ""
            return self._line(now, f"EARLY WARNING: {message}{about}", _YELLOW)
        if kind == "overheat":
            verdict = "No warning came first."
            if self._warning:
                came, left = self._warning
                verdict = f"The warning came {now - came:.0f} s ago" + (f", and said {left:.0f} s." if left else ".")
            return self._line(now, f"OVERHEAT: {message}. {verdict}", _RED)
        return self._line(now, f"Alarm, {kind}: {message}", _BOLD)

    def _line(self, now: float, text: str, style: str = "") -> str:
        shown = f"\x1b[{style}m{text}\x1b[0m" if style and self._colour else text
        return f"{int(now) // 60:3d}:{int(now) % 60:02d}  {shown}"

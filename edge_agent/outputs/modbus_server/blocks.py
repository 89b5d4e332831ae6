"""What the registers of a block hold. No code is zero, so a PLC's cleared buffer never looks like good news."""

import math
import struct
from collections.abc import Iterable

from edge_agent.outputs.live import LiveState
from edge_agent.outputs.modbus_server.addresses import BLOCK, name_tag

QUALITY = {"good": 1, "fault": 2, "stale": 3, "waiting": 4}
OUTLOOK = {"safe": 1, "reaching-limit": 2, "unknown": 3, "watch": 4}
ALARM_BITS = (
    *("overheat", "early-warning", "sensor", "high-high", "low", "low-low", "rise", "hotter-than-load"),
    *("bus", "model", "disk", "test", "config"),
)
ALARMS_UNKNOWN = 0x8000
NO_TENTHS = 0x8000
UNKNOWN_S, NOT_IN_SIGHT_S, LONGEST_S = 65535, 65534, 65533
FLOAT32_MAX = 3.4e38

LEGEND = (
    "each block: +0 value (float32, NaN if not good), +2 value x10 (int16, -32768 if not good or too large),",
    "  +3 quality (1 good, 2 fault, 3 stale, 4 none yet), +4 alarm bits,",
    "  +5 outlook (1 safe, 2 reaching the limit, 3 unknown, 4 watch),",
    "  +6 seconds to limit (65534 not in sight, 65535 unknown), +7 age in seconds, +8 forecast (float32),",
    "  +10 and +12 low and high of the 90% band (float32), +14 name tag (uint32)",
)


class Blocks:
    def __init__(self, live: LiveState, low_word_first: bool) -> None:
        self._live, self._low_word_first = live, low_word_first

    def gateway(self, at: float) -> bytes:
        live = self._live
        kinds = [alarm.kind for alarm in live.standing()]
        words = struct.pack(">2H", self._bits(kinds, at), min(len(kinds), 65535))
        return (self._whole(live.beats) + words).ljust(2 * BLOCK, b"\0")

    def point(self, name: str, at: float) -> bytes:
        sample, forecast = self._live.value(name, at), self._live.forecast(name, at)
        band = sample if self._live.points[name].estimated else forecast
        fits = sample.value is not None and abs(sample.value) <= 3276.7
        words = struct.pack(
            ">6H",
            round(10 * (sample.value or 0)) & 0xFFFF if fits else NO_TENTHS,
            QUALITY[sample.quality],
            self._bits(self._live.active(name), at),
            OUTLOOK[forecast.outlook],
            NOT_IN_SIGHT_S if forecast.outlook in ("safe", "watch") else _seconds(forecast.time_to_limit_s),
            _seconds(sample.age_s),
        )
        ahead = b"".join(map(self._real, (forecast.value, band.low, band.high)))
        return self._real(sample.value) + words + ahead + self._whole(name_tag(name))

    def _bits(self, kinds: Iterable[str], at: float) -> int:
        bits = sum(1 << ALARM_BITS.index(kind) for kind in set(kinds) if kind in ALARM_BITS)
        return bits if self._live.alive(at) else bits | ALARMS_UNKNOWN

    def _real(self, value: float | None) -> bytes:
        return self._order(struct.pack(">f", math.nan if value is None or abs(value) > FLOAT32_MAX else value))

    def _whole(self, value: int) -> bytes:
        return self._order(struct.pack(">I", value & 0xFFFFFFFF))

    def _order(self, raw: bytes) -> bytes:
        return raw[2:] + raw[:2] if self._low_word_first else raw


def _seconds(seconds: float | None) -> int:
    return UNKNOWN_S if seconds is None else min(int(seconds), LONGEST_S)

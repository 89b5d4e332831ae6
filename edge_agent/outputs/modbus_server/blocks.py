"""What the registers of a block hold. No code is zero, so a PLC's cleared buffer never looks like good news."""

import math
import struct
from collections.abc import Collection

from edge_agent.core.alarm_kinds import ALARM_KINDS
from edge_agent.core.events import Alarm
from edge_agent.outputs.live import LiveState, LiveValue
from edge_agent.outputs.modbus_server.addresses import BLOCK, name_tag

QUALITY = {"good": 1, "fault": 2, "stale": 3, "waiting": 4, "uncertain": 5}
OUTLOOK = {"safe": 1, "reaching-limit": 2, "unknown": 3, "watch": 4}
UNACKNOWLEDGED, ALARMS_UNKNOWN = 1 << 14, 1 << 15
ABOVE, BELOW, MAY_BE_ABOVE, MAY_BE_BELOW = (1 << bit for bit in range(8, 12))  # an estimate's, in place of an outlook
NO_TENTHS = 0x8000
UNKNOWN_S, NOT_IN_SIGHT_S, LONGEST_S = 65535, 65534, 65533
FLOAT32_MAX = 3.4e38

LEGEND = (
    "each block: +0 value (float32, NaN if there is none), +2 value x10 (int16, -32768 if none or too large),",
    "  +3 quality (1 good, 2 fault, 3 stale, 4 none yet, 5 an uncertain estimate),",
    "  +4 alarm bits (bit 14: not acknowledged),",
    "  +5 outlook (1 safe, 2 reaching, 3 unknown, 4 watch; an estimate adds bit 8 if too high, 9 if too low),",
    "  +6 seconds to limit (65534 not in sight, 65535 unknown), +7 age in seconds, +8 forecast (float32),",
    "  +10 and +12 low and high of the 90% band (float32), +14 name tag (uint32)",
)


class RegisterBlocks:
    def __init__(self, live: LiveState, low_word_first: bool) -> None:
        self._live, self._low_word_first = live, low_word_first

    def gateway(self, at: float) -> bytes:
        live = self._live
        active = [alarm for source in live.alarms for alarm in live.active(source).values()]
        groups = active, [alarm for alarm in active if not alarm.acknowledged]
        words = b"".join(struct.pack(">2H", self._bits(alarms, at), min(len(alarms), 65535)) for alarms in groups)
        return (self._whole(live.beats) + words).ljust(2 * BLOCK, b"\0")

    def point(self, name: str, at: float) -> bytes:
        sample, forecast = self._live.value(name, at), self._live.forecast(name, at)
        estimated = self._live.points[name].estimated
        band = sample if estimated else forecast
        fits = sample.value is not None and abs(sample.value) <= 3276.7
        words = struct.pack(
            ">6H",
            round(10 * (sample.value or 0)) & 0xFFFF if fits else NO_TENTHS,
            QUALITY[sample.quality],
            self._bits(self._live.active(name).values(), at),
            OUTLOOK[forecast.outlook] | (_sides(sample, self._live.limits(name)) if estimated else 0),
            NOT_IN_SIGHT_S if forecast.outlook in ("safe", "watch") else _seconds(forecast.time_to_limit_s),
            _seconds(sample.age_s),
        )
        ahead = b"".join(map(self._real, (forecast.value, band.low, band.high)))
        return self._real(sample.value) + words + ahead + self._whole(name_tag(name))

    def _bits(self, alarms: Collection[Alarm], at: float) -> int:
        bits = sum({1 << ALARM_KINDS[alarm.kind].bit for alarm in alarms})
        if not all(alarm.acknowledged for alarm in alarms):
            bits |= UNACKNOWLEDGED
        return bits if self._live.alive(at) else bits | ALARMS_UNKNOWN

    def _real(self, value: float | None) -> bytes:
        return self._order(struct.pack(">f", math.nan if value is None or abs(value) > FLOAT32_MAX else value))

    def _whole(self, value: int) -> bytes:
        return self._order(struct.pack(">I", value & 0xFFFFFFFF))

    def _order(self, raw: bytes) -> bytes:
        return raw[2:] + raw[:2] if self._low_word_first else raw


def _sides(estimate: LiveValue, limits: dict[str, float]) -> int:
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return 0
    high = limits.get("high", limits.get("high_high", math.inf))
    low = limits.get("low", limits.get("low_low", -math.inf))
    return (
        ABOVE * (estimate.value >= high)
        | BELOW * (estimate.value <= low)
        | MAY_BE_ABOVE * (estimate.high >= high)
        | MAY_BE_BELOW * (estimate.low <= low)
    )


def _seconds(seconds: float | None) -> int:
    return UNKNOWN_S if seconds is None else min(int(seconds), LONGEST_S)

"""Registers into numbers, and numbers into engineering units."""

import math
import struct
from fractions import Fraction
from typing import Any

from edge_agent.config.fieldbus import Signal
from edge_agent.config.registers import STRUCT_CODES, Order, ValueType, words_in
from edge_agent.core import faults

# Keys for a signal's qualifying registers while a poll is under way. No signal's name holds a point.
STATUS, DECIMALS = ".status", ".decimals"
MOST_DECIMALS = 6
LOOP_LOW_MA, LOOP_HIGH_MA = Fraction("3.6"), Fraction(21)  # NAMUR NE 43's failure currents

_FLOAT32 = struct.Struct(">f")


def raw_type(kind: ValueType) -> ValueType:
    """A bool in a register is read whole, so that `bit` and fault words see every bit."""
    return "uint16" if kind == "bool" else kind


def unpack(data: bytes, kind: ValueType, order: Order) -> Any:
    if order in ("BADC", "CDAB"):
        data = bytes(data[index ^ 1] for index in range(len(data)))
    return struct.unpack(("<" if order in ("DCBA", "CDAB") else ">") + STRUCT_CODES[kind], data)[0]


def shortest(number: float) -> float:
    """A float32 as its sender meant it: 23.4, not 23.399999618530273."""
    rounded = (float(f"{number:.{digits}g}") for digits in (6, 7, 8, 9))
    packed = _FLOAT32.pack(number)
    return next((near for near in rounded if abs(near) < 3.4e38 and _FLOAT32.pack(near) == packed), number)


def _exact(number: float) -> Fraction:
    return Fraction(repr(number))


def _name_fault(word: float) -> str:
    return f"fault word {word:#06x}" if isinstance(word, int) and word >= 0 else f"fault word {word}"


class Conversion:
    """What one signal needs beyond unpacking. Scaling is done in whole numbers, so it leaves no float noise."""

    def __init__(self, signal: Signal) -> None:
        self._signal = signal
        self._float = signal.type.startswith("float")
        named = {_name_fault(word): word for word in signal.fault_words} | signal.named_faults
        self._fault_words = {raw: reason for reason, word in named.items() for raw in self._as_unpacked(word)}
        gain, offset = _exact(signal.scale), _exact(signal.offset)
        if signal.raw_range and signal.range:
            raw_low, raw_high, low, high = map(_exact, (*signal.raw_range, *signal.range))
            gain = (high - low) / (raw_high - raw_low)
            offset += low - gain * raw_low
            # Compared in the direction of rising current, whichever way the counts run.
            self._sign = 1 if raw_high > raw_low else -1
            self._loop = [
                float(self._sign * (raw_low + (raw_high - raw_low) * (ma - 4) / 16))
                for ma in (LOOP_LOW_MA, LOOP_HIGH_MA)
            ]
        if signal.fahrenheit:
            gain, offset = gain * 5 / 9, (offset - 32) * 5 / 9
        self._scaled = gain != 1 or offset != 0 or signal.decimals is not None
        self._divisor = gain.denominator * offset.denominator
        self._gain, self._offset = int(gain * self._divisor), int(offset * self._divisor)

    @property
    def needed(self) -> bool:
        signal = self._signal
        return bool(
            self._scaled
            or self._float
            or self._fault_words
            or signal.status
            or signal.live_zero
            or signal.bit is not None
            or signal.type == "bool"
        )

    def apply(self, values: dict[str, Any], reasons: dict[str, str]) -> None:
        """Replace the signal's raw value by the real one, or by None and a reason."""
        signal = self._signal
        name = signal.name
        status = self._take(STATUS, values, reasons) if signal.status else 0
        decimals = self._take(DECIMALS, values, reasons) if signal.decimals else 0
        result = reasons.get(name) or self._convert(values[name], status, decimals)
        if isinstance(result, str):
            values[name], reasons[name] = None, result
        else:
            values[name] = result

    def _take(self, suffix: str, values: dict[str, Any], reasons: dict[str, str]) -> Any:
        name = self._signal.name
        if reason := reasons.pop(name + suffix, None):
            reasons.setdefault(name, reason)
        return values.pop(name + suffix)

    def _convert(self, raw: Any, status: int, decimals: int) -> float | str:
        signal = self._signal
        if raw in self._fault_words:
            return self._fault_words[raw]
        if signal.status and status & signal.status.mask != signal.status.ok:
            return f"status {status:#06x}"
        if decimals > MOST_DECIMALS:
            return f"{decimals} is no number of decimals"
        if self._float:
            if not math.isfinite(raw):
                return faults.NOT_A_NUMBER
            raw = shortest(raw) if signal.type == "float32" else raw
        elif signal.bit is not None:
            raw = raw >> signal.bit & 1
        elif signal.type == "bool":
            raw = int(raw != 0)
        if signal.live_zero and not self._loop[0] < self._sign * raw < self._loop[1]:
            return "loop open: under 3.6 mA" if self._sign * raw <= self._loop[0] else "loop fault: over 21 mA"
        if not self._scaled:
            return raw
        top, bottom = _exact(raw).as_integer_ratio() if self._float else (raw, 1)
        bottom *= 10**decimals
        try:
            return (top * self._gain + bottom * self._offset) / (bottom * self._divisor)
        except OverflowError:
            return faults.NOT_A_NUMBER

    def _as_unpacked(self, word: float) -> list[float]:
        """What `unpack` gives for a fault word, which may be written signed, unsigned or as a float's bits."""
        kind = raw_type(self._signal.type)
        size, found = 2 * words_in(kind), []
        if self._float and abs(word) < 3.4e38:
            found.append(_FLOAT32.unpack(_FLOAT32.pack(word))[0] if kind == "float32" else word)
        if not self._float or (isinstance(word, int) and word >= 2**23):
            found.append(unpack((int(word) % 256**size).to_bytes(size), kind, "ABCD"))
        return found

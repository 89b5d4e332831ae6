"""Registers into numbers."""

import math
import struct
from typing import Any

from edge_agent.config.conversion import Conversion
from edge_agent.config.sections.device import Signal
from edge_agent.config.sections.registers import STRUCT_CODES, Order, ValueType, words_in
from edge_agent.core import faults
from edge_agent.core.text.states import to_number

# Keys for a signal's qualifying registers while a poll is under way. No signal's name holds a point.
STATUS, POWER = ".status", ".power"
MOST_DECIMALS, LARGEST_EXPONENT = 6, 10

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


def from_bcd(word: int) -> int | str:
    digits = f"{word:x}"
    return int(digits) if digits.isdecimal() else f"{word:#06x} is not binary-coded decimal"


class Decoder:
    """What one signal needs beyond unpacking: its qualifying registers, its encoding and its conversion."""

    def __init__(self, signal: Signal) -> None:
        self._signal, self._conversion = signal, Conversion(signal)
        self._float, self._bcd = signal.type.startswith("float"), signal.type.startswith("bcd")
        self._has_power = bool(signal.decimals or signal.exponent)
        words = self._conversion.fault_words
        self._fault_words = {raw: reason for word, reason in words.items() for raw in self._as_unpacked(word)}
        encoded = self._float or self._bcd or signal.type == "bool"
        self.needed = bool(self._conversion.needed or encoded or signal.status or signal.states)

    def apply(self, values: dict[str, Any], reasons: dict[str, str]) -> None:
        """Replace the signal's raw value by the real one, or by None and a reason."""
        name = self._signal.name
        status = self._take(STATUS, values, reasons) if self._signal.status else 0
        power = self._take(POWER, values, reasons) if self._has_power else 0
        result = reasons.get(name) or self._decode(values[name], status, power)
        if isinstance(result, str):
            values[name], reasons[name] = None, result
        else:
            values[name] = result

    def _take(self, suffix: str, values: dict[str, Any], reasons: dict[str, str]) -> Any:
        name = self._signal.name
        if reason := reasons.pop(name + suffix, None):
            reasons.setdefault(name, reason)
        return values.pop(name + suffix)

    def _decode(self, raw: Any, status: int, power: int) -> float | str:
        signal = self._signal
        if raw in self._fault_words:
            return self._fault_words[raw]
        if signal.status and status & signal.status.mask != signal.status.ok:
            return f"status {status:#06x}"
        if signal.decimals:
            if not 0 <= power <= MOST_DECIMALS:
                return f"{power} is no number of decimals"
            power = -power
        elif power and abs(power) > LARGEST_EXPONENT:
            return f"{power} is no exponent"
        if self._float:
            if not math.isfinite(raw):
                return faults.NOT_A_NUMBER
            raw = shortest(raw) if signal.type == "float32" else raw
        elif signal.bit is not None or signal.bits:
            raw = self._conversion.take_bits(raw)
        elif signal.type == "bool":
            raw = int(raw != 0)
        if self._bcd and not isinstance(raw, str):
            raw = from_bcd(raw)
        if signal.states and not isinstance(raw, str):
            raw = to_number(raw, signal.states)
        return raw if isinstance(raw, str) else self._conversion.scale(raw, power)

    def _as_unpacked(self, word: float) -> list[float]:
        """What `unpack` gives for a fault word, which may be written signed, unsigned or as a float's bits."""
        kind = raw_type(self._signal.type)
        size, found = 2 * words_in(kind), []
        if self._float and abs(word) < 3.4e38:
            found.append(_FLOAT32.unpack(_FLOAT32.pack(word))[0] if kind == "float32" else word)
        if not self._float or (isinstance(word, int) and word >= 2**23):
            found.append(unpack((int(word) % 256**size).to_bytes(size), kind, "ABCD"))
        return found

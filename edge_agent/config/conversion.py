"""What a signal's conversion keys do to a raw number, whichever source it came from."""

import math
from fractions import Fraction

from edge_agent.config.sections.device import Signal
from edge_agent.core import faults

LOOP_LOW_MA, LOOP_HIGH_MA = Fraction("3.6"), Fraction(21)  # NAMUR NE 43's failure currents


def _exact(number: float) -> Fraction:
    return Fraction(repr(number))


def _name_fault(word: float) -> str:
    return f"fault word {word:#06x}" if isinstance(word, int) and word >= 0 else f"fault word {word}"


class Conversion:
    """Each method gives a number, or a text: the reason why there is none."""

    def __init__(self, signal: Signal) -> None:
        self._signal = signal
        named = {_name_fault(word): word for word in signal.fault_words} | signal.named_faults
        self.fault_words: dict[float, str] = {}
        self._bit_faults: dict[int, str] = {}  # those that fit in `bits` are looked for there
        low_bit, high_bit = signal.bits or (signal.bit or 0, signal.bit or 0)
        self._shift, self._size = low_bit, 2 ** (high_bit - low_bit + 1)
        for reason, word in named.items():
            if signal.bits and word % 1 == 0 and -self._size // 2 <= word < self._size:
                self._bit_faults[int(word) % self._size] = reason
            else:
                self.fault_words[word] = reason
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
            self._over_current = faults.LOOP_HIGH if high > low else faults.UNDER_RANGE
        if signal.fahrenheit:
            gain, offset = gain * 5 / 9, (offset - 32) * 5 / 9
        self._scaled = gain != 1 or offset != 0 or bool(signal.decimals or signal.exponent)
        self._divisor = gain.denominator * offset.denominator
        self._gain, self._offset = int(gain * self._divisor), int(offset * self._divisor)
        self._has_bits = signal.bit is not None or signal.bits is not None
        self.needed = bool(self._scaled or self._has_bits or named or signal.live_zero)

    def convert(self, raw: float) -> float | str:
        """All the steps in their order."""
        if raw in self.fault_words:
            return self.fault_words[raw]
        if isinstance(raw, float) and not math.isfinite(raw):
            return faults.NOT_A_NUMBER
        number = self.take_bits(raw)
        return number if isinstance(number, str) else self.scale(number)

    def take_bits(self, raw: float) -> float | str:
        if not self._has_bits:
            return raw
        if raw % 1:
            return "not a whole number, so it has no bits"
        bits = (int(raw) >> self._shift) % self._size
        if bits in self._bit_faults:
            return self._bit_faults[bits]
        return bits - self._size if self._signal.signed and 2 * bits >= self._size else bits

    def scale(self, number: float, exponent: int = 0) -> float | str:
        """The arithmetic is done in whole numbers, so it leaves no float noise."""
        if self._signal.live_zero and not self._loop[0] < self._sign * number < self._loop[1]:
            return "loop open: under 3.6 mA" if self._sign * number <= self._loop[0] else self._over_current
        if not self._scaled:
            return number
        top, bottom = (number, 1) if isinstance(number, int) else _exact(number).as_integer_ratio()
        if exponent > 0:
            top *= 10**exponent
        elif exponent:
            bottom *= 10**-exponent
        try:
            return (top * self._gain + bottom * self._offset) / (bottom * self._divisor)
        except OverflowError:
            return faults.NOT_A_NUMBER

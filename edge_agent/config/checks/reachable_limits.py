"""Limits and machine states that could never do their job, given what their signals can read."""

import functools
import math
from collections.abc import Iterator

from edge_agent.config.conversion import LOOP_HIGH_MA, LOOP_LOW_MA, Conversion
from edge_agent.config.sections.device import Signal
from edge_agent.config.sections.limits import Limits, When
from edge_agent.config.sections.registers import BIT_TABLES, words_in
from edge_agent.config.settings import Config
from edge_agent.core.errors import UserError
from edge_agent.core.text.states import ANY_OTHER

ValueRange = tuple[float, float]
ANY: ValueRange = (-math.inf, math.inf)


def check_reachable(config: Config) -> None:
    """Not a part of loading: a recording is bound by no register's range."""
    for place, cause, cure in _flaws(config):
        raise UserError(f"{config.file}: {place}", cause, cure)


def _flaws(config: Config) -> Iterator[tuple[str, str, str]]:
    @functools.cache
    def span(name: str) -> ValueRange:
        return _span(config.signals[name]) if name in config.signals else ANY

    def of_limits(name: str, limits: Limits) -> Iterator[tuple[str, str]]:
        if limits.levels:
            yield from _level_flaws(limits, span(name))
        if limits.rise and limits.rise.high > (most := span(name)[1] - span(limits.rise.over)[0]):
            yield f"rise can never alarm: the signal stands {most:g} above the other at most", "Lower rise.high"
        if (rule := limits.suppress_when) and rule.signal == name and _hides_a_limit(rule, limits):
            yield "suppress_when hides the signal's own limit", "Name a signal that tells the machine's state"
        for key, rule in (("suppress_when", limits.suppress_when), ("off_when", limits.off_when)):
            if rule and all(map(rule.holds, ends := span(rule.signal))):
                yield f"{key} always holds: {rule.signal} reads {_words(ends)}", "Correct its value"

    for name, signal in config.signals.items():
        if signal.valid and (ends := _span(signal))[0] > ends[1]:
            yield f'signal "{name}"', "no reading could lie within valid", "Give valid in the signal's own units"
    for name, limits in config.own_limits.items():
        yield from ((f'signal "{name}"', *flaw) for flaw in of_limits(name, limits))
    for recipe in config.recipe:
        place, rule, (low, high) = f'recipe "{recipe.name}"', recipe.when, span(recipe.when.signal)
        if not (rule.holds(low) or rule.holds(high) or (rule.equals is not None and low < rule.equals < high)):
            yield f"{place}, when", f"it never holds: {rule.signal} reads {_words((low, high))}", "Correct its value"
        for name, changes in recipe.limits.items():
            flaws = of_limits(name, changes.over(config.limited[name]))
            yield from ((f'{place}, limits "{name}"', *flaw) for flaw in flaws)


def _level_flaws(limits: Limits, span: ValueRange) -> Iterator[tuple[str, str]]:
    cure = "Correct the limit, or the signal's type, scale, range or valid"
    for key, limit in limits.levels.items():
        sign, worst, best = (1, span[1], span[0]) if "high" in key else (-1, span[0], span[1])
        if (worst - limit) * sign < 0:
            yield f"{key} = {limit:g} can never be reached: the signal reads {_words(span)}", cure
        elif (best - limit) * sign >= -(limits.deadband or 0):
            margin = f" with deadband = {limits.deadband:g}" if limits.deadband else ""
            yield f"{key} = {limit:g}{margin} could never clear: the signal reads {_words(span)}", cure


def _hides_a_limit(rule: When, limits: Limits) -> bool:
    return any(
        rule.holds(math.nextafter(limit, end := math.inf if "high" in key else -math.inf)) and rule.holds(end)
        for key, limit in limits.levels.items()
    )


def _words(span: ValueRange) -> str:
    return f"from {span[0]:g} to {span[1]:g}"


def _span(signal: Signal) -> ValueRange:
    """The lowest and highest value that the settings let a signal have."""
    (low, high), (least, most) = _converted_span(signal), signal.valid or ANY
    return max(low, least), min(high, most)


def _converted_span(signal: Signal) -> ValueRange:
    conversion = Conversion(signal)
    if signal.states:
        closed = ANY_OTHER in signal.states and not conversion.needed
        return (min(signal.states.values()), max(signal.states.values())) if closed else ANY
    raw = _raw_span(signal)
    if signal.live_zero and signal.raw_range:
        zero, full = signal.raw_range
        loop = sorted(zero + (full - zero) * (float(ma) - 4) / 16 for ma in (LOOP_LOW_MA + 1e-9, LOOP_HIGH_MA - 1e-9))
        raw = max(raw[0], loop[0]), min(raw[1], loop[1])
    if raw == ANY or signal.decimals or signal.exponent:
        return ANY
    one, other = map(conversion.scale, raw)
    return ANY if isinstance(one, str) or isinstance(other, str) else (min(one, other), max(one, other))


def _raw_span(signal: Signal) -> ValueRange:
    in_register = signal.address is not None or signal.reference is not None
    if signal.bits:
        width, signed = signal.bits[1] - signal.bits[0] + 1, signal.signed
    elif signal.bit is not None or (in_register and (signal.type == "bool" or signal.location[0] in BIT_TABLES)):
        width, signed = 1, False
    elif not in_register or signal.type.startswith("float"):
        return ANY
    elif signal.type.startswith("bcd"):
        return 0, 10 ** (4 * words_in(signal.type)) - 1
    else:
        width, signed = 16 * words_in(signal.type), signal.type.startswith("int")
    return (-(2 ** (width - 1)), 2 ** (width - 1) - 1) if signed else (0, 2**width - 1)

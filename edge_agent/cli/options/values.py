"""An option's text as a checked value."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def positive[NumberT: (int, float)](parse: Callable[[str], NumberT]) -> Callable[[str], NumberT]:
    def checked(text: str) -> NumberT:
        try:
            if 0 < (number := parse(text)) < math.inf:
                return number
        except ValueError:
            pass
        kind = {int: "whole number", float: "number"}.get(parse, "duration, such as 10m,")  # type: ignore[call-overload]
        raise argparse.ArgumentTypeError(f'"{text}" is not a {kind} above zero')

    return checked


def finite(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise argparse.ArgumentTypeError(f'"{text}" is not a number')


def pair(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f'"{text}" is not a column, "=" and a value')
    return name.strip(), value.strip()


def valid_range(text: str) -> tuple[str, tuple[float, float]]:
    name, bounds = pair(text)
    try:
        low, high = map(float, bounds.split(":"))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise argparse.ArgumentTypeError(f'"{text}" is not a range such as spindle_temp=1:150')
    return name, (low, high)

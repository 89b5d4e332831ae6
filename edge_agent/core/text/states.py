"""What a source received, as a number."""

import math
from collections.abc import Mapping

from edge_agent.core import faults

ANY_OTHER = "*"
_SWITCH = {"on": 1.0, "true": 1.0, "yes": 1.0, "off": 0.0, "false": 0.0, "no": 0.0}


def to_number(raw: object, states: Mapping[str, float]) -> float | str:
    """The number that `raw` stands for, or else the reason why there is none.

    A signal's `states` come first, whatever their case. Without a match, numbers and words for on and off pass.
    """
    if not isinstance(raw, str | int | float):
        return faults.NOT_A_NUMBER
    if states:
        text = str(int(raw)) if isinstance(raw, float) and raw.is_integer() else str(raw).strip()
        if text in states:
            return states[text]
        for state, number in states.items():
            if state.casefold() == text.casefold():
                return number
        if ANY_OTHER in states:
            return states[ANY_OTHER]
    try:
        number = float(raw)
    except ValueError, OverflowError:
        return _SWITCH.get(str(raw).strip().casefold(), faults.UNKNOWN_STATE if states else faults.NOT_A_NUMBER)
    return number if math.isfinite(number) else faults.NOT_A_NUMBER

"""When a source supplies the sample that confirms or refutes a jump in a temperature."""

SHORTEST_WAIT_S, LONGEST_WAIT_S = 2.0, 30.0

# A DS18B20 gives exactly this after a dip in its supply, until its next conversion. An earlier repeat proves nothing.
POWER_ON_DEGREES, POWER_ON_S = 85.0, 0.8


def patience(gap_s: float) -> float:
    """Seconds after which a sender's jump is believed. `gap_s` is the time between its last two messages.

    No alarm waits for a sender that is too slow to be heard from in time.
    """
    wait = 1.5 * gap_s
    return wait if SHORTEST_WAIT_S < wait <= LONGEST_WAIT_S else SHORTEST_WAIT_S

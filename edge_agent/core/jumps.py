"""How long a source that cannot be asked again waits for the sample that confirms or refutes a jump."""

SHORTEST_WAIT_S, LONGEST_WAIT_S = 2.0, 30.0


def patience(gap_s: float) -> float:
    """Seconds after which the jump is believed. `gap_s` is the time between the sender's last two messages.

    No alarm waits for a sender that is too slow to be heard from in time.
    """
    wait = 1.5 * gap_s
    return wait if SHORTEST_WAIT_S < wait <= LONGEST_WAIT_S else SHORTEST_WAIT_S

"""The one rule for how long a reading holds."""

from edge_agent.config.sections.device import Device, Signal

MISSED_POLLS = 3
SHORTEST_LIFETIME_S = 5.0


def lifetime_s(device: Device, signal: Signal) -> float:
    """A reading that is older than this is stale."""
    return max(MISSED_POLLS * device.poll, SHORTEST_LIFETIME_S) if device.bus else float(signal.max_age)

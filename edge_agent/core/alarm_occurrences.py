"""Alarm transitions, gathered into the occurrences that they belong to."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from edge_agent.core.events import Alarm


class Occurrence(Struct):
    """One alarm from its raising on."""

    transitions: list[Alarm]

    @property
    def raised(self) -> Alarm:
        return self.transitions[0]

    @property
    def ended(self) -> datetime | None:
        """When it was cleared, shelved, suppressed or removed. None while it stands."""
        return next((alarm.time for alarm in self.transitions if not alarm.active), None)

    @property
    def acknowledgement(self) -> Alarm | None:
        return next((alarm for alarm in self.transitions if alarm.change == "acknowledged"), None)


def occurrences(transitions: Iterable[Alarm]) -> list[Occurrence]:
    """In the order raised. One whose raising is not among the transitions is left out."""
    found: dict[tuple[str, str, str], Occurrence] = {}
    for alarm in transitions:
        key = alarm.signal, alarm.kind, alarm.occurrence
        if key in found:
            found[key].transitions.append(alarm)
        elif alarm.change == "raised":
            found[key] = Occurrence([alarm])
    return list(found.values())

"""`[[notify]]`."""

from fnmatch import fnmatchcase
from pathlib import Path

from edge_agent.config.values import Duration, TomlTable
from edge_agent.core.alarm_kinds import ALARM_KINDS, TEST
from edge_agent.core.errors import suggest


class Notify(TomlTable, frozen=True, kw_only=True):
    """Who is told of which alarms."""

    url_file: Path  # Apprise URLs, one a line. They hold secrets
    after: Duration | None = None  # only if the alarm by then still stands unacknowledged
    kinds: tuple[str, ...] = tuple(ALARM_KINDS)
    signals: tuple[str, ...] = ("*",)  # alarm sources; * stands for any text

    def __post_init__(self) -> None:
        for kind in self.kinds:
            if kind not in ALARM_KINDS:
                raise ValueError(f'"{kind}" is not a kind of alarm. {suggest(kind, ALARM_KINDS)}')
        if not (self.kinds and self.signals):
            raise ValueError("an empty list chooses no alarm. Fill kinds or signals, or leave the key out to get all")
        if self.after and self.after > 7 * 86400:
            raise ValueError('after is out of range. Give at most "7d"')

    def chooses(self, source: str, kind: str) -> bool:
        """The test alarm goes to everyone, since it is there to prove the path."""
        return kind == TEST or (kind in self.kinds and any(fnmatchcase(source, name) for name in self.signals))

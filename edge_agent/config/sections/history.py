"""`[history]`."""

from edge_agent.config.values import Duration, Size, TomlTable


class History(TomlTable, frozen=True, kw_only=True):
    max_size: Size = Size(500_000_000)
    retention: Duration = Duration(90 * 86400)

    def __post_init__(self) -> None:
        if self.max_size < 1_000_000:
            raise ValueError('max_size is too small to hold an outbox. Give at least "1MB"')

"""What every `[[bus]]` has, whatever its protocol."""

from edge_agent.config.values import TomlTable, check_name


class BaseBus(TomlTable, frozen=True, kw_only=True):
    name: str

    def __post_init__(self) -> None:
        check_name(self.name)

"""`[[recipe]]`."""

from msgspec import structs

from edge_agent.config.sections.limits import Limits, Rise, When
from edge_agent.config.values import LONGEST_NAME, Duration, TomlTable


class RecipeLimits(TomlTable, frozen=True, kw_only=True):
    """What a recipe changes for one signal. Keys that are left out stay as on the signal."""

    high: float | None = None
    high_high: float | None = None
    low: float | None = None
    low_low: float | None = None
    rise: Rise | None = None
    deadband: float | None = None
    on_delay: Duration | None = None
    off_delay: Duration | None = None

    def over(self, own: Limits) -> Limits:
        """Raises ValueError if the two contradict each other."""
        changes = {key: value for key, value in structs.asdict(self).items() if value is not None}
        return Limits(**structs.asdict(own) | changes)


class Recipe(TomlTable, frozen=True, kw_only=True):
    """The limits for one mould, part or program."""

    name: str
    when: When
    limits: dict[str, RecipeLimits]  # by the full name of a signal or estimate
    settle: Duration = Duration(5)  # how long after a changeover a value may take to start for its new limits

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= LONGEST_NAME or not self.name.isprintable():
            raise ValueError(f"name must be 1 to {LONGEST_NAME} printable characters. Change it")
        if not self.limits:
            raise ValueError('it changes nothing. Add a line such as limits."press.die" = { high = 120 }')

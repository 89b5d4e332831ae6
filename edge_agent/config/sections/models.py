"""`[[model]]`."""

from pathlib import Path

from msgspec import field, structs

from edge_agent.config.sections.limits import Limits
from edge_agent.config.values import TomlTable, check_name


class Model(TomlTable, frozen=True, kw_only=True):
    """One use of a model folder. Several tables may name the same folder: they then run as one batch."""

    path: Path
    name: str = ""  # the folder's name, unless two uses of one estimator must be told apart
    signals: dict[str, str] = field(default_factory=dict)  # the model's names -> this plant's
    trigger: str | None = None  # the shot or coil counter that steps a per-row model
    limits: dict[str, Limits] = field(default_factory=dict)  # alarms on an estimator's targets

    def __post_init__(self) -> None:
        check_name(self.name or self.path.name, "name" if self.name else "the folder's name")
        structs.force_setattr(self, "name", self.name or self.path.name)

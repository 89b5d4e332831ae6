"""`[[model]]`."""

from pathlib import Path

from msgspec import field

from edge_agent.config.limits import Limits
from edge_agent.config.values import Table, check_name


class Model(Table, frozen=True, kw_only=True):
    path: Path
    signals: dict[str, str] = field(default_factory=dict)  # the model's names -> this plant's
    trigger: str | None = None  # the shot or coil counter that steps a per-row model
    limits: dict[str, Limits] = field(default_factory=dict)  # alarms on an estimator's targets

    def __post_init__(self) -> None:
        check_name(self.name, "the folder's name")

    @property
    def name(self) -> str:
        return self.path.name

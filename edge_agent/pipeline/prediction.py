"""What every predictor, trained or built in, has in common."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.events import Condition, Estimate
from edge_agent.core.health import ModelHealth

Floats = NDArray[np.floating[Any]]


@dataclass(slots=True)
class Path:
    """A forecast before it is held against a limit. The arrays may be buffers that the next step overwrites."""

    signal: str
    model: str
    now: float  # the value that the path starts from
    horizon_s: Floats
    value: Floats
    low: Floats
    high: Floats
    out_of_range: tuple[str, ...] = ()


@dataclass(slots=True)
class NoPath:
    """A step at which a forecaster has nothing trustworthy to say."""

    signal: str
    model: str
    reason: str


class Predictor(Protocol):
    """Asks `Channels` for its inputs when it is built, and reads them at each step."""

    due: float  # `step` is called as soon as the clock reaches this; a trigger sets it to -inf

    def step(self, at: float, time: datetime) -> list[Path | NoPath | Estimate | Condition]: ...

    def health(self) -> list[ModelHealth]: ...

    def snapshot(self, at: float) -> dict[str, Any]:
        """What must outlive a restart, as MessagePack types, with times relative to `at`."""

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        """Take up whatever of a snapshot still fits the config. `downtime_s` is infinite when unknown."""

"""What every predictor, trained or built in, has in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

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

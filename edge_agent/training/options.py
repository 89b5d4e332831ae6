"""What the user asked `train` for. It is kept in the manifest, so that a model can be trained again the same way."""

from typing import Literal

from msgspec import Struct, field


class TrainingOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    targets: tuple[str, ...]
    inputs: tuple[str, ...] | None = None  # none: every other column
    steps: int | None = None
    horizon_s: float | None = None
    step_s: float | None = None
    per_row: bool = False
    label_every: int | None = None
    method: str = "auto"
    seed: int = 0
    effort: float = 1  # scales epochs, trees and default search budgets
    budget: int | None = None  # evaluations of a search
    paper: bool = False  # the paper's own scaling, split and fitness
    select: Literal["none", "grey"] | None = None  # none given: the method decides
    high: float | None = None  # the limit at which the report scores warnings
    units: dict[str, str] = field(default_factory=dict)
    valid: dict[str, tuple[float, float]] = field(default_factory=dict)

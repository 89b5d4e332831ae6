"""When a model with a fixed step takes its next sample. Training cuts a table by the same rule."""

import math


class StepClock:
    def __init__(self, step_s: float, poll_s: float) -> None:
        self._step_s, self._poll_s = step_s, poll_s
        self._boundary = -math.inf
        self.opens = -math.inf  # the first reading from now on completes the step

    def is_late(self, at: float) -> bool:
        """A whole step has been missed, so readings gathered before the gap no longer belong to this one."""
        return at > self._boundary + max(self._step_s, 1.5 * self._poll_s)

    def complete(self, at: float, afresh: bool) -> None:
        # With one reading a step, follow the readings: a rigid grid would drift until jitter skipped some.
        follow = afresh or self._step_s < 1.5 * self._poll_s
        self._boundary = (at if follow else self._boundary) + self._step_s
        self.opens = self._boundary - self._poll_s / 2

"""Where an estimate's lab values come from, and when the next is due."""

import math
from collections import deque

from edge_agent.core.manifest import Target
from edge_agent.pipeline.predictors.trained.state import PendingLab, SensorState
from edge_agent.pipeline.signals.channels import Channel

MOST_WAITING = 256
OVERDUE, INTERVALS = 2, 8  # times the usual interval, which is the mean of so many
UNCHECKED, WIDEST = 1.5, 4.0  # the band's factor until the first lab value of a run, and at most
BRIEF_S = 300  # a lab register that changed over a stop this short is taken to have changed just now


class LabFeed:
    """The lab values of one estimate, until they are learned."""

    def __init__(self, target: Target, on_topic: bool) -> None:
        self.waiting: deque[PendingLab] = deque(maxlen=MOST_WAITING)  # for the next step
        self.held: PendingLab | None = None
        self.last = -math.inf, math.nan  # the latest that is in use: its sampling time and value
        self.checked = False  # by a lab value since the last start
        self._heard: tuple[float, float | None] | None = (math.nan, None) if on_topic else None
        self._expected_steps, self._steps = target.lab_every, 0
        self._intervals: deque[int] = deque(maxlen=INTERVALS)
        self._usual_steps = self._expected_steps

    def hear(self, channel: Channel) -> None:
        """A register repeats its lab value at each poll. Its first reading is of unknown age, unless it has a time."""
        value, sampled_at = self._heard or (channel.value, None)
        self._heard = channel.value, (now := channel.sampled_at)
        resampled = now is not None and (sampled_at is None or abs(now - sampled_at) > 1)
        if resampled or channel.value != value:
            self.waiting.append(PendingLab(channel.value, channel.at if now is None else min(now, channel.at)))

    def arrived(self) -> None:
        if self.checked and self._steps:
            self._intervals.append(self._steps)
            self._update_usual()
        self._steps, self.checked = 0, True

    def step(self) -> tuple[float, str | None]:
        """The band's factor for the want of lab values, and why. Only steps count, so a stopped line owes none."""
        self._steps += 1
        if not self._usual_steps:
            return 1.0, None
        late = self._steps / self._usual_steps
        # An error that wanders grows with the root of the time.
        factor = min(math.sqrt(max(late - OVERDUE + 1, 1)), WIDEST)
        if not self.checked:
            return max(factor, UNCHECKED), "no lab value has checked it since it started"
        return factor, "lab values are overdue" if late > OVERDUE else None

    def save(self, state: SensorState, at: float) -> None:
        state.waiting = [_moved(lab, -at) for lab in self.waiting]
        state.held = self.held and _moved(self.held, -at)
        state.heard, heard_at = self._heard or (None, None)
        state.heard_at = None if heard_at is None else heard_at - at
        state.last_lab, state.checked = (self.last[0] - at, self.last[1]), self.checked
        state.steps_since_lab, state.lab_intervals = self._steps, list(self._intervals)

    def restore(self, state: SensorState, saved_at: float, downtime_s: float) -> None:
        self.waiting.extend(_moved(lab, saved_at) for lab in state.waiting)
        self.held = state.held and _moved(state.held, saved_at)
        if state.heard is not None and state.heard_at is not None:
            self._heard = state.heard, saved_at + state.heard_at
        elif state.heard is not None and not math.isnan(state.heard) and downtime_s < BRIEF_S:
            self._heard = state.heard, None
        self.last, self.checked = (saved_at + state.last_lab[0], state.last_lab[1]), state.checked
        self._steps = state.steps_since_lab
        self._intervals.extend(state.lab_intervals)
        self._update_usual()

    def _update_usual(self) -> None:
        if len(self._intervals) > 1:
            self._usual_steps = max(self._expected_steps, sum(self._intervals) / len(self._intervals))


def _moved(lab: PendingLab, seconds: float) -> PendingLab:
    return PendingLab(lab.value, lab.sampled_at + seconds, lab.confirmed)

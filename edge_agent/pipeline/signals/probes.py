"""Telling a false, lost or frozen temperature probe from a real fast rise or a steady reading."""

import math
from dataclasses import dataclass

from edge_agent.core import faults
from edge_agent.core.jump_confirmation import POWER_ON_DEGREES, POWER_ON_S

JUMP_DEGREES = 5.0  # no smaller change is a jump
JUMP_STEPS = 8  # nor one that is under so many times the usual change
FURTHEST_SEQUEL = 4  # a sample confirms a jump if it lies up to so many times as far out
COLLAPSE_TO_ZERO, COLLAPSE_BELOW_ZERO = 10, 100  # degrees lost in one poll

FEWEST_FROZEN_SAMPLES = 60
SHORTEST_FREEZE_S = 30
MEMORY = 64  # changes
SHARE = 1 / MEMORY


@dataclass(slots=True)
class JumpCheck:
    """A jump is believed once the next sample is on its side too. If that comes straight back, it was a spike."""

    value: float = math.nan  # the last that was believed
    step: float = 0.0
    usual_step: float = 0.0  # apart from ramps
    unconfirmed: float | None = None
    unconfirmed_at: float = 0.0
    spiked: bool = False  # set when a jump is refuted, for the caller to reset

    def judge(self, value: float, at: float) -> str | None:
        """Why this sample cannot be believed, if it cannot."""
        step = value - self.value
        size = abs(step)
        if size <= JUMP_DEGREES and self.unconfirmed is None:
            bend = abs(step - self.step)
            self.value, self.step = value, step
            self.usual_step += ((size if size < bend else bend) - self.usual_step) * SHARE
            return None
        if self.unconfirmed is not None:
            return self._judge_sequel(value, self.unconfirmed, at)
        if self.jumps(value):
            return self.hold(value, at)
        self._believe(value, self.value)
        return None

    def jumps(self, value: float) -> bool:
        """A ramp that goes on is none, however steep."""
        step = value - self.value
        return min(abs(step), abs(step - self.step)) > self._smallest_jump() or self.collapses(value)

    def hold(self, value: float, at: float) -> str:
        self.unconfirmed, self.unconfirmed_at = value, at
        return faults.JUMP

    def confirm(self, unconfirmed: float) -> None:
        self._believe(unconfirmed, self.value)

    def collapses(self, value: float) -> bool:
        """An input module reads 0, or the bottom of its scale, when its probe is gone."""
        if value == 0:
            return abs(self.value) >= COLLAPSE_TO_ZERO
        return value < 0 < self.value and self.value - value >= COLLAPSE_BELOW_ZERO

    def _judge_sequel(self, value: float, unconfirmed: float, at: float) -> str | None:
        if value == unconfirmed == POWER_ON_DEGREES and 0 < at - self.unconfirmed_at < POWER_ON_S:
            return faults.JUMP
        lost = self.collapses(unconfirmed)
        if lost and value == unconfirmed:
            return faults.COLLAPSED
        if lost and abs(value - unconfirmed) <= JUMP_DEGREES:  # it moves, so it is alive
            self._believe(value, unconfirmed)
            return None
        if not self.jumps(value):  # it has come back, or there is no earlier value to hold it against
            self.spiked = abs(value - self.value) < 0.3 * abs(unconfirmed - self.value)
            self._believe(value, self.value)
            return None
        progress = (value - self.value) / (unconfirmed - self.value)
        if lost or progress < 0:
            self.spiked = True
            return self.hold(value, at)
        if progress > FURTHEST_SEQUEL or self.collapses(value):
            self.confirm(unconfirmed)
            return self.hold(value, at)
        self._believe(value, self.value)
        self.step = value - unconfirmed
        return None

    def _smallest_jump(self) -> float:
        return max(JUMP_DEGREES, JUMP_STEPS * self.usual_step)

    def _believe(self, value: float, before: float) -> None:
        """A large step counts as a small jump only, or one real step would let the next false reading pass."""
        step = 0.0 if math.isnan(before) else value - before
        self.usual_step += (min(abs(step), abs(step - self.step), self._smallest_jump()) - self.usual_step) * SHARE
        self.value, self.step, self.unconfirmed = value, step, None


@dataclass(slots=True)
class FreezeCheck:
    """A probe is frozen when it repeats one value although its noise used to span several steps of its resolution.

    A probe that only flickers between neighbouring values may rest on one of them for ever.
    """

    value: float = math.nan
    changed_at: float = 0.0
    step: float = 0.0
    resolution: float = math.inf
    run: int = 0  # samples since the last change
    changes: int = 0
    usual_run: float = 0.0
    turns: float = 0.0  # the share of changes that reverse the one before
    wide_turns: float = 0.0
    patience: int = FEWEST_FROZEN_SAMPLES
    stuck: bool = False  # it stays frozen until it moves

    def frozen(self, value: float, at: float) -> bool:
        self.run += 1
        if value == self.value:
            if self.run > self.patience and at - self.changed_at >= SHORTEST_FREEZE_S and self._too_still():
                self.stuck = True
            return self.stuck
        if self.changes:
            step = value - self.value
            size, turned = abs(step), 1.0 if step * self.step < 0.0 else 0.0
            share = 1 / self.changes if self.changes < MEMORY else SHARE
            if size < self.resolution:
                self.resolution = size
            self.turns += share * (turned - self.turns)
            self.wide_turns += share * ((turned if size > 1.5 * self.resolution else 0.0) - self.wide_turns)
            self.usual_run += share * (self.run - self.usual_run)
            self.step = step
            if 4 * self.run > self.patience and not (self.stuck or self._too_still()):
                self.patience = 4 * self.run  # it has rested like this, and was alive
        self.value, self.changed_at, self.run, self.stuck = value, at, 0, False
        self.changes += 1
        return False

    def _too_still(self) -> bool:
        # Whole degrees turn by two now and then from real heat alone, so they must show more noise.
        noisy = self.turns > 0.45 and self.wide_turns > (0.02 if self.resolution < 0.45 else 0.25)
        return noisy and self.changes > 20 and self.run > FEWEST_FROZEN_SAMPLES * self.usual_run

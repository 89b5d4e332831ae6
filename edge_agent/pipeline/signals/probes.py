"""Telling a frozen or spiking temperature probe from a steady reading or a real fast rise."""

import math

from edge_agent.core import faults

DOUBTFUL = "doubtful"  # a jump that the next samples will confirm or expose

SLOWEST_SPIKE_S = 60.0  # over a longer interval any jump may be real
DOUBT_S = 1.9  # the longest that a jump is doubted once a further sample agrees with it
FEWEST_FROZEN_SAMPLES = 60
SHORTEST_FREEZE_S = 30
MEMORY = 64  # changes
SHARE = 1 / MEMORY


class SpikeCheck:
    """A spike is a jump that comes straight back. A jump that stays, or goes further, is real."""

    __slots__ = ("_at", "_doubted", "_doubted_at", "_floor", "_step", "_typical", "_value", "has_jumped")

    def __init__(self, smallest_jump: float) -> None:
        self._floor = float(smallest_jump)
        self._value = self._step = self._typical = self._doubted_at = 0.0
        self._at = -math.inf
        self._doubted: float | None = None
        self.has_jumped = False  # and stayed there

    def judge(self, value: float, at: float) -> str | None:
        """DOUBTFUL for this sample, SPIKE for the doubted ones before it, or None."""
        step, verdict = value - self._value, None
        if at - self._at > SLOWEST_SPIKE_S:
            step, self._doubted = 0.0, None
        elif self._doubted is not None:
            progress = step / (self._doubted - self._value)
            if abs(progress) < 0.3:
                verdict = faults.SPIKE
            elif progress < 1.3 and at - self._doubted_at < DOUBT_S:
                return DOUBTFUL
            else:
                step = value - self._doubted
                self.has_jumped |= progress < 1.3
            self._doubted = None
        elif abs(step) > self._floor and min(abs(step), abs(step - self._step)) > max(self._floor, 8 * self._typical):
            self._doubted, self._doubted_at, self._at = value, at, at
            return DOUBTFUL
        self._typical += (abs(step) - self._typical) * SHARE
        self._value, self._step, self._at = value, step, at
        return verdict


class FreezeCheck:
    """A probe is frozen when it repeats one value although its noise used to span several steps of its resolution.

    A probe that only flickers between neighbouring values may rest on one of them for ever.
    """

    __slots__ = (
        "_at",
        "_changes",
        "_patience",
        "_resolution",
        "_run",
        "_step",
        "_turns",
        "_usual_run",
        "_value",
        "_wide_turns",
    )

    def __init__(self) -> None:
        self._value, self._at, self._step, self._resolution = math.nan, 0.0, 0.0, math.inf
        self._run = self._changes = 0
        self._usual_run = self._turns = self._wide_turns = 0.0
        self._patience = FEWEST_FROZEN_SAMPLES

    def frozen(self, value: float, at: float) -> bool:
        self._run += 1
        if value == self._value:
            return self._run > self._patience and at - self._at >= SHORTEST_FREEZE_S and self._too_still()
        if self._changes:
            step = value - self._value
            size, turned = abs(step), 1.0 if step * self._step < 0.0 else 0.0
            share = 1 / self._changes if self._changes < MEMORY else SHARE
            if size < self._resolution:
                self._resolution = size
            self._turns += share * (turned - self._turns)
            self._wide_turns += share * ((turned if size > 1.5 * self._resolution else 0.0) - self._wide_turns)
            self._usual_run += share * (self._run - self._usual_run)
            self._step = step
            if 4 * self._run > self._patience and not self._too_still():
                self._patience = 4 * self._run  # it has rested like this, and was alive
        self._value, self._at, self._run = value, at, 0
        self._changes += 1
        return False

    def _too_still(self) -> bool:
        # Whole degrees turn by two now and then from real heat alone, so they must show more noise.
        noisy = self._turns > 0.45 and self._wide_turns > (0.02 if self._resolution < 0.45 else 0.25)
        return noisy and self._changes > 20 and self._run > FEWEST_FROZEN_SAMPLES * self._usual_run

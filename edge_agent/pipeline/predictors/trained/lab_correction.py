"""Corrects one estimate by its lab values: holds those that are implausible, learns the rest, and can undo any."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from edge_agent.core.commands import CommandRefused, LabValueHeld
from edge_agent.core.manifest import Manifest, Target
from edge_agent.pipeline.predictors.trained.history import EstimateHistory, StepRecords
from edge_agent.pipeline.predictors.trained.lab_feed import LabFeed
from edge_agent.pipeline.predictors.trained.ranges import span_of
from edge_agent.pipeline.predictors.trained.residuals import NORMAL_BAND, SURPRISE, Moment, Residuals, lab_dtype
from edge_agent.pipeline.predictors.trained.state import PendingLab

SAME_SAMPLE_S = 0.5
IMPLAUSIBLE = 0.25  # of the target's range in training, so that a precise model does not hold every odd sample
ABSURD = 20  # times the target's size in training


def is_credible(target: Target, value: Any) -> Any:
    """Whether a value, or each of an array, is at most a whole range outside the target's range in training."""
    return abs(value - (target.low + target.high) / 2) <= 1.5 * span_of(target)


class LabCorrection:
    def __init__(
        self,
        manifest: Manifest,
        target: Target,
        fields: list[tuple[Any, ...]],
        feed: LabFeed,
        score: Callable[[StepRecords, bool], None],
    ) -> None:
        """`score` is given lab values to count, and whether they replace all that were counted before."""
        self._manifest, self._target, self._score, self.feed = manifest, target, score, feed
        self.history = EstimateHistory(np.dtype(fields), manifest.per_row)
        self.residuals = Residuals(target.kernel, lab_dtype(fields), manifest.step_s)
        self.started_at = -1e9  # after the last long stop
        self._same_s = min(SAME_SAMPLE_S, manifest.step_s / 2)

    def submit(self, lab: PendingLab, at: float) -> str:
        """The reply to a command. Raises `CommandRefused`."""
        feed = self.feed
        if feed.held and abs(feed.held.sampled_at - lab.sampled_at) < self._same_s:
            feed.held = None
            if lab.value is None and self._place_of(lab.sampled_at, None) is None:
                return "The held value is discarded"
        if lab.sampled_at <= self.history.newest_at + 1e-3:
            return self.apply(lab, at)
        self._screen(lab, self._step_at(min(lab.sampled_at, at)))
        feed.waiting.append(lab)
        return "It will be taken back" if lab.value is None else "It will be compared with the next estimate"

    def apply(self, lab: PendingLab, at: float) -> str:
        """Learn from a lab value, in place of any that its moment has."""
        step = self._step_at(min(lab.sampled_at, at))
        if (place := self._place_of(lab.sampled_at, step)) is not None:
            return self._replace(place, lab, step)
        if lab.value is None:
            raise CommandRefused("No lab value is on record for that time")
        if step is None:
            raise CommandRefused("No estimate is on record for that time: it is too old, or there was none then")
        held, borne_out = self.feed.held, self._screen(lab, step)
        if held and held.sampled_at < lab.sampled_at:
            self.feed.held = None
            if borne_out and (earlier := self._step_at(held.sampled_at)) is not None and earlier["at"] < step["at"]:
                self._learn(PendingLab(held.value, held.sampled_at, confirmed=True), earlier)
        self._learn(lab, step)
        return f"The estimate for that time was {step['estimate']:.5g}; the model has learnt from the difference"

    def _screen(self, lab: PendingLab, step: np.void | None) -> bool:
        """Raises unless the lab value may be used. True if that is because the held one, before it, is much alike."""
        target, held, value = self._target, self.feed.held, lab.value
        if value is None:
            return False
        if not abs(value - target.high) <= ABSURD * max(target.high - target.low, abs(target.high)):
            raise CommandRefused(
                f"The model was trained on {target.low:.4g} to {target.high:.4g}. Check the value's units"
            )
        if lab.confirmed or step is None:
            return False
        mean, deviation = self.residuals.expect(Moment.of(step))
        expected, span = float(step["network"] + mean * step["spread"]), span_of(target)
        deviation = max(deviation * step["spread"], (step["high"] - step["low"]) / (2 * NORMAL_BAND))
        if (miss := abs(value - expected)) <= max(SURPRISE * deviation, IMPLAUSIBLE * span):
            return False
        # Two values in the wrong units are alike too, so far outside the range only a person can vouch.
        earlier = held.value if held and held.sampled_at < lab.sampled_at - self._same_s else None
        if earlier is not None and abs(earlier - value) < miss / 2 and is_credible(target, value):
            return True
        self.feed.held = lab
        raise LabValueHeld(
            f"{value:g} is far from the estimate of {expected:.5g}, so it is held and not used. "
            "Confirm it, or send the right value with the same time"
        )

    def _learn(self, lab: PendingLab, step: np.void) -> None:
        feed, step_s = self.feed, self._manifest.step_s
        # After a long stop the level may be anything, but just after the start a miss says little about it.
        first = feed.last[0] <= self.started_at - step_s
        settled = step["at"] >= self.started_at + self._manifest.window / 4 * step_s
        record = self._record(lab, step, lab.confirmed or (first and settled))
        self._score(record, False)
        self.residuals.learn(record[0])
        feed.arrived()
        if lab.sampled_at > feed.last[0]:
            feed.last = lab.sampled_at, float(record["value"][0])

    def _replace(self, place: int, lab: PendingLab, step: np.void | None) -> str:
        """Learn and score everything again, so that the former value leaves no trace."""
        labs = self.residuals.labs.copy()
        former = labs[place].copy()
        if lab.value == former["value"]:
            raise CommandRefused("That moment already has this lab value")
        if former["spread"]:  # one from the release has no step of its own
            step = former[list(self.history.dtype.names or ())]
        if lab.value is None:
            labs = np.delete(labs, place)
        elif step is None:
            raise CommandRefused("That lab value is too old to be corrected. Take it back with a value of null")
        else:
            self.residuals.relearn(np.delete(labs, place))  # or a wrong value would make the right one implausible
            try:
                self._screen(lab, step)
            except CommandRefused:
                self.residuals.relearn(labs)
                raise
            labs[place] = self._record(lab, step, lab.confirmed)[0]
        labs["last_lab"][labs["last_lab"] == np.float32(former["value"])] = math.nan if lab.value is None else lab.value
        self.residuals.relearn(labs)
        self._score(labs, True)
        if abs(self.feed.last[0] - former["sampled_at"]) < self._same_s:
            self.feed.last = max(labs[["sampled_at", "value"]].tolist(), default=(-math.inf, math.nan))
        return "The lab value for that time is " + ("taken back" if lab.value is None else f"now {lab.value:g}")

    def _record(self, lab: PendingLab, step: np.void, trusted: bool) -> StepRecords:
        assert lab.value is not None
        residual = (lab.value - float(step["network"])) / float(step["spread"])
        return np.array([(*step.item(), lab.sampled_at, lab.value, residual, trusted)], self.residuals.labs.dtype)

    def _step_at(self, at: float) -> np.void | None:
        return self.history.find(at, (10 if self._manifest.per_row else 2) * self._manifest.step_s)

    def _place_of(self, sampled_at: float, step: np.void | None) -> int | None:
        """Of the lab value in use for that sampling time, or else for that step."""
        labs = self.residuals.labs
        same = np.abs(labs["sampled_at"] - sampled_at) < self._same_s
        if step is not None and not same.any():
            same = np.abs(labs["at"] - step["at"]) < 1e-3
        return int(same.argmax()) if same.any() else None

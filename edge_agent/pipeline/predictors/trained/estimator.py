"""A soft sensor, live: the network's estimate, corrected by lab values, with a band that says how far to trust it."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path as Folder

import numpy as np
import structlog

from edge_agent.core.commands import CommandRefused, LabValue, ResetBaseline
from edge_agent.core.events import Estimate, HeldLabValue
from edge_agent.core.manifest import Manifest, Target
from edge_agent.core.text.durations import format_duration
from edge_agent.pipeline.predictors.prediction import OFF, Result
from edge_agent.pipeline.predictors.scorecard import RunningScores
from edge_agent.pipeline.predictors.trained.history import StepRecords, from_columns, step_fields, to_columns
from edge_agent.pipeline.predictors.trained.lab_correction import LabCorrection
from edge_agent.pipeline.predictors.trained.lab_feed import LabFeed
from edge_agent.pipeline.predictors.trained.model import BENCHED, TrainedModel
from edge_agent.pipeline.predictors.trained.ranges import Extrapolation, span_of
from edge_agent.pipeline.predictors.trained.residuals import Moment
from edge_agent.pipeline.predictors.trained.sampler import StreamSampler
from edge_agent.pipeline.predictors.trained.state import Columns, PendingLab, SensorState, shift_times
from edge_agent.pipeline.predictors.trained.streams import Stream
from edge_agent.pipeline.signals.channels import Channels

MEMORY, LEAST_SCORED, BAND_RATE = 60, 20, 0.1  # in lab values
CLOCK_SKEW_S = 300
MOST_CHANGEOVERS = 256


class Estimator(TrainedModel):
    def __init__(
        self, folder: Folder, manifest: Manifest, streams: Sequence[Stream], sampler: StreamSampler, channels: Channels
    ) -> None:
        super().__init__(folder, manifest, streams, sampler, channels)
        self._targets = manifest.targets * len(streams)
        self.estimates = {name: target.units for (_, name), target in zip(self.series, self._targets, strict=True)}
        self.scores = RunningScores(len(self.series), np.array([BAND_RATE]), MEMORY)
        self._extrapolations = [Extrapolation(manifest, stream.signals) for stream in streams]
        fields = step_fields(self.runner.embedding.shape[1], self._extrapolations[0].size)
        self._corrections: list[LabCorrection] = []
        for stream in streams:
            for column, target in enumerate(manifest.targets):
                feed, score = LabFeed(target, column in stream.lab_topics), partial(self._score, len(self._corrections))
                self._corrections.append(LabCorrection(manifest, target, fields, feed, score))
                if column in stream.lab_signals:
                    channels[stream.lab_signals[column]].listeners.append(feed.hear)
        self._changeovers = [deque[tuple[float, str | None]](maxlen=MOST_CHANGEOVERS) for _ in self.series]
        self._shown: dict[int, tuple[PendingLab, HeldLabValue]] = {}

    def command(self, command: LabValue | ResetBaseline, at: float, time: datetime) -> str | None:
        if not isinstance(lab := command, LabValue) or lab.signal not in self.estimates:
            return None
        series, sampled_at = list(self.estimates).index(lab.signal), at - (time - lab.time).total_seconds()
        if sampled_at > at + CLOCK_SKEW_S:
            raise CommandRefused(
                f"Its time is {format_duration(sampled_at - at)} in the future. Check the zone and the clock"
            )
        with self._as_at(series, sampled_at) as correction:
            return correction.submit(PendingLab(lab.value, sampled_at, lab.confirm), at)

    def _answer(self, at: float, time: datetime, reasons: dict[int, str], flags: list[tuple[str, ...]]) -> list[Result]:
        results, targets = self.review(LEAST_SCORED), len(self.manifest.targets)
        for stream, extrapolation in enumerate(self._extrapolations):
            if stream not in reasons:
                extrapolation.update(self.runner.newest[stream, :-1])
        for series, target in enumerate(self._targets):
            stream, column = divmod(series, targets)
            reason = OFF if self.off[series] else reasons.get(stream)
            value = low = high = caution = None
            self._use_waiting(series, at, sampled_by=self._corrections[series].history.newest_at)
            if not reason:
                value, low, high, caution = self._estimate(series, stream, column, at)
                if self.benched[series]:
                    reason, value, low, high, caution = BENCHED, None, None, None, None
            else:
                self._use_waiting(series, at)
            estimate = Estimate(
                time=time,
                model=self.streams[stream].name,
                target=target.name,
                value=value,
                low=low,
                high=high,
                reason=reason,
                out_of_range=flags[stream],
                caution=caution,
                held_lab_value=self._held(series, at, time),
            )
            results.append(estimate)
        return results

    def _estimate(self, series: int, stream: int, column: int, now: float) -> tuple[float, float, float, str | None]:
        runner, target, correction = self.runner, self._targets[series], self._corrections[series]
        at = self._sampler.moment
        if (age := self.ages[stream]) == 1:
            correction.started_at, correction.feed.checked = at, False
        network, spread = runner.value.item(stream, column), runner.spread.item(stream, column)
        extrapolation, embedding = self._extrapolations[stream], runner.embedding[stream]
        if (excess := extrapolation.excess) is not None:
            # Inputs that are a whole range outside may move the target by its whole range.
            excess = excess * (span_of(target) / target.spread[0] / spread)
        cold_error = _cold_error(target, age)
        moment = Moment(at, cold_error / spread, excess, embedding)
        mean, deviation = correction.residuals.expect(moment)
        value, cold = network + mean * spread, "it has only just started" if cold_error > target.error else None
        factor, unchecked = correction.feed.step()
        # Only the usual error is multiplied: that of a cold start is already at its full size.
        usual = max(deviation**2 - moment.cold_error**2, target.kernel.noise)
        variance = deviation**2 + usual * (max(factor, self.widening[stream]) ** 2 - 1)
        width = target.spread[0] * math.sqrt(variance) * spread
        edges = [edge * correction.residuals.scale for edge in self.scores.edges[:, series, 0].tolist()]
        if extrapolation.caution or cold:  # hits in usual times say nothing of these
            edges = [max(edge, 1) for edge in edges]
        figures = value, value - edges[0] * width, value + edges[1] * width
        context = moment.cold_error, 0 if excess is None else excess, embedding
        correction.history.add((at, network, spread, *figures, correction.feed.last[1], *context))
        value, low, high = (float(f"{figure:.6g}") for figure in figures)
        # A lab value of this very step must not move the estimate that it scores, but it may vouch for it.
        before = correction.feed.last
        self._use_waiting(series, now)
        if correction.feed.last[0] > before[0] and low <= correction.feed.last[1] <= high:
            unchecked = None
        return value, low, high, "; ".join(filter(None, (extrapolation.caution, cold, unchecked))) or None

    def _use_waiting(self, series: int, at: float, sampled_by: float = math.inf) -> None:
        waiting = self._corrections[series].feed.waiting
        for _ in range(len(waiting)):
            if (lab := waiting.popleft()).sampled_at > sampled_by:
                waiting.append(lab)
                continue
            try:
                with self._as_at(series, lab.sampled_at) as correction:
                    correction.apply(lab, at)
            except CommandRefused as refusal:
                structlog.get_logger().warning("lab value not used", signal=self.series[series][1], reason=str(refusal))

    def _held(self, series: int, at: float, time: datetime) -> HeldLabValue | None:
        """Its time is worked out once, so that it reads the same in every estimate."""
        if not (held := self._corrections[series].feed.held) or held.value is None:
            return None
        if series not in self._shown or self._shown[series][0] is not held:
            self._shown[series] = held, HeldLabValue(held.value, time - timedelta(seconds=at - held.sampled_at))
        return self._shown[series][1]

    def _score(self, series: int, labs: StepRecords, afresh: bool) -> None:
        if afresh:
            self.scores.restore(series, self._untaught[series].scores)
        figures = np.full((5, len(self.series), 1), math.nan)
        for lab in labs[["value", "estimate", "low", "high", "last_lab"]].tolist():
            figures[:, series, 0] = lab
            self.scores.score(*figures)

    @contextmanager
    def _as_at(self, series: int, sampled_at: float) -> Iterator[LabCorrection]:
        """A result may come from the lab after a changeover. It teaches the recipe under which it was sampled."""
        present = self.recipes[series]
        self.switch(series, next((name for at, name in reversed(self._changeovers[series]) if at <= sampled_at), None))
        try:
            yield self._corrections[series]
        finally:
            self.switch(series, present)

    def _changed_over(self, series: int, at: float) -> None:
        self._changeovers[series].append((at, self.recipes[series]))
        self._corrections[series].feed.checked = False

    def _save(self, series: int) -> Columns:
        return to_columns(self._corrections[series].residuals.labs)

    def _load(self, series: int, saved: Columns) -> None:
        residuals = self._corrections[series].residuals
        residuals.relearn(from_columns(saved, residuals.labs.dtype))

    def _sensor_state(self, series: int, at: float) -> SensorState:
        correction = self._corrections[series]
        state = SensorState(
            history=shift_times(to_columns(correction.history.latest()), -at),
            started_at=correction.started_at - at,
            changeovers=[(then - at, recipe) for then, recipe in self._changeovers[series]],
        )
        correction.feed.save(state, at)
        return state

    def _restore_sensor(self, series: int, saved: SensorState, saved_at: float, downtime_s: float) -> None:
        correction = self._corrections[series]
        correction.started_at = saved_at + saved.started_at
        correction.feed.restore(saved, saved_at, downtime_s)
        self._changeovers[series].extend((saved_at + then, recipe) for then, recipe in saved.changeovers)
        for step in from_columns(shift_times(saved.history, saved_at), correction.history.dtype):
            correction.history.add(step)


def _cold_error(target: Target, age: int) -> float:
    """What it costs that the model has seen only `age` steps since it started."""
    errors = target.cold_errors
    if age >= 2 ** len(errors) / 2:
        return 0.0
    return float(np.interp(math.log2(age), range(len(errors)), errors))

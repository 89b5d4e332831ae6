"""A soft sensor, live: the network's estimate, corrected by every lab value however late it comes."""

import math
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path as Folder
from typing import Any

import numpy as np
import structlog

from edge_agent.core.commands import Refused
from edge_agent.core.durations import format_duration
from edge_agent.core.events import Estimate
from edge_agent.core.manifest import Manifest
from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.pipeline.predictors.scorecard import Tally
from edge_agent.pipeline.predictors.trained.history import EstimateHistory
from edge_agent.pipeline.predictors.trained.model import BENCHED, Result, TrainedModel
from edge_agent.pipeline.predictors.trained.residuals import Residuals
from edge_agent.pipeline.predictors.trained.sampler import Sampler
from edge_agent.pipeline.predictors.trained.streams import Stream
from edge_agent.pipeline.signals.channels import Channel, Channels

MEMORY, LEAST_SCORED, BAND_RATE = 60, 20, 0.15  # in lab values
SAVED_STEPS = 480  # of the history: eight hours or more, so that a restart does not orphan a sample still in the lab
CLOCK_SKEW_S = 300
BRIEF_S = 300  # a lab register that changed over a stop this short is taken to have changed just now
ABSURD = 20  # times the target's size in training
_FIGURES = 6  # a history row: the network's value and spread; the estimate, its band, the last lab value; the embedding


class Estimator(TrainedModel):
    def __init__(
        self, folder: Folder, manifest: Manifest, streams: Sequence[Stream], sampler: Sampler, channels: Channels
    ) -> None:
        super().__init__(folder, manifest, streams, sampler)
        self._targets = manifest.targets * len(streams)
        self.estimates = {name: target.units for (_, name), target in zip(self.series, self._targets, strict=True)}
        self.tally = Tally(len(self.series), np.array([BAND_RATE]), MEMORY)
        size = self.runner.embedding.shape[1]
        self._residuals = [Residuals(target.kernel, size) for target in self._targets]
        self._histories = [EstimateHistory(_FIGURES + size, manifest.per_row) for _ in self.series]
        self._row, self._moment = np.empty(_FIGURES + size), np.empty(1 + size)
        self._last_lab = [(-math.inf, math.nan)] * len(self.series)
        self._started_at = [-math.inf] * len(self.series)  # the last restart of its stream
        self._heard: dict[int, tuple[float, float | None]] = {}
        self._waiting: deque[tuple[int, float, float]] = deque(maxlen=256)  # lab values newer than the last step
        self._stepped_at = -math.inf
        for index, stream in enumerate(streams):
            for target, signal in stream.lab_signals.items():
                channels[signal].listeners.append(partial(self._hear, self.series_of(index)[target]))
            for target in stream.lab_topics:
                self._heard[self.series_of(index)[target]] = math.nan, None  # even the first message is news

    def lab_value(self, signal: str, value: float, sampled_at: float, at: float) -> str:
        series = list(self.estimates).index(signal)
        if sampled_at > at + CLOCK_SKEW_S:
            raise Refused(f"Its time is {format_duration(sampled_at - at)} in the future. Check the zone and the clock")
        if sampled_at > self._stepped_at:
            self._check_size(series, value)
            self._waiting.append((series, value, min(sampled_at, at)))
            return "It will be held against the next estimate"
        return self._learn(series, value, sampled_at)

    def _hear(self, series: int, channel: Channel) -> None:
        """A register repeats its lab value at each poll. Its first reading is of unknown age, unless it has a time."""
        news = channel.value, channel.sampled_at
        value, sampled_at = self._heard.get(series, (channel.value, None))
        self._heard[series] = news
        resampled = news[1] is not None and (sampled_at is None or abs(news[1] - sampled_at) > 1)
        if resampled or channel.value != value:
            self._waiting.append((series, channel.value, channel.at if news[1] is None else min(news[1], channel.at)))

    def _check_size(self, series: int, value: float) -> None:
        target = self._targets[series]
        if abs(value - target.high) > ABSURD * max(target.high - target.low, abs(target.high)):
            raise Refused(f"The model was trained on {target.low:.4g} to {target.high:.4g}. Check the value's units")

    def _learn(self, series: int, value: float, sampled_at: float) -> str:
        manifest, residuals = self.manifest, self._residuals[series]
        self._check_size(series, value)
        step = self._histories[series].find(sampled_at, (10 if manifest.per_row else 2) * manifest.step_s)
        if step is None:
            raise Refused("No estimate is on record for that time: it is too old, or the inputs were missing then")
        step_at, row = step
        if (np.abs(residuals.observations[:, 1] - step_at) < 1e-3).any():
            raise Refused("That moment already has a lab value")
        network, spread, estimate = row[:3]
        # Just after a restart the window is mostly padding, so a miss then says little about the level.
        started_at, settling_s = self._started_at[series], manifest.window / 4 * manifest.step_s
        first = self._last_lab[series][0] <= started_at - manifest.step_s and step_at >= started_at + settling_s
        figures = np.full((5, len(self.series), 1), math.nan)
        figures[:, series, 0] = value, *row[2:_FIGURES]
        self.tally.score(*figures)
        residuals.learn(np.append(step_at, row[_FIGURES:]), float((value - network) / spread), first)
        if sampled_at > self._last_lab[series][0]:
            self._last_lab[series] = sampled_at, value
        return f"The estimate for that time was {estimate:.5g}; the model has learnt from the difference"

    def _answer(self, at: float, time: datetime, reasons: dict[int, str], flags: list[tuple[str, ...]]) -> list[Result]:
        results = self.review(LEAST_SCORED)
        for series, target in enumerate(self._targets):
            stream, column = divmod(series, len(self.manifest.targets))
            reason, band = reasons.get(stream), (None, None, None)
            if not reason:
                figures = self._estimate(series, stream, column, at)
                reason, band = (BENCHED, band) if self.benched[series] else (None, figures)
            value, low, high = band
            model = self.streams[stream].name
            results.append(
                Estimate(
                    time=time,
                    model=model,
                    target=target.name,
                    value=value,
                    low=low,
                    high=high,
                    reason=reason,
                    out_of_range=flags[stream],
                )
            )
        self._stepped_at = at
        while self._waiting:
            series, lab, sampled_at = self._waiting.popleft()
            try:
                self._learn(series, lab, sampled_at)
            except Refused as refusal:
                structlog.get_logger().warning("lab value not used", signal=self.series[series][1], reason=str(refusal))
        return results

    def _estimate(self, series: int, stream: int, column: int, at: float) -> Any:
        runner, target = self.runner, self._targets[series]
        if self.ages[stream] == 1:
            self._started_at[series] = at
        network, spread = float(runner.value[stream, column]), float(runner.spread[stream, column])
        self._moment[0], self._moment[1:] = at, runner.embedding[stream]
        mean, deviation = self._residuals[series].expect(self._moment)
        value = network + mean * spread
        below, above = self.tally.edges[:, series, 0] * (target.spread[0] * deviation * spread * self.widening[stream])
        figures = network, spread, value, value - below, value + above, self._last_lab[series][1]
        self._row[:_FIGURES], self._row[_FIGURES:] = figures, runner.embedding[stream]
        self._histories[series].add(at, self._row)
        return [float(f"{figure:.6g}") for figure in figures[2:5]]

    def _save(self, series: int, at: float) -> Any:
        residuals, (lab_at, lab) = self._residuals[series], self._last_lab[series]
        observations, history = residuals.observations.copy(), self._histories[series].latest(SAVED_STEPS)
        observations[:, 1] -= at
        history[:, 0] -= at
        heard, heard_at = self._heard.get(series, (None, None))
        figures = residuals.level, lab_at - at, lab, heard, None if heard_at is None else heard_at - at
        waiting = [(value, sampled_at - at) for index, value, sampled_at in self._waiting if index == series]
        return [*figures, waiting, *(part.astype(np.float32).tobytes() for part in (observations, history))]

    def _load(self, series: int, saved: Any, at: float, downtime_s: float) -> None:
        residuals, size = self._residuals[series], self.runner.embedding.shape[1]
        residuals.level, lab_at, lab, heard, heard_at, waiting, *parts = saved
        saved_at = at - min(downtime_s, 1e9)
        self._waiting.extend((series, value, saved_at + sampled_at) for value, sampled_at in waiting)
        if heard_at is not None:
            self._heard[series] = heard, saved_at + heard_at
        elif heard is not None and not math.isnan(heard) and downtime_s < BRIEF_S:
            self._heard[series] = heard, None
        self._last_lab[series] = saved_at + lab_at, lab
        observations, history = _rows(parts[0], 2 + size), _rows(parts[1], 1 + _FIGURES + size)
        observations[:, 1] += saved_at
        residuals.remember(observations)
        for row in history:
            self._histories[series].add(saved_at + row[0], row[1:])
            self._stepped_at = max(self._stepped_at, saved_at + row[0])


def _rows(content: bytes, width: int) -> Floats:
    return np.frombuffer(content, np.float32).reshape(-1, width).astype(float)

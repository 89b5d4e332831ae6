"""A trained forecaster, live: the network's paths, corrected, banded and scored."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path as Folder

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.events import Forecast
from edge_agent.core.manifest import Manifest
from edge_agent.inference.window import measure_gap, stride
from edge_agent.pipeline.predictors.prediction import OFF, Result, no_forecast, rounded
from edge_agent.pipeline.predictors.scorecard import Scorecard
from edge_agent.pipeline.predictors.trained.correction import OnlineCorrection
from edge_agent.pipeline.predictors.trained.model import BENCHED, NOT_FINITE, TrainedModel
from edge_agent.pipeline.predictors.trained.risk import Unrounded, assess
from edge_agent.pipeline.predictors.trained.sampler import StreamSampler
from edge_agent.pipeline.predictors.trained.state import Columns
from edge_agent.pipeline.predictors.trained.streams import Stream
from edge_agent.pipeline.signals.channels import Channels

MEMORY_HORIZONS, LEAST_HORIZONS = 50, 20  # a model is judged over so many horizons, and not before so many
ON_GRID = 0.02  # of a signal's resolution
MOST_UNSCORED = 12  # steps; scores are brought up to date at least three times a horizon
SETTLING = 10  # steps after a restart over which the path grows to its full size


class TrainedForecaster(TrainedModel):
    scores: Scorecard

    def __init__(
        self, folder: Folder, manifest: Manifest, streams: Sequence[Stream], sampler: StreamSampler, channels: Channels
    ) -> None:
        super().__init__(folder, manifest, streams, sampler, channels)
        self.forecasts = {signal: model for model, signal in self.series}
        self._all_channels = channels
        steps = range(1, manifest.steps + 1)
        self.scores = Scorecard(
            len(self.series),
            steps,
            MEMORY_HORIZONS * max(manifest.steps, 5),
            batch=max(min(manifest.steps // 3, MOST_UNSCORED), 1),
        )
        self._ahead = np.array(steps)
        self._horizon_s = self._ahead_s(manifest.step_s)
        self._cycles_s = deque([manifest.step_s] * 5, maxlen=5)
        self._spread = np.array([target.spread for target in manifest.targets] * len(streams), float)
        self._stepped_at = -math.inf
        self._unscored: dict[int, int] = {}  # series -> the steps for which its truth meets paths from before a change
        sizes = self.runner.members.shape[1], self.runner.embedding.shape[1]
        self._correction = OnlineCorrection(manifest.targets * len(streams), manifest.steps, *sizes)
        self._now, self._widths = np.empty(len(self.series)), np.empty((len(self.series), manifest.steps))
        self._embeddings = np.empty((len(self.series), sizes[1]))
        # Views by stream are made once: at these sizes, a reshape costs as much as the arithmetic.
        shape = len(streams), len(manifest.targets)
        self._now_by_stream, self._newest = self._now.reshape(shape), self.runner.newest[:, : shape[1]]
        self._widths_by_stream = self._widths.reshape(self.runner.value.shape)
        self._embeddings_by_stream = self._embeddings.reshape(*shape, sizes[1]).swapaxes(0, 1)
        self._members = self.runner.members.reshape(shape[0], -1, shape[1], manifest.steps).swapaxes(1, 2)

    def _ahead_s(self, step_s: float) -> list[float]:
        return (float(step_s) * self._ahead).round(3).tolist()

    def _answer(self, at: float, time: datetime, reasons: dict[int, str], flags: list[tuple[str, ...]]) -> list[Result]:
        targets, at = len(self.manifest.targets), self._sampler.moment
        if len(reasons) == len(self.streams):
            return [
                no_forecast(signal, model, reasons[index // targets], time)
                for index, (model, signal) in enumerate(self.series)
            ]
        now = self._now
        self._now_by_stream[:] = self._newest
        for stream in reasons:
            now[self.series_of(stream)] = math.nan
        starts = now.tolist()
        for series, left in list(self._unscored.items()):
            now[series], self._unscored[series] = math.nan, left - (not self.off[series])
            if not self._unscored[series]:
                del self._unscored[series]
        steps = stride(self.manifest, *measure_gap(self.manifest, at - self._stepped_at))
        if self.manifest.per_row and math.isfinite(self._stepped_at):
            # Rows ahead become seconds at the pace of the line today, which a stoppage does not move.
            self._cycles_s.append(at - self._stepped_at)
            self._horizon_s = self._ahead_s(statistics.median(self._cycles_s))
        self._stepped_at = at
        scored = self.scores.advance(now, steps)
        members = self._members.reshape(len(now), -1, self.manifest.steps)
        self._embeddings_by_stream[:] = self.runner.embedding
        value = self._correction.apply(now, members, self._embeddings, steps)
        unrounded: dict[int, Unrounded] = {}
        for index, start in enumerate(starts):
            target = self.manifest.targets[index % targets]
            if (age := self.ages[index // targets]) < SETTLING:
                # The window is still mostly copies of one sample, whose noise would pass for a steady state.
                value[index] = start + (value[index] - start) * age / SETTLING
            if start > target.high or start < target.low:
                past = self.runner.window[divmod(index, targets)]
                follow_trend(value[index], past, 1 if start > target.high else -1)
            if (step := target.resolution) and abs(math.remainder(start - target.low, step)) < ON_GRID * step:
                # The likeliest reading of a sensor in whole degrees is a whole degree.
                unrounded[index] = Unrounded(value[index].tolist(), step)
                value[index] = np.rint((value[index] - start) / step) * step + start
        self._widths_by_stream[:] = self.runner.spread
        self._widths *= self._spread
        for index, disagreement in enumerate(self._correction.disagreement.tolist()):
            if (factor := disagreement * self.widening[index // targets]) != 1:
                self._widths[index] *= factor
        paths = rounded(self.scores.record(now, value, self._widths).swapaxes(0, 1))
        results = (
            self.review(LEAST_HORIZONS * max(self.manifest.steps, 5)) if scored or not self._verdicts_stated else []
        )
        for index, ((model, signal), path) in enumerate(zip(self.series, paths, strict=True)):
            reason = reasons.get(index // targets, OFF if self.off[index] else self.benched[index] and BENCHED)
            if reason or path is None:
                results.append(no_forecast(signal, model, reason or NOT_FINITE, time))
                continue
            forecast = Forecast(
                signal=signal,
                time=time,
                model=model,
                horizon_s=self._horizon_s,
                value=path[0],
                low=path[1],
                high=path[2],
                outlook="safe",
                time_to_limit_s=None,
                out_of_range=flags[index // targets],
            )
            channel = self._all_channels[signal]
            reading = starts[index] if channel.fault else channel.value
            assess(forecast, reading, channel, self._all_channels, unrounded.get(index))
            results.append(forecast)
        return results

    def _changed_over(self, series: int, at: float) -> None:
        self._unscored[series] = self.manifest.steps

    def _save(self, series: int) -> Columns:
        return self._correction.snapshot(series)

    def _load(self, series: int, saved: Columns) -> None:
        self._correction.restore(series, saved)


def follow_trend(path: Floats, past: Floats, outward: int) -> None:
    """Beyond its training range a network knows only that things came back. If they are not, go on with the trend."""
    spans = {min(max(len(path) // part, 2), len(past) - 1) for part in (4, 2, 1)} - {0}
    slope = min((outward * float(past[-1] - past[-1 - span]) / span for span in spans), default=0.0)
    if slope > 0:
        trend = past[-1] + outward * slope * np.arange(1, len(path) + 1)
        path[:] = outward * np.maximum(outward * path, outward * trend)

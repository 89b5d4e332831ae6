"""What trained forecasters and estimators share: samples in, one run of the network for all streams, benching."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path as Folder
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from edge_agent.core.commands import LabValue, ResetBaseline
from edge_agent.core.events import Condition, Forecast
from edge_agent.core.health import ModelHealth
from edge_agent.core.manifest import MANIFEST_FILE, Manifest, check_networks
from edge_agent.inference.runner import Runner
from edge_agent.inference.window import RESTART, measure_gap
from edge_agent.pipeline.predictors.prediction import MOST_RECIPES, Result
from edge_agent.pipeline.predictors.scorecard import RunningScores
from edge_agent.pipeline.predictors.trained.ranges import ROUNDING, TrainingRanges
from edge_agent.pipeline.predictors.trained.sampler import StreamSampler
from edge_agent.pipeline.predictors.trained.state import (
    Columns,
    SensorState,
    SeriesLearning,
    SeriesState,
    StreamState,
    read_stream,
    shift_times,
)
from edge_agent.pipeline.predictors.trained.streams import Stream
from edge_agent.pipeline.signals.channels import Channels

AFTER_GAP, GAP_FADES = 0.5, 0.75  # the band is this much wider after a gap, and the excess fades so at each step
BENCH_AT, RETURN_AT = 1.5, 1.1  # the live error, over that of "no change"
BENCHED = "the model is benched"
NOT_FINITE = "the network gave no number"
AHEAD_DELAY_S = 0.02  # long enough for the answer to have left


class TrainedModel(ABC):
    """A series is one target of one stream; series are numbered stream by stream."""

    section = "trained"
    scores: RunningScores

    def __init__(
        self, folder: Folder, manifest: Manifest, streams: Sequence[Stream], sampler: StreamSampler, channels: Channels
    ) -> None:
        self.forecasts: dict[str, str] = {}
        self.estimates: dict[str, str | None] = {}
        self.inputs = {name: tuple(stream.signals) for stream in streams for name in stream.outputs}
        self.manifest, self.streams, self._sampler = manifest, streams, sampler
        check_networks(manifest, folder)
        self.runner = Runner(folder, manifest, len(streams))
        self.series = [(stream.name, output) for stream in streams for output in stream.outputs]
        self.benched = [False] * len(self.series)
        self.recipes: list[str | None] = [None] * len(self.series)
        self.off = [False] * len(self.series)
        self._channels = [
            [channels[name] for name in (output, *stream.signals)] for stream in streams for output in stream.outputs
        ]
        self._other_recipes: list[dict[str | None, SeriesLearning]] = [{} for _ in self.series]
        self._untaught: list[SeriesLearning] = []  # as each series starts
        self.widening = [1.0] * len(streams)
        self.ages = [0] * len(streams)  # samples since the last restart
        self._fingerprint = zlib.crc32((folder / MANIFEST_FILE).read_bytes())
        self._ranges = [TrainingRanges(manifest.columns, stream.signals) for stream in streams]
        self._typical_errors = [max(each.error, ROUNDING * abs(each.high)) for each in manifest.targets] * len(streams)
        self._sampled_at = [-math.inf] * len(streams)
        self._to_advance: list[int] = []
        self._ahead_due = math.inf
        self._verdicts_stated = False

    @property
    def due(self) -> float:
        due = self._sampler.due
        return due if due < self._ahead_due else self._ahead_due

    def step(self, at: float, time: datetime) -> list[Result]:
        self._catch_up()
        if (samples := self._sampler.take(at)) is None:
            return []
        self._follow_plant(self._sampler.moment)
        runner, reasons, moment = self.runner, {}, self._sampler.moment
        for stream, sample in enumerate(map(TrainingRanges.admit, self._ranges, samples, strict=True)):
            self.widening[stream] = 1 + (self.widening[stream] - 1) * GAP_FADES
            if isinstance(sample, str):
                reasons[stream] = sample
                continue
            steps, pause = measure_gap(self.manifest, moment - self._sampled_at[stream])
            runner.newest[stream] = (*sample, pause)
            if steps != 1:
                runner.bridge(stream, steps)
                self.widening[stream] = 1 + AFTER_GAP
            self.ages[stream] = 1 if steps == RESTART else self.ages[stream] + 1
            self._sampled_at[stream] = moment
            self._to_advance.append(stream)
        if self._to_advance:
            runner.run()
            if not math.isfinite(np.vdot(runner.value, runner.value)):  # the quickest look at all
                for stream in np.flatnonzero(~np.isfinite(runner.value).all(axis=1)).tolist():
                    reasons.setdefault(stream, NOT_FINITE)
                    self._sampled_at[stream] = -math.inf  # or its carried state would stay spoilt
            if runner.work_ahead:
                self._ahead_due = at + AHEAD_DELAY_S
        flags = [
            () if stream in reasons else ranges.far_out(runner.window[stream])
            for stream, ranges in enumerate(self._ranges)
        ]
        return self._answer(at, time, reasons, flags)

    def command(self, command: LabValue | ResetBaseline, at: float, time: datetime) -> str | None:
        return None

    def explain(self, forecast: Forecast) -> None:
        return None

    def health(self) -> list[ModelHealth]:
        return [self.scores.health(index, *names, self.benched[index]) for index, names in enumerate(self.series)]

    def snapshot(self, at: float) -> dict[str, Any]:
        self._catch_up()
        streams = {
            self._key(index): StreamState(
                age_s=min(at - self._sampled_at[index], 1e12),
                samples=self.ages[index],
                count=self._sampler.count,
                memory=[part.tobytes() for part in self.runner.memory(index)],
                series=[self._series_state(series, at) for series in self.series_of(index)],
            )
            for index in range(len(self.streams))
        }
        return msgspec.to_builtins(streams, builtin_types=(bytes,))

    def restore(self, state: dict[str, Any], at: float, downtime_s: float) -> None:
        self._note_untaught()
        for index in range(len(self.streams)):
            found = state.get(self._key(index))
            if not (saved := found and read_stream(found, not self.manifest.steps, self.runner.embedding.shape[1])):
                continue
            self._sampled_at[index], self.ages[index] = at - saved.age_s - downtime_s, saved.samples
            self._sampler.resume(saved.count, at)
            for part, content in zip(self.runner.memory(index), saved.memory, strict=True):
                part[:] = np.frombuffer(content, np.float32).reshape(part.shape)
            saved_at = at - min(downtime_s, 1e9)
            for series, each in zip(self.series_of(index), saved.series, strict=True):
                *others, present = (_shifted(learned, saved_at) for learned in each.learned)
                self._other_recipes[series] = {learned.recipe: learned for learned in others}
                self._take_up(series, present)
                if each.sensor:
                    self._restore_sensor(series, each.sensor, saved_at, downtime_s)

    def switch(self, series: int, recipe: str | None) -> None:
        """Put aside what the series has learned, and take up what it had learned under `recipe`."""
        if recipe == self.recipes[series]:
            return
        others = self._other_recipes[series]
        others[self.recipes[series]] = self._learned(series)
        self._take_up(series, others.pop(recipe, replace(self._untaught[series], recipe=recipe)))
        if len(others) >= MOST_RECIPES:
            del others[next(iter(others))]

    def series_of(self, stream: int) -> range:
        targets = len(self.manifest.targets)
        return range(stream * targets, (stream + 1) * targets)

    def review(self, least_scored: int) -> list[Result]:
        """Bench what has done clearly worse than "no change", and recall what has recovered."""
        conditions: list[Result] = []
        figures = zip(*(array.tolist() for array in self.scores.errors()), self._typical_errors, strict=True)
        for index, (scored, error, no_change, typical) in enumerate(figures):
            # The margin keeps a model in play on an idle machine, where "no change" is perfect.
            bar = (RETURN_AT if self.benched[index] else BENCH_AT) * no_change + typical / 2
            benched = scored >= least_scored and error > bar
            if benched != self.benched[index] or not self._verdicts_stated:
                self.benched[index] = benched
                model, signal = self.series[index]
                message = f'Model "{model}" is in use'
                if benched:
                    message = (
                        f'Model "{model}" is benched: its error is {error:.3g}, and "no change" has {no_change:.3g}. '
                        "It returns by itself if it recovers; otherwise retrain it"
                    )
                conditions.append(Condition(signal, "model", benched, message))
        self._verdicts_stated = True
        return conditions

    @abstractmethod
    def _answer(self, at: float, time: datetime, reasons: dict[int, str], flags: list[tuple[str, ...]]) -> list[Result]:
        """Turn the runner's outputs into results. `reasons` holds the streams that have none."""

    @abstractmethod
    def _changed_over(self, series: int, at: float) -> None:
        """Its recipe has changed, or its machine was switched on or off."""

    @abstractmethod
    def _save(self, series: int) -> Columns: ...

    @abstractmethod
    def _load(self, series: int, saved: Columns) -> None: ...

    def _sensor_state(self, series: int, at: float) -> SensorState | None:
        return None

    def _restore_sensor(self, series: int, saved: SensorState, saved_at: float, downtime_s: float) -> None:
        raise NotImplementedError

    def _follow_plant(self, at: float) -> None:
        self._note_untaught()
        for series, channels in enumerate(self._channels):
            # A forecast signal says itself whether it is off. An estimate is off with any of its inputs.
            off = channels[0].off if self.manifest.steps else any(channel.off for channel in channels)
            recipe = None
            for channel in channels:
                recipe = recipe or channel.recipe
            if recipe != self.recipes[series] or off != self.off[series]:
                self.switch(series, recipe)
                self.off[series] = off
                self._changed_over(series, at)

    def _note_untaught(self) -> None:
        self._untaught = self._untaught or [self._learned(series) for series in range(len(self.series))]

    def _learned(self, series: int) -> SeriesLearning:
        scores, benched = self.scores.snapshot(series), self.benched[series]
        return SeriesLearning(recipe=self.recipes[series], scores=scores, benched=benched, arrays=self._save(series))

    def _take_up(self, series: int, learned: SeriesLearning) -> None:
        self._verdicts_stated &= learned.benched == self.benched[series]
        self.recipes[series], self.benched[series] = learned.recipe, learned.benched
        self.scores.restore(series, learned.scores)
        self._load(series, learned.arrays)

    def _series_state(self, series: int, at: float) -> SeriesState:
        learned = [_shifted(each, -at) for each in (*self._other_recipes[series].values(), self._learned(series))]
        return SeriesState(learned=learned, sensor=self._sensor_state(series, at))

    def _catch_up(self) -> None:
        if self._to_advance:
            self.runner.advance(None if len(self._to_advance) == len(self.streams) else self._to_advance)
            self._to_advance, self._ahead_due = [], math.inf

    def _key(self, stream: int) -> str:
        """What was learnt holds only for the same model on the same signals."""
        return " ".join((f"{self._fingerprint:08x}", *self.streams[stream].outputs, *self.streams[stream].signals))


def _shifted(learned: SeriesLearning, seconds: float) -> SeriesLearning:
    return replace(learned, arrays=shift_times(learned.arrays, seconds))

"""What a method is given, and what it gives back."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from edge_agent.core.arrays import Floats, Indices, Singles
from edge_agent.core.manifest import Manifest
from edge_agent.inference.runner import WINDOW
from edge_agent.training.data.delays import DelayedResponse, find_responses
from edge_agent.training.data.features import DELAYED, FeatureMatrix, FilterBank, build_features, newest
from edge_agent.training.data.samples import Samples
from edge_agent.training.graph import Affine, Graph, Tensor
from edge_agent.training.options import TrainingOptions

Progress = Callable[[str, float], None]  # what is going on, and the share of it that is done
MOST_JUDGED = 2048
UNREST = (2, 8, 40)  # in steps


@dataclass(frozen=True, eq=False)
class Scaling:
    """Between engineering units and a network's outputs, of which there are targets x steps."""

    centre: Floats
    scale: Floats
    origins: Indices | None = None  # if outputs are changes: the column that each starts from
    log: bool = False

    def encode(self, values: Floats, samples: Samples) -> Singles:
        values = np.log(values) if self.log else values
        return ((values - self._base(samples)) / self.scale).astype(np.float32)

    def decode(self, outputs: Floats, samples: Samples) -> Floats:
        values = outputs * self.scale + self._base(samples)
        return np.exp(values) if self.log else values

    def emit(self, graph: Graph, outputs: Affine) -> Tensor:
        scaled = outputs * self.scale + self.centre
        if self.origins is not None:
            scaled += Affine([(newest(graph), np.eye(graph.shapes[WINDOW][0])[:, self.origins])])
        values = scaled.tensor()
        return values.op("Exp") if self.log else values

    def tiled(self, count: int) -> Scaling:
        """For so many answers side by side."""
        origins = None if self.origins is None else np.tile(self.origins, count)
        return Scaling(np.tile(self.centre, count), np.tile(self.scale, count), origins, self.log)

    def _base(self, samples: Samples) -> Floats:
        return self.centre if self.origins is None else samples.newest[:, self.origins]


@dataclass(frozen=True)
class GraphOutputs:
    """A network's ends in a graph, each streams x outputs and scaled like `Problem.y`."""

    value: Affine
    spread: Tensor | None = None  # a standard deviation, or anything in proportion to it
    embedding: Tensor | None = None  # streams x any, about unit variance: what online learning regresses on
    members: Sequence[Affine] = ()  # of a forecaster's blend, to be weighed live; `value` is their mean


@dataclass(frozen=True, eq=False)
class FittedModel:
    predictions: Floats  # the trained model's own answer for every sample, scaled like `Problem.y`
    emit: Callable[[Graph], GraphOutputs]
    refit: Callable[[Problem], FittedModel] | None = None  # train again on other rows, with the settings found
    scaling: Scaling | None = None  # if not the problem's
    unseen: Floats | None = None  # like `predictions`, but each from a model that was not fitted to that sample
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # chart title -> line -> values
    facts: dict[str, Any] = field(default_factory=dict)  # label -> short text or number, for the report
    ranking: dict[str, float] = field(default_factory=dict)  # input -> its grade, if the method ranks them


@dataclass(frozen=True, eq=False)
class Problem:
    manifest: Manifest
    options: TrainingOptions
    samples: Samples
    truth: Floats  # samples x outputs in engineering units, NaN where unknown
    scaling: Scaling
    fit: Indices  # the samples to learn from
    check: Indices  # later ones, for stopping and choosing; empty in a refit
    progress: Progress = lambda stage, share: None
    season: int = 0
    cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @cached_property
    def y(self) -> Singles:
        return self.scaling.encode(self.truth, self.samples)

    @cached_property
    def responses(self) -> list[DelayedResponse]:
        return [] if self.forecasts else find_responses(self.samples, self.y, self.fit)

    @property
    def forecasts(self) -> bool:
        return self.manifest.steps > 0

    @property
    def label_every(self) -> int:
        """In samples, where the options count rows."""
        rows_a_sample = max(float(np.median(np.diff(self.samples.rows))), 1)
        return max(round((self.options.label_every or 1) / rows_a_sample), 1)

    def scaled(self, count: int, least: int = 1) -> int:
        """A number of epochs, trees or evaluations at the options' effort."""
        return max(round(count * self.options.effort), least)

    def features(self, bank: FilterBank | None = None, min_max: bool = False) -> FeatureMatrix:
        unrest = UNREST if self.options.method == "auto" else ()  # it would add half to a simple method's step
        bank = bank or (FilterBank(season=self.season, unrest=unrest) if self.forecasts else DELAYED)
        if (bank, min_max) not in self.cache:
            responses = () if min_max else self.responses
            self.cache[bank, min_max] = build_features(self.samples, self.manifest, self.fit, bank, min_max, responses)
        return self.cache[bank, min_max]

    def error(self, predictions: Floats) -> float:
        """The mean absolute error, scaled, of predictions for the `check` samples."""
        return self.error_at(self.check, predictions - self.y[self.check])

    def error_at(self, rows: Indices, misses: Floats) -> float:
        """For an estimator, roughly what is left once lab values have corrected it, since that is what users see."""
        if self.forecasts or self.options.paper:
            return float(np.nanmean(np.abs(misses)))
        errors = []
        for column in misses.T:
            known = np.isfinite(column)
            left, spacing = column[known] - np.median(column[known]), np.ptp(rows) / known.sum() + 1e-9
            back = min(max(round(self.label_every / 2 / spacing), 1), len(left) // 2)  # to the last lab value
            errors.append(min(np.abs(left[back:] - share * left[: len(left) - back]).mean() for share in (0, 0.6, 0.9)))
        return float(np.mean(errors))

    @property
    def judged(self) -> Indices:
        """As many of the `check` samples as a search or an epoch can afford. An estimator's must be neighbours."""
        return self.check[:: -(-len(self.check) // MOST_JUDGED) or 1] if self.forecasts else self.check[-MOST_JUDGED:]

    def min_max(self) -> Problem:
        """The textbook form: levels out, between 0 and 1. Give its `scaling` back in `FittedModel`."""
        truth = self.samples.labels.reshape(len(self.samples), -1)
        steps = self.samples.labels.shape[2]
        low, high = (np.repeat(find(self.samples.labels[self.fit], (0, 2)), steps) for find in (np.nanmin, np.nanmax))
        return dataclasses.replace(self, truth=truth, scaling=Scaling(low, np.where(high > low, high - low, 1)))

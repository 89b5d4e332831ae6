"""Features are the first nodes of a model's own graph, so training computes them by running those nodes."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.core.arrays import Floats, Indices, Singles
from edge_agent.core.manifest import Manifest
from edge_agent.inference.runner import WINDOW
from edge_agent.inference.session import open_session
from edge_agent.training.data.delays import DelayedResponse
from edge_agent.training.data.outliers import without_outliers
from edge_agent.training.data.samples import Samples
from edge_agent.training.graph import Affine, Graph, Tensor, concat, ints

_CHUNK = 1024
UNREST_STEPS = 96  # the most that a target's unrest looks back
FARTHEST = 8.0  # standard deviations: a feature counts for no more, unless it is a level that must extrapolate


@dataclass(frozen=True)
class FilterBank:
    """Each column gives its level, and how far it is from what it was."""

    lags: tuple[int, ...] = (1, 2, 3, 5)  # steps back
    averages: tuple[float, ...] = (3, 8, 20, 60)  # time constants of exponential averages, in steps
    season: int = 0  # a period in steps: adds what followed at this phase of earlier periods
    unrest: tuple[float, ...] = ()  # time constants over which the size of each target's steps is averaged
    raw: bool = False  # lags and averages as they are, not as distances from the newest sample


NEWEST = FilterBank((), ())
DELAYED = FilterBank((1, 2, 3, 5, 7, 10, 14))  # an estimator's target may follow its inputs after a dead time


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    values: Singles  # samples x features, scaled
    columns: Indices  # the column that each comes from; the last is the pause before a sample
    is_level: NDArray[np.bool_]
    is_response: NDArray[np.bool_]  # a level after the dead time and lag that were found for it
    everything: Callable[[Graph], Tensor]  # the whole bank, scaled, which every choice of its features shares
    kept: Indices  # each one's place in it
    size: int  # of the whole bank

    def only(self, wanted: Any) -> FeatureMatrix:
        """Keep the features that a mask or a list of indices picks."""
        fields = ("values", "columns", "is_level", "is_response", "kept")
        return dataclasses.replace(self, **{name: getattr(self, name)[..., wanted] for name in fields})

    def times(self, graph: Graph, weights: Any) -> Affine:
        """The features times a matrix."""
        spread = np.zeros((self.size, weights.shape[1]))
        spread[self.kept] = weights
        return Affine([(self.everything(graph), spread)])

    def emit(self, graph: Graph) -> Tensor:
        whole = self.everything(graph)
        return whole if np.array_equal(self.kept, np.arange(self.size)) else whole.take(self.kept)


def build_features(
    samples: Samples,
    manifest: Manifest,
    fit: Indices,
    bank: FilterBank,
    min_max: bool = False,
    responses: Sequence[DelayedResponse] = (),
) -> FeatureMatrix:
    """Scaled on the rows `fit`: to unit deviation, or with `min_max` to between 0 and 1."""
    taps, count = _taps(bank, samples.window, manifest.steps), samples.tape.shape[1]
    unscaled = partial(_unscaled, bank=bank, taps=taps, targets=len(manifest.targets), responses=responses)
    values, of_unrest = run_graph(samples, unscaled), np.repeat(np.arange(len(manifest.targets)), len(bank.unrest))
    columns = np.concatenate((np.arange(count), np.repeat(np.arange(count), taps.shape[1]), of_unrest))
    is_response = np.arange(len(columns) + len(responses)) >= len(columns)
    columns = np.append(columns, [response.column for response in responses]).astype(np.intp)
    is_level, is_pause = (np.arange(len(columns)) < count) | is_response, columns == count - 1
    seen = without_outliers(values[fit])
    low, high = np.nanmin(seen, axis=0), np.nanmax(seen, axis=0)
    moves = high - low > 1e-6 * np.maximum(-low, high)[columns]
    if min_max:
        centre, scale = low, high - low
    else:
        # Distances keep their zero, and a rare pause does not become a huge number.
        centre = np.where(is_level | bank.raw, np.nanmean(seen, axis=0, dtype=float), 0)
        scale = np.sqrt(np.nanmean((seen - centre) ** 2, axis=0))
        scale = np.where(is_pause, np.maximum(scale, 0.3), scale)
    gain: Floats = np.divide(1, scale, out=np.zeros(len(scale)), where=moves)
    bounds = np.outer((-FARTHEST, FARTHEST), np.ones(len(columns)))
    # Beyond its training range a forecaster's level would only pull the path back, and hide an overheat.
    held = is_pause | (is_level & bool(manifest.steps) & (not bank.raw))
    bounds[:, held] = ((np.array((low, high)) - centre) * gain)[:, held]
    centre, gain, bounds = (part.astype(np.float32) for part in (centre, gain, bounds))
    values = np.clip((values - centre) * gain, *bounds)

    def everything(graph: Graph) -> Tensor:
        return ((unscaled(graph) - centre) * gain).op("Max", bounds[0]).op("Min", bounds[1])

    return FeatureMatrix(values, columns, is_level, is_response, everything, np.arange(len(columns)), len(columns))


def run_graph(samples: Samples, emit: Callable[[Graph], Tensor]) -> Singles:
    """A stateless expression's value for every sample."""
    graph = Graph(samples.tape.shape[1] - 1, samples.window)
    session = open_session(graph.build({"result": (emit(graph), [None])}).SerializeToString())
    chunks = (samples.windows(slice(start, start + _CHUNK)) for start in range(0, len(samples), _CHUNK))
    return np.concatenate([session.run(None, {WINDOW: chunk})[0] for chunk in chunks])


def newest(graph: Graph) -> Tensor:
    return graph.window.take(-1)


def _unscaled(
    graph: Graph, bank: FilterBank, taps: Singles, targets: int, responses: Sequence[DelayedResponse]
) -> Tensor:
    parts = [newest(graph)]
    if taps.size:
        past = graph.window if len(taps) == graph.shapes[WINDOW][1] else graph.window.cut(-len(taps))
        # Subtracting first keeps a steady signal's distances at exactly zero.
        parts.append(((past if bank.raw else newest(graph).reshape(-1, 1) - past) @ taps).reshape(-1))
    if bank.unrest:
        steps = min(UNREST_STEPS, graph.shapes[WINDOW][1] - 1)
        later, earlier = (
            graph.window.op("Slice", ints(0, -steps - back), ints(targets, -back or 2**31), ints(1, 2))
            for back in (0, 1)
        )
        weights = np.exp(-np.arange(steps)[::-1, None] / bank.unrest)
        parts.append(((later - earlier).op("Abs") @ (weights / weights.sum(axis=0))).reshape(-1))
    if responses:
        weighted = graph.window.take([each.column for each in responses], axis=1) * [each.taps for each in responses]
        parts.append(weighted.op("ReduceSum", ints(2), keepdims=0))
    return concat(parts)


def _taps(bank: FilterBank, window: int, steps: int) -> Singles:
    """One column of weights over the window for each feature, without the oldest rows if none needs them."""
    age = np.arange(window)
    taps: list[Any] = [age == lag for lag in bank.lags if lag < window]
    for constant in bank.averages:
        weights = np.exp(-age / constant) * (age > 0)
        taps.append(weights / weights.sum())
    if bank.season:
        taps += _seasonal(age, bank.season, np.unique(np.linspace(1, max(steps, 1), 4).round()).tolist())
    matrix = np.array(taps, np.float32).reshape(-1, window)
    return matrix[:, np.flatnonzero(matrix.any(axis=0)).max(initial=0) :: -1].T


def _seasonal(age: Indices, season: int, leads: Sequence[float]) -> list[Any]:
    """For each lead, the change that followed this phase: in the last period, and averaged over all in the window."""
    starts = np.arange(season, len(age), season)
    taps = []
    for weights in (starts == season, 0.85 ** np.arange(len(starts))):
        for lead in (-1, *leads):
            if lead <= season and starts[-1] + 1 < len(age):
                changes = (age == starts[:, None]) * 1.0 - (age == starts[:, None] - lead)
                taps.append(weights @ changes / weights.sum())
    return taps

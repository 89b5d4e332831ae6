"""The report's charts. Each has a bounded number of points, whatever the recording's size."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from edge_agent.backtest import charts
from edge_agent.backtest.charts import Band, Dots, Layer, Line, chart
from edge_agent.backtest.markup import Html
from edge_agent.backtest.scores import Score
from edge_agent.pipeline.predictors.prediction import Floats
from edge_agent.training.data.samples import Indices
from edge_agent.training.report.verdict import ahead
from edge_agent.training.results import Trial

CLOSE_UP, CURVE_POINTS = 120, 200
HALF = 460
COLOURS = (charts.BLUE, charts.AMBER, charts.GREEN, charts.PURPLE)
CURVE_NAMES = {"fit": "rows it learns from", "check": "later rows", "best": "best so far"}


def against_truth(trial: Trial, index: int, points: int, high: float | None) -> Html:
    entries = np.arange(len(trial.predictions.rows))
    return _traces(trial, index, entries, points, high, width=920)


def close_up(trial: Trial, index: int, high: float | None) -> Html:
    """The stretch in which the measured value moved most."""
    truth = trial.scores[index].truth[:, -1]
    known = np.flatnonzero(np.isfinite(truth))
    start = 0
    if len(known):
        filled = np.interp(np.arange(len(truth)), known, truth[known])
        views = np.lib.stride_tricks.sliding_window_view(filled, min(CLOSE_UP, len(truth)))
        start = int(views.std(axis=1).argmax())
    return _traces(trial, index, np.arange(len(truth))[start : start + CLOSE_UP], CLOSE_UP, high, HALF)


def by_horizon(trial: Trial, linear: Score | None, index: int) -> Html:
    manifest, score = trial.predictions.manifest, trial.scores[index]
    horizon_s = manifest.steps * manifest.step_s
    unit, size = ("Hours", 3600) if horizon_s > 7200 else ("Minutes", 60) if horizon_s > 120 else ("Seconds", 1)
    x = np.arange(manifest.steps + 1) * (1 if manifest.per_row else manifest.step_s / size)
    shown = _spaced(np.arange(len(x)), 40)
    errors = [("no change", score.no_change_by_step, charts.GREY)]
    errors += [("linear", linear.mae_by_step, charts.AMBER)] if linear else []
    errors += [("this model", score.mae_by_step, charts.BLUE)]
    lines = [Line(name, x[shown], np.append(0, error)[shown], colour) for name, error, colour in errors]
    units = manifest.targets[index].units
    label = "Mean error" + (f" ({units})" if units else "")
    return chart(lines, f"{'Rows' if manifest.per_row else unit} ahead", label, width=HALF)


def scatter(trial: Trial, index: int, points: int) -> Html:
    truth, value = trial.scores[index].truth[:, -1], trial.predictions.value[:, index, -1]
    shown = _spaced(np.flatnonzero(np.isfinite(truth)), points)
    ends = [truth[shown].min(), truth[shown].max()]
    layers: list[Layer] = [
        Dots("estimate", truth[shown], value[shown], charts.BLUE),
        Line("perfect", ends, ends, charts.GREY, dashed=True),
    ]
    return chart(layers, "Measured", "Estimated", width=HALF)


def curves(found: Mapping[str, Mapping[str, Sequence[float]]]) -> Iterator[Html]:
    for title, lines in found.items():
        layers = []
        for (name, values), colour in zip(lines.items(), COLOURS, strict=False):
            if values:
                shown = _spaced(np.arange(len(values)), CURVE_POINTS)
                kind = Line if len(values) > 1 else Dots
                layers.append(kind(CURVE_NAMES.get(name, name), shown + 1, np.array(values)[shown], colour))
        if layers:
            yield chart(layers, title, "Error (scaled)", width=HALF, height=240)


def _traces(trial: Trial, index: int, entries: Indices, points: int, high: float | None, width: int) -> Html:
    predictions, truth = trial.predictions, trial.scores[index].truth[:, -1]
    manifest, target = predictions.manifest, predictions.manifest.targets[index]
    times = trial.table.times[predictions.rows] + manifest.steps * manifest.step_s
    # Long stops would squeeze the work into slivers, so such a stretch is drawn step by step.
    clock = trial.table.timed and not manifest.per_row and np.ptp(times[entries]) < 2 * len(entries) * manifest.step_s
    x = times if clock else np.arange(1.0, len(times) + 1)
    shown = _spaced(entries, points)
    breaks = np.flatnonzero(np.diff(x[shown]) > 5 * np.ptp(x[shown]) / len(shown)) + 1

    def trace(values: Floats) -> Floats:
        return np.insert(values[shown], breaks, np.nan)

    value, low, top = (trace(part[:, index, -1]) for part in (predictions.value, predictions.low, predictions.high))
    at, known = trace(x), entries[np.isfinite(truth[entries])]
    name = f"forecast made {ahead(manifest)} before" if manifest.steps else "estimate"
    layers: list[Layer] = [Band("its 90% band", at, low, top, "#4a90d9"), Line(name, at, value, charts.BLUE)]
    if len(known) > len(entries) / 2:
        layers.append(Line("measured", at, trace(truth)))
    else:
        known = _spaced(known, points)
        layers.append(Dots("measured", x[known], truth[known]))
    if high is not None and (truth[entries] >= high).any():
        layers.append(Line("limit", at[[0, -1]], [high, high], charts.RED, dashed=True))
    label = "Time (UTC)" if clock else "Row" if manifest.per_row else "Step, without stops"
    return chart(layers, label, target.units or target.name, clock=bool(clock), width=width)


def _spaced(entries: Indices, most: int) -> Indices:
    return entries[np.linspace(0, len(entries) - 1, min(len(entries), most)).round().astype(int)]

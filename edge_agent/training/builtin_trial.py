"""The built-in forecaster on a trial's rows: what the user would have had with no training at all."""

import dataclasses

import numpy as np

from edge_agent.backtest.accuracy import Accuracy
from edge_agent.backtest.feed import DEVICE, feed, offline_config
from edge_agent.config.sections.warnings import MOST_DRIVERS
from edge_agent.core.arrays import Floats
from edge_agent.core.events import Forecast
from edge_agent.pipeline.pipeline import Pipeline
from edge_agent.pipeline.predictors.trained.ranges import span_of
from edge_agent.tables.table import Table
from edge_agent.training.data.problem import Problem
from edge_agent.training.results import Trial


def try_builtin(problem: Problem, trial: Trial) -> list[Accuracy]:
    """For each target of a forecaster, on the very values that `trial` was scored on."""
    if not problem.forecasts:
        return []
    changes = builtin_changes(problem, trial.table)[trial.predictions.rows]
    return [
        dataclasses.replace(each, value=each.no_change + changes[:, index]) for index, each in enumerate(trial.scores)
    ]


def builtin_changes(problem: Problem, table: Table) -> Floats:
    """Rows x targets x steps: its latest forecast at each row, less that row's value. Zero where it has none."""
    manifest = problem.manifest
    ahead_s = manifest.step_s * np.arange(1, manifest.steps + 1)
    names = [f"{DEVICE}.{index}" for index in range(len(manifest.columns))]
    signals = [
        {"name": str(index), "units": column.units, "probe_checks": False}
        for index, column in enumerate(manifest.columns)
    ]
    settings = [
        {
            "high": target.high + span_of(target) if problem.options.high is None else problem.options.high,
            "horizon": f"{ahead_s[-1]:f}s",
            "drivers": [names[column] for column in _likely_drivers(problem, index)],
        }
        for index, target in enumerate(manifest.targets)
    ]
    watched = [signal | more for signal, more in zip(signals, settings, strict=False)]
    config = offline_config([*watched, *signals[len(watched) :]], min(table.period_s, manifest.step_s), table.source)
    columns = {name: table.column(column.name) for name, column in zip(names, manifest.columns, strict=True)}
    paths = np.full((len(table.times), len(watched), manifest.steps), np.nan)
    for row, _, _, events in feed(Pipeline(config), table, columns):
        paths[row] = paths[row - 1]
        for event in events:
            if isinstance(event, Forecast):
                path = np.interp(ahead_s, event.horizon_s, event.value) if event.value else np.nan
                paths[row, names.index(event.signal)] = path
    now = np.column_stack(list(columns.values())[: len(watched)])
    changes: Floats = paths - now[:, :, None]
    return np.nan_to_num(changes)


def _likely_drivers(problem: Problem, target: int) -> list[int]:
    """The columns of the inputs whose moves are most like the target's next ones."""
    features, steps = problem.features(), problem.manifest.steps
    moves = np.nan_to_num(problem.y[problem.fit, (target + 1) * steps - 1])
    likeness = np.abs(np.sign(moves) @ features.values[problem.fit]) * ~features.is_level
    inputs = range(len(problem.manifest.targets), len(problem.manifest.columns))
    return sorted(inputs, key=lambda column: -likeness[features.columns == column].max())[:MOST_DRIVERS]

"""What training found out, for the report and the command's summary."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_agent.backtest.accuracy import Accuracy
from edge_agent.backtest.predict import Predictions
from edge_agent.backtest.scoring.signals import ScoredSignal
from edge_agent.core.manifest import Manifest
from edge_agent.tables.table import Table
from edge_agent.training.data.delays import DelayedResponse
from edge_agent.training.data.problem import FittedModel, Problem


@dataclass(frozen=True, eq=False)
class Trial:
    """A method's results on the latest samples, which it saw neither in fitting nor in choosing its settings."""

    fitted: FittedModel
    table: Table  # the rows that it was tried on, with every label
    predictions: Predictions
    scores: list[Accuracy]
    first_step: int  # the first sample that was tried
    first_row: int  # its place in `table`; the rows before only warm the model up


@dataclass(frozen=True, eq=False)
class TrainingResult:
    manifest: Manifest
    problem: Problem
    trial: Trial
    linear: Trial  # the same trial of the method `linear`
    mismatch: float  # between the ONNX files and the trained model, as a share of the outputs' scale
    table: Table
    warnings: list[ScoredSignal]  # in the trial, for each target of a forecaster that was given a limit
    builtin: list[Accuracy]  # the built-in forecaster in the same trial, for each target of a forecaster
    responses: Sequence[DelayedResponse] = ()  # the dead times that were found for an estimator

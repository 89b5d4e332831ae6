"""`lstm`: one layer over changes and distances to slow averages, with a linear skip and an absolute loss."""

import dataclasses

import numpy as np

from edge_agent.core.arrays import Singles
from edge_agent.training.data.problem import FittedModel, GraphOutputs, Problem
from edge_agent.training.graph import Graph
from edge_agent.training.methods.feature_choice import Choose, fit_sparingly
from edge_agent.training.methods.linear_trend import LinearTrend, fit_trend
from edge_agent.training.networks.descent import DescentSettings
from edge_agent.training.networks.recurrent import LstmShape, emit_lstm, run_lstm, train_lstm


def fit(problem: Problem) -> FittedModel:
    # A short recording has few batches an epoch, so it gets more epochs.
    stretch = min(max(8000 / len(problem.fit), 1), 8)
    schedule = DescentSettings(epochs=problem.scaled(round(30 * stretch)), patience=round(5 * stretch), decay=0.1)
    trend = trend_under(problem)
    return fit_sparingly(problem, lambda choose: fit_lstm(problem, choose, trend, LstmShape(dropout=0.1), schedule))


def trend_under(problem: Problem) -> LinearTrend | None:
    """A forecaster has rows enough to learn its linear part through the network's skip."""
    return None if problem.forecasts or problem.options.paper else fit_trend(problem)


def left_by(trend: LinearTrend | None, problem: Problem) -> tuple[Singles, Singles]:
    """What the network is to learn, at about unit size, and the factor that gives its answers their true size."""
    if not trend:
        return problem.y, np.ones(problem.y.shape[1], np.float32)
    size = np.maximum(2 * trend.reach, 1e-6).astype(np.float32)
    return (trend.misses / size).astype(np.float32), size


def fit_lstm(
    problem: Problem, choose: Choose, trend: LinearTrend | None, shape: LstmShape, schedule: DescentSettings
) -> FittedModel:
    """Train on the features that `choose` picks, and make the result exportable."""
    features, (y, size) = choose(problem), left_by(trend, problem)
    stage, seed = "lstm" if len(problem.check) else "lstm, on all rows", problem.options.seed
    trained = train_lstm(problem, features, y, shape, schedule, seed, lambda share: problem.progress(stage, share))
    answers = run_lstm(problem, features, shape, trained.weights, np.arange(len(problem.samples)))

    def emit(graph: Graph) -> GraphOutputs:
        own = emit_lstm(graph, features.emit(graph), trained.weights, shape)
        return GraphOutputs(own * size + trend.emit(graph) if trend else own)

    def refit(whole: Problem) -> FittedModel:
        return fit_lstm(
            whole, choose, trend and trend.refit(whole), shape, dataclasses.replace(schedule, epochs=trained.epochs)
        )

    return FittedModel(
        answers * size + trend.line if trend else answers,
        emit,
        refit,
        curves={"Training error by epoch": trained.curves},
        facts={"window": shape.window, "hidden units": shape.hidden, "layers": shape.layers, "epochs": trained.epochs},
    )

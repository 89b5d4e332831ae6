"""`fwa-lstm`: a small LSTM whose window, batch and hidden units the fireworks algorithm finds."""

import dataclasses
from collections.abc import Callable

from edge_agent.core.arrays import Indices
from edge_agent.training.data.problem import FittedModel, Problem
from edge_agent.training.methods.lstm import fit_lstm, left_by, trend_under
from edge_agent.training.methods.published import levels, percentage_error, without_check
from edge_agent.training.networks.descent import EPOCH_SAMPLES, DescentSettings
from edge_agent.training.networks.recurrent import LstmShape, run_lstm, train_lstm
from edge_agent.training.regressors.kernel_machine import thin
from edge_agent.training.searches.fireworks import FIREWORKS, fireworks
from edge_agent.training.searches.objective import Coordinates, Objective

BOUNDS = ((1, 15), (1, 50), (10, 20))  # window, batch, hidden units
BUDGET = 80
TRIAL_STEPS, FINAL_STEPS = 300, 12_000  # of Adam. Counting epochs would make a batch of 1 cost fifty times the time
RATE, JUDGED = 0.005, 2048


def fit(problem: Problem) -> FittedModel:
    if problem.options.paper:
        problem = without_check(problem)
    budget = problem.options.budget or problem.scaled(BUDGET, least=FIREWORKS)
    objective = Objective(trial(problem), BOUNDS, 1, budget, lambda share: problem.progress("fireworks", share))
    fireworks(objective, problem.options.seed, problem.options.paper)
    fitted = fit_point(problem, objective.best)
    curves = {"Least error by evaluation of the fireworks": {"best": objective.curve}}
    return dataclasses.replace(fitted, curves=fitted.curves | curves)


def trial(problem: Problem) -> Callable[[Coordinates], float]:
    """The error after a short training. Every point is padded to the largest, so the network is compiled once."""
    paper = problem.options.paper
    features = levels(problem) if paper else problem.features()
    judged = thin(problem.fit, JUDGED) if paper else problem.judged
    y, size = left_by(trend_under(problem), problem)

    def cost(point: Coordinates) -> float:
        shape, schedule = _settings(problem, point)
        rows, epochs = ration(problem.fit, schedule.batch, problem.scaled(TRIAL_STEPS))
        shape = dataclasses.replace(shape, window_pad=BOUNDS[0][1], hidden_pad=BOUNDS[2][1])
        schedule = dataclasses.replace(schedule, epochs=epochs, batch_pad=BOUNDS[1][1])
        brief = dataclasses.replace(problem, fit=rows, check=rows[:0])
        weights = train_lstm(brief, features, y, shape, schedule, problem.options.seed).weights
        answers = run_lstm(problem, features, shape, weights, judged)
        if paper:
            return percentage_error(problem, answers, judged)
        return problem.error_at(judged, (answers - y[judged]) * size)

    return cost


def fit_point(problem: Problem, point: Coordinates) -> FittedModel:
    shape, schedule = _settings(problem, point)
    batches = -(-min(len(problem.fit), EPOCH_SAMPLES) // schedule.batch)
    epochs = problem.scaled(min(max(FINAL_STEPS // batches, 5), 300))
    schedule = dataclasses.replace(schedule, epochs=epochs, patience=max(epochs // 8, 4))
    paper = problem.options.paper
    fitted = fit_lstm(problem, levels if paper else Problem.features, trend_under(problem), shape, schedule)
    facts = fitted.facts | {"batch": schedule.batch}
    return dataclasses.replace(fitted, refit=None if paper else fitted.refit, scaling=problem.scaling, facts=facts)


def ration(rows: Indices, batch: int, steps: int) -> tuple[Indices, int]:
    """The rows and epochs that make about so many steps."""
    rows = thin(rows, min(batch * steps, EPOCH_SAMPLES))
    return rows, round(steps / -(-len(rows) // batch))


def _settings(problem: Problem, point: Coordinates) -> tuple[LstmShape, DescentSettings]:
    window, batch, hidden = map(int, point)
    if problem.options.paper:
        return LstmShape(window, hidden, skip=False), DescentSettings(
            batch=batch, rate=RATE, loss="squared", averaged=False
        )
    return LstmShape(window, hidden), DescentSettings(batch=batch, rate=RATE, decay=0.1)

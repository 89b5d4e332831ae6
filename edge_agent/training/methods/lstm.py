"""`lstm`: one layer over changes and distances to slow averages, with a linear skip and an absolute loss."""

from edge_agent.training.descent import Schedule
from edge_agent.training.parsimony import fit_sparingly
from edge_agent.training.problem import Fitted, Problem
from edge_agent.training.recurrent import Shape, fit_lstm


def fit(problem: Problem) -> Fitted:
    # A short recording has few batches an epoch, so it gets more epochs.
    stretch = min(max(8000 / len(problem.fit), 1), 8)
    schedule = Schedule(epochs=problem.scaled(round(30 * stretch)), patience=round(5 * stretch), decay=0.1)
    shape, seed = Shape(dropout=0.1), problem.recipe.seed
    return fit_sparingly(problem, lambda choose: fit_lstm(problem, choose, shape, schedule, seed))

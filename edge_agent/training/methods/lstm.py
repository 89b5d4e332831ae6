"""`lstm`: one layer over changes and distances to slow averages, with a linear skip and an absolute loss."""

from edge_agent.training.data.problem import Fitted, Problem
from edge_agent.training.methods.feature_choice import fit_sparingly
from edge_agent.training.networks.descent import Schedule
from edge_agent.training.networks.recurrent import LstmShape, fit_lstm


def fit(problem: Problem) -> Fitted:
    # A short recording has few batches an epoch, so it gets more epochs.
    stretch = min(max(8000 / len(problem.fit), 1), 8)
    schedule = Schedule(epochs=problem.scaled(round(30 * stretch)), patience=round(5 * stretch), decay=0.1)
    shape, seed = LstmShape(dropout=0.1), problem.options.seed
    return fit_sparingly(problem, lambda choose: fit_lstm(problem, choose, shape, schedule, seed))
